"""Rows in which no plant came up, as against the lanes and tramlines that were never sown."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.measure.rows import Block, Row
from orthoseg.measure.vegetation import Mask
from orthoseg.measure.zones import Indices

_MOST_SIDE_BY_SIDE = 2
_LANE_M = 3.0
"""More empty rows than that are a lane between blocks, unless together they are narrower."""
_FEWEST_SITES = 4


def empty_rows(block: Block, sites: Sequence[Floats]) -> list[tuple[int, Row]]:
    """Each with the index of the row that it follows. Its `along_m` are its sites.

    `sites` are those of the block's rows, filled or not.
    """
    rows, spacing_m = block.rows, block.row_spacing_m
    room = np.array([_room(block, sites, index) for index in range(len(rows) - 1)])
    # A row that was traced in two pieces is one line.
    apart = np.diff([row.across_m.mean() for row in rows]) > spacing_m / 2
    line = np.cumsum(np.r_[0, room + (apart | (room > 0))])
    follows = np.repeat(np.arange(len(room)), room)
    nths = np.arange(len(follows)) - np.searchsorted(follows, follows) + 1
    is_narrow = (room <= _MOST_SIDE_BY_SIDE) | (room * spacing_m < _LANE_M)
    was_sown = is_narrow[follows] & ~is_repeated(line[follows] + nths, line[-1] + 1)
    found = []
    for index, nth in zip(follows[was_sown].tolist(), nths[was_sown].tolist(), strict=True):
        ends = _overlap(sites[index], sites[index + 1])
        # Where rows are staggered, a row has the sites of the next but one.
        along, beside = (_between(sites[at], *ends) for at in (max(index - nth % 2, 0), index))
        along = along if len(along) >= 0.9 * len(beside) else beside
        before, after = (rows[at].across_at(along) for at in (index, index + 1))
        across = before + (after - before) * nth / (room[index] + 1)
        found.append((index, Row(np.empty(0, np.intp), along, across)))
    return _without_planted(block, found)


def is_repeated(empty: Indices, lines: int) -> Mask:
    """Which of a field's `lines` are `empty` at even intervals, as between beds or in tramlines."""
    repeated, known = np.zeros(len(empty), bool), set(empty.tolist())
    periods = {int(period) for ahead in range(1, 6) for period in empty[ahead:] - empty[:-ahead]}
    for period in periods:
        for first in empty[empty <= period].tolist():
            series = range(first, lines, period)
            # Two are a pattern only if they part the field in three equal beds.
            is_long = len(series) >= 3 or (first == period - 1 and lines == 3 * period - 1)
            if is_long and len(known.intersection(series)) >= 0.8 * len(series):
                repeated |= np.isin(empty, series)
    return repeated


def _room(block: Block, sites: Sequence[Floats], index: int) -> int:
    """How many rows would just fit between a row and the next."""
    along = _between(sites[index], *_overlap(sites[index], sites[index + 1]))
    if len(along) < _FEWEST_SITES:
        return 0
    before, after = (block.rows[at].across_at(along) for at in (index, index + 1))
    spacings = float(np.median(after - before)) / block.row_spacing_m
    return max(round(spacings) - 1, 0) if abs(spacings - round(spacings)) < 0.25 else 0


def _overlap(one: Floats, other: Floats) -> tuple[float, float]:
    slack = float(np.median(np.diff(one))) / 2 if len(one) > 1 else 0.0
    return max(one[0], other[0]) - slack, min(one[-1], other[-1]) + slack


def _between(along: Floats, start: float, end: float) -> Floats:
    return along[(start <= along) & (along <= end)]


def _without_planted(block: Block, found: list[tuple[int, Row]]) -> list[tuple[int, Row]]:
    """On a bend, rows that follow one another in the block need not be neighbours."""
    if not found:
        return []
    plants = KDTree(np.concatenate([np.c_[row.along_m, row.across_m] for row in block.rows]))
    return [
        (index, row)
        for index, row in found
        if np.mean(plants.query(np.c_[row.along_m, row.across_m])[0] < block.row_spacing_m / 2)
        < 0.2
    ]
