"""The distance at which plants were set along their rows. It may differ from block to block."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.measure.rows import Block, Row
from orthoseg.measure.vegetation import Mask

_STRETCH, _FEWEST_STEPS = 15, 8
_ALIKE = 0.2
"""Steps that differ by less than this share are the same step."""
_REGULAR_SHARE = 0.75
"""Of a stretch's steps."""
_REGULAR_BLOCK_SHARE = 0.25
"""Of a block's stretches. Where most plants are missing, a few keep a double step by chance."""


def planting_steps(blocks: Sequence[Block], sown_m: float | None) -> list[list[Floats]]:
    """By block and row, the step of the planting from each plant to the next.

    It is the `sown_m` spacing, except in parts of a field that plainly keep another.
    """
    own = [_local_steps(block) for block in blocks]
    # A sown spacing that fits nowhere is no rule with exceptions, and is taken as it was given.
    fits = sown_m is not None and any(_is_alike(steps, sown_m).any() for steps in own)
    by_row = []
    for block, steps in zip(blocks, own, strict=True):
        if sown_m is not None:
            steps = np.where(fits & (steps > 0) & ~_is_alike(steps, sown_m), steps, sown_m)
        steps = np.nan_to_num(steps, nan=_commonest_step_m(block))
        by_row.append(np.split(steps, np.cumsum([len(row.plants) - 1 for row in block.rows[:-1]])))
    return by_row


def _local_steps(block: Block) -> Floats:
    """For each step of each row, that of the nearest regular stretch. NaN in an irregular block."""
    local = np.concatenate([_regular_steps(row) for row in block.rows])
    if (is_regular := np.isfinite(local)).mean() < _REGULAR_BLOCK_SHARE:
        return np.full(len(local), np.nan)
    # A row is more like its own next stretch than like the rows beside it.
    places = np.concatenate([np.c_[row.along_m / 4, row.across_m][1:] for row in block.rows])
    nearest = KDTree(places[is_regular]).query(places[~is_regular])[1]
    local[~is_regular] = local[is_regular][nearest]
    # One stretch is too short to pace a long gap by, so those of one step share their mean.
    steps = np.concatenate([np.diff(row.along_m) for row in block.rows])
    shared = np.full(len(local), np.nan)
    while (left := np.isnan(shared)).any():
        step = float(np.quantile(local[left], 0.5, method="lower"))
        same = left & _is_alike(local, step)
        single = steps[same & (np.abs(steps / step - 1) < 0.45)]
        shared[same] = single.mean() if len(single) else step
    return shared


def _is_alike(steps: Floats, step: Floats | float) -> Mask:
    return np.asarray(np.abs(steps - step) < _ALIKE * step)


def _regular_steps(row: Row) -> Floats:
    """For each step, the one that the stretch of row around it keeps, or NaN if it keeps none."""
    steps = np.diff(row.along_m)
    if len(steps) < _FEWEST_STEPS:
        return np.full(len(steps), np.nan)
    stretches = sliding_window_view(steps, min(_STRETCH, len(steps)))
    median = np.median(stretches, axis=1)
    median[_is_alike(stretches, median[:, None]).mean(axis=1) < _REGULAR_SHARE] = np.nan
    return np.asarray(median.take(np.arange(len(steps)) - _STRETCH // 2, mode="clip"))


def _commonest_step_m(block: Block) -> float:
    """Unlike the median, it holds with most plants missing."""
    steps = np.concatenate([np.diff(row.along_m) for row in block.rows])
    steps = np.sort(steps[steps > 0])
    tried = np.quantile(steps, np.linspace(0.02, 0.7, 100))
    alike = np.searchsorted(steps, tried * 1.3) - np.searchsorted(steps, tried / 1.3)
    # Multiples of the spacing gather steps more tightly, so the shortest good peak is taken.
    spacing = tried[np.argmax(alike >= 0.75 * alike.max())]
    for _ in range(8):
        spacing = steps[(steps > 0.55 * spacing) & (steps < 1.45 * spacing)].mean()
    return float(spacing)
