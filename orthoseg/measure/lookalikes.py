"""Which weak candidates look and stand like the plants that a field already counts.

A general model is timid on a kind of plant that it never saw, and no one threshold suits every
field. But a field's plants resemble each other more than its clods, tufts and weeds resemble them.
Each candidate's evidence is measured against its own field, so the weights serve any kind of plant.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from orthoseg.measure.results import Floats
from orthoseg.measure.row_places import FEWEST_PLANTS, Mask, row_places

LEAST_CHANCE = 0.4
"""Under a half, since some of a field's plants have no candidate at all."""
WEIGHTS = {
    "constant": 1.08,
    "score": 1.89,
    "unlike the plants": -1.84,
    "unlike all": 0.88,
    "overlap": -1.09,
    "too near": -1.81,
    "in a gap": 1.19,
    "on no row": -1.5,
    "alone": -4.0,
}
"""Log odds, from `python -m benchmarks.lookalikes`. The last two are set by hand, for
caution: where nothing was planted, shrubs and tufts shade into the plants that count."""
_NOISE = np.array([0.3, *[0.004, 0.004, 0.04, 0.004] * 2])
"""In the log of the area, and in each colour: less of a difference than this tells nothing."""
_SURE = 0.11
"""A score this far over the threshold is as good as any."""
_FARTHEST = 4.0
_NEIGHBOURS = 6
_NEARBY_WIDTHS = 12


@dataclass(frozen=True)
class Field:
    """A field's counted plants, and its weak candidates that overlap no detection."""

    xy: Floats
    area: Floats
    """In the square of the unit of `xy`."""
    score: Floats
    colour: Floats
    """(N, 8), as a candidate has them."""
    overlap: Floats
    """The share of each mask that lies on plants."""
    is_counted: Mask


def chances(field: Field, threshold: float) -> Floats:
    """That each weak candidate is a plant. All are 0 where too few plants count to judge by."""
    if field.is_counted.sum() < FEWEST_PLANTS or field.is_counted.all():
        return np.zeros(np.count_nonzero(~field.is_counted))
    signs = evidence(field, threshold)
    return np.asarray(expit(sum(weight * signs[name] for name, weight in WEIGHTS.items())))


def evidence(field: Field, threshold: float) -> dict[str, Floats]:
    """For each weak candidate."""
    counted, weak = field.is_counted, ~field.is_counted
    looks = np.c_[np.log(field.area), field.colour]
    # A plant that barely passed has little say, so that it matters little whether it did.
    say = counted * np.interp(field.score - threshold, (-0.03, _SURE), (0, 1))
    plants = KDTree(field.xy[counted])
    usual_step = np.quantile(plants.query(plants.data, 2)[0][:, 1], 0.15)
    distance, near = plants.query(field.xy[weak], _NEIGHBOURS)
    width = np.exp(looks[counted, 0][near].mean(1) / 2)
    places = row_places(field.xy, counted.astype(float))
    return {
        "constant": np.ones(len(near)),
        "score": logit(field.score[weak].clip(max=threshold + _SURE)) - logit(threshold),
        "unlike the plants": _unlikeness(looks[weak], looks, say),
        # Looks that are common among the weak ones too may be those of the ground.
        "unlike all": _unlikeness(looks[weak], looks, np.ones(len(looks))),
        "overlap": field.overlap[weak],
        "too near": np.log(usual_step / distance[:, 0].clip(usual_step / np.e)).clip(0),
        "in a gap": np.where(places.on_row, places.room, 0)[weak],
        "on no row": (~places.on_row[weak]).astype(float),
        "alone": np.log((distance[:, -1] / width / _NEARBY_WIDTHS).clip(1)),
    }


def _unlikeness(looks: Floats, among: Floats, say: Floats) -> Floats:
    """The Mahalanobis distance, scaled so that it is about 1 for those that have a say."""
    apart = looks - np.average(among, 0, say)
    spread = np.cov(among.T, aweights=say, ddof=0) + np.diag(_NOISE**2)
    return np.asarray(np.sqrt((apart @ np.linalg.inv(spread) * apart).mean(1)).clip(0, _FARTHEST))
