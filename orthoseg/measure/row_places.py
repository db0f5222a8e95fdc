"""Where each plant stands against the rows around it.

No row is traced from end to end, as in `rows`, so this holds in one small plot full of gaps.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.measure.row_direction import row_waves
from orthoseg.measure.spread import MAD_TO_SD
from orthoseg.measure.zones import Indices

Mask = NDArray[np.bool_]

FEWEST_PLANTS = 12
_MOST_BLOCKS = 6
_LEAST_BLOCK_SHARE = 0.05
_FOR_DIRECTION = (200, 24)
"""Neighbours that find the direction: first for fields, then for small plots."""
_FOR_PLACE = 14
_LEAST_AGREEMENT = 0.6
_BEYOND_CHANCE = 3.1
"""Among so many directions and spacings, a few scattered plants line up in one."""
# In row spacings.
_REACH = 1.5
_NEAT, _MOST_SCATTER = 0.05, 0.135
_CHUNK = 50_000


@dataclass(frozen=True)
class Places:
    """One value for each plant, which is NaN where there are no rows around it."""

    spacing_m: Floats
    offset: Floats
    """From the nearest row, in row spacings."""
    scatter: Floats
    """The standard deviation of the guides' offsets."""
    room: Floats
    """From 0 to 1: how far its row is free there for a plant."""

    @property
    def inside(self) -> Mask:
        """Among the rows, or one row beyond them."""
        return np.isfinite(self.spacing_m)

    @property
    def half_width(self) -> Floats:
        """Of the band that counts as on a row, in row spacings."""
        return _half_width(self.scatter)

    @property
    def on_row(self) -> Mask:
        return np.abs(self.offset) <= self.half_width


def _half_width(scatter: Floats | float) -> Floats:
    return np.asarray(np.clip(3.5 * scatter, 0.1, 0.3))


def row_places(xy_m: Floats, say: Floats) -> Places:
    """The rows are those of the guides, in up to six blocks of any direction.

    A guide is a plant whose `say` in the rows' direction and spacing is over 0.
    """
    guides = say > 0
    places = Places(*np.full((4, len(xy_m)), np.nan))
    fewest = max(FEWEST_PLANTS, _LEAST_BLOCK_SHARE * guides.sum())
    for _ in range(_MOST_BLOCKS):
        left = np.flatnonzero(~places.inside)
        own = left[guides[left]]
        if len(own) < fewest:
            break
        waves = (w for n in _FOR_DIRECTION for w in row_waves(xy_m[own], say[own], n))
        if not any(_place_block(places, xy_m, left, guides[left], w, fewest) for w in waves):
            break
    return places


def _place_block(
    places: Places, xy_m: Floats, some: Indices, guides: Mask, wave: Floats, fewest: float
) -> bool:
    """Fill in `places` for those of `some` that stand among rows across `wave`, if enough do."""
    spots = xy_m[some] @ np.array([[wave[1], wave[0]], [-wave[0], wave[1]]])
    offset = _offsets(spots, guides)
    placed = guides & np.isfinite(offset)
    in_step = np.cos(2 * np.pi * offset[placed]).sum()
    if placed.sum() < fewest or in_step < _BEYOND_CHANCE * placed.sum() ** 0.5:
        return False
    scatter = MAD_TO_SD * np.median(np.abs(offset[placed]))
    is_crop = guides & (np.abs(offset) <= _half_width(scatter))
    crop = KDTree(spots[is_crop])
    steps = crop.query(crop.data, k=2)[0][:, 1]
    # Bands and clumps are wider than their plants are apart.
    if scatter > min(_MOST_SCATTER, 0.7 * np.median(steps)):
        return False
    # Anything lies roughly on one or two lines.
    if np.ptp((spots[:, 1] - offset)[placed]) < (0.5 if scatter < _NEAT else 2.5):
        return False
    inside = np.isfinite(offset)
    level = spots[inside] - np.outer(offset[inside], (0, 1))
    needed = min(0.75 * np.median(steps), 0.9 * np.quantile(steps, 0.1))
    own = some[inside]
    places.spacing_m[own], places.offset[own] = 1 / np.linalg.norm(wave), offset[inside]
    places.scatter[own] = scatter
    nearest, second = crop.query(level, k=2)[0].T
    free = np.where(is_crop[inside], second, nearest)  # A guide does not crowd itself.
    places.room[own] = np.interp(free, (0.7 * needed, 1.3 * needed), (0, 1))
    return True


def _offsets(spots: Floats, guides: Mask) -> Floats:
    """From the nearest row, or NaN where the guides are far or disagree. In row spacings."""
    points = spots / (4, 1)  # along a row, a plant speaks for further than across it
    tree, phase = KDTree(points[guides]), np.exp(2j * np.pi * spots[:, 1])
    votes, offsets = phase[guides], np.full(len(spots), np.nan)
    for start in range(0, len(spots), _CHUNK):
        some = slice(start, start + _CHUNK)
        away, near = tree.query(points[some], k=min(_FOR_PLACE + 1, tree.n))
        # A guide has no say in its own place.
        mean = np.where(guides[some], votes[near[:, 1:]].mean(1), votes[near[:, :-1]].mean(1))
        is_placed = (np.abs(mean) > _LEAST_AGREEMENT) & (away[:, 0] < _REACH)
        offsets[some][is_placed] = np.angle(phase[some] * mean.conj())[is_placed] / (2 * np.pi)
    return offsets
