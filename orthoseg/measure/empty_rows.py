"""Rows in which no plant came up, as against the lanes and tramlines that were never sown."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.measure.rows import Block, Row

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
    line = np.cumsum(np.r_[0, apart | (room > 0)])
    lanes = np.flatnonzero(room)
    lanes = lanes[~is_repeated(line[lanes] + 1, line[-1] + 1)]
    lanes = lanes[(room[lanes] <= _MOST_SIDE_BY_SIDE) | (room[lanes] * spacing_m < _LANE_M)]
    found = []
    for index in lanes.tolist():
        start, end = _overlap(sites[index], sites[index + 1])
        for nth in range(1, room[index] + 1):
            # Where rows are staggered, a row has the sites of the next but one.
            pattern = sites[max(index - nth % 2, 0)]
            if len(_between(pattern, start, end)) < 0.9 * len(_between(sites[index], start, end)):
                pattern = sites[index]
            along = _between(pattern, start, end)
            before, after = (rows[at].across_at(along) for at in (index, index + 1))
            across = before + (after - before) * nth / (room[index] + 1)
            found.append((index, Row(np.empty(0, np.intp), along, across)))
    return _without_planted(block, found)


def is_repeated(lanes: np.ndarray, lines: int) -> np.ndarray:
    """Which lanes come at even intervals all over a field, as beds, plots and tramlines do.

    A lane is named by how many of the field's `lines` of plants lie before it.
    """
    repeated, known = np.zeros(len(lanes), bool), set(lanes.tolist())
    periods = {int(period) for ahead in (1, 2, 3) for period in lanes[ahead:] - lanes[:-ahead]}
    for period in periods - {0}:
        for first in lanes[lanes <= period].tolist():
            series = range(first, lines, period)
            # Two lanes are a pattern only if they part the field in three equal beds.
            is_long = len(series) >= 3 or (first == period and lines == 3 * period)
            if is_long and len(known.intersection(series)) >= 0.8 * len(series):
                repeated |= np.isin(lanes, series)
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
