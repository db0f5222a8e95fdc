"""The distance at which plants were set along their rows. It may differ from block to block."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from orthoseg.measure.results import Floats
from orthoseg.measure.rows import Block, Row

_STRETCH, _FEWEST_STEPS = 15, 8
_ALIKE = 0.2
"""Steps that differ by less than this share are the same step."""
_REGULAR_SHARE = 0.75


def commonest_step_m(block: Block) -> float:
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


def planting_steps(blocks: Sequence[Block], sown_m: float | None) -> list[list[Floats]]:
    """By block and row, the step of the planting from each plant to the next.

    It is the `sown_m` spacing or the block's commonest, except where a stretch keeps another.
    """
    own = [[_regular_steps(row) for row in block.rows] for block in blocks]
    # A sown spacing that fits nowhere is no rule with exceptions, and is taken as it was given.
    fits = sown_m is None or any(_is_alike(one, sown_m).any() for rows in own for one in rows)
    steps = []
    for block, rows in zip(blocks, own, strict=True):
        usual = sown_m or commonest_step_m(block)
        others = [fits & np.isfinite(one) & ~_is_alike(one, usual) for one in rows]
        steps.append([np.where(*each, usual) for each in zip(others, rows, strict=True)])
    return steps


def _is_alike(steps: Floats, step: Floats | float) -> Floats:
    return np.asarray(np.abs(steps - step) < _ALIKE * step)


def _regular_steps(row: Row) -> Floats:
    """For each step, the one that the stretch of row around it keeps, or NaN if it keeps none."""
    steps = np.diff(row.along_m)
    if len(steps) < _FEWEST_STEPS:
        return np.full(len(steps), np.nan)
    stretches = sliding_window_view(steps, min(_STRETCH, len(steps)))
    median = np.median(stretches, axis=1)
    kept = np.flatnonzero(_is_alike(stretches, median[:, None]).mean(axis=1) >= _REGULAR_SHARE)
    if not len(kept):
        return np.full(len(steps), np.nan)
    middles, at = kept + stretches.shape[1] // 2, np.arange(len(steps))
    nearest = np.searchsorted((middles[1:] + middles[:-1]) / 2, at)
    return np.where(np.abs(middles[nearest] - at) <= _STRETCH, median[kept[nearest]], np.nan)
