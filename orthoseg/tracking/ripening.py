"""Tell a crop that has ripened from one that has gone, though neither is green.

Plants die one by one, but ripen together. So where most neighbours have lost their green, the
places that were foliage are compared with those that were ground. If they still differ, the crop
still stands. Arrays have a row for each track and a column for each flight.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from orthoseg.excess_green import is_foliage
from orthoseg.measure.results import Floats
from orthoseg.measure.spread import MAD_TO_SD
from orthoseg.measure.zones import Indices
from orthoseg.tracking.spots import LEAST_SPREAD, POINTS, Sample, Samples, is_yellow, looks

Flags = NDArray[np.bool_]
_NEIGHBOURS = 12
_TOGETHER = 0.6
_DISCS = np.array([0.7, 2.5])
"""In radii: one for the plant, and one that takes in the ground beside it."""
_FAINT, _CLEAR = 1.2, 3.0
"""Differences from the ground, in `LEAST_SPREAD`. The first will do if the whole crop fades."""
_LEAST_GROUND = 2 * POINTS
_BARE, _SURE_SPREADS = 0.3, 3


def ripened(
    samplers: Sequence[Sample], xy: Floats, radius_m: Any, source: Any, known: Flags, faded: Flags
) -> Flags:
    """Which of the `faded` plants still stand.

    `source` is the flight that last found each, and `known` marks all that were found by then.
    """
    together = np.column_stack(
        [_fade_together(xy, *flags) for flags in zip(known.T, faded.T, strict=True)]
    )
    if not together.any():
        return together
    needed = together.copy()
    needed[np.nonzero(together)[0], source[together]] = True
    pixels = np.concatenate(
        [
            _around(sample, xy[some], radius_m[some, at].astype(float))
            for at, (sample, some) in enumerate(zip(samplers, needed.T, strict=True))
            if some.any()
        ]
    )
    row_of_pixels = np.cumsum(needed.T).reshape(needed.T.shape).T - 1
    is_whole_crop = faded.any(axis=1).sum() > known.any(axis=1).sum() / 2
    stands = np.zeros_like(faded)
    for at in np.flatnonzero(together.any(axis=0)):
        some = np.flatnonzero(together[:, at])
        then, now = (pixels[row_of_pixels[some, when]] for when in (source[some, at], at))
        stands[some, at] = _still_stand(xy[some], then, now, is_whole_crop)
    # A ripe crop dries to the colour of the soil, and its harvest is no death either.
    return faded & np.logical_or.accumulate(stands, axis=1) if is_whole_crop else stands


def _around(sample: Sample, xy: Floats, radius_m: Floats) -> Samples:
    discs = sample(xy.repeat(len(_DISCS), axis=0), np.outer(radius_m, _DISCS).ravel())
    return discs.reshape(len(xy), -1, 4)


def _nearest(among: Floats, xy: Floats) -> Indices:
    ranks = range(1, min(_NEIGHBOURS, len(among)) + 1)
    return np.asarray(KDTree(among, balanced_tree=False).query(xy, ranks)[1])


def _fade_together(xy: Floats, known: Flags, faded: Flags) -> Flags:
    """Those among faded neighbours, and those at the rim of such a patch."""
    together = np.zeros_like(faded)
    if faded.sum() >= _TOGETHER * _NEIGHBOURS:
        near = np.flatnonzero(known)[_nearest(xy[known], xy[faded])]
        together[faded] = faded[near].mean(axis=1) >= _TOGETHER
        together[faded] = together[near].any(axis=1)
    return together


def _still_stand(xy: Floats, then: Samples, now: Samples, is_whole_crop: bool) -> Flags:
    """`then` and `now` are the same points on and round each plant."""
    valid = (then[..., 3] > 0) & (now[..., 3] > 0)
    was_leaf = is_foliage(then[..., :3]) | is_yellow(then)
    plant, ground = (valid & was_leaf)[:, :POINTS], (valid & ~was_leaf)[:, POINTS:]
    colours, near = looks(now) / LEAST_SPREAD, _nearest(xy, xy)
    own = (colours[:, :POINTS] * plant[..., None]).sum(axis=1) / plant.sum(axis=1).clip(1)[:, None]
    ground_points = ground.sum(axis=1)[near].sum(axis=1)
    soil = (colours[:, POINTS:] * ground[..., None]).sum(axis=1)[near].sum(axis=1)
    steps = own[near] - (soil / ground_points.clip(1)[:, None])[:, None]
    had_leaves = plant.sum(axis=1) > 0
    steps[~had_leaves[near]] = 0
    usual = np.median(steps, axis=1)
    difference = np.linalg.norm(usual, axis=1)
    # Each neighbour between the ground, at 0, and the usual plant, at 1. The first is itself.
    shares = (steps * usual[:, None]).sum(axis=2) / (difference**2 + 1e-9)[:, None]
    spread = MAD_TO_SD * np.median(np.abs(shares - 1), axis=1)
    is_bare = shares[:, 0] < np.minimum(_BARE, 1 - _SURE_SPREADS * spread)
    differs = (difference > (_FAINT if is_whole_crop else _CLEAR)) & ~is_bare
    # A closed canopy showed no ground to compare with.
    return np.asarray(had_leaves & np.where(ground_points < _LEAST_GROUND, is_whole_crop, differs))
