"""The sites in the rows at which a plant should stand and none was counted, by their pattern."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from orthoseg.measure.alleys import FLANKING_ROWS, Alleys, Places
from orthoseg.measure.empty_rows import empty_rows, is_repeated
from orthoseg.measure.results import Floats
from orthoseg.measure.row_steps import planting_steps
from orthoseg.measure.rows import Block, Row
from orthoseg.measure.vegetation import Mask

MISSING = "missing"
COVERED, SEEN, UNPLANTED, DELETED = "under a crown", "plant seen", "not planted", "deleted"
NOT_MISSING = (COVERED, SEEN, UNPLANTED, DELETED)
"""The states that the results count, beside `MISSING`."""
FILLED, UNIMAGED, OUTSIDE = "filled", "not imaged", "outside"
"""By a counted plant a little off the row; in a hole of the mosaic; off the plots or the survey."""
XY_M, HEADING = ["east_m", "north_m"], ["heading_east", "heading_north"]
_WAY_SHARE = 0.5
"""A gap with this much of it on a road or an alley is the road and its verges."""


@dataclass(frozen=True)
class Planting:
    blocks: tuple[Block, ...]
    """With their empty rows."""
    plants: pd.DataFrame
    """Those in rows, in order: `plant` (its index), `row`, `along_m`, `XY_M` on the row's line, and
    whether it `fills` a site. Of plants that crowd one site, only the first does."""
    empty: pd.DataFrame
    """The empty sites, in order: `row` (among all rows), `along_m`, `step_m`, `reach_m` (within
    which a plant fills it), `gap` (the same between two plants), `end` (-1 before the row's first
    plant, 1 after its last), `XY_M`, `HEADING` and `state`."""
    spacing_m: float
    """Of the largest block."""


def find_sites(
    blocks: Sequence[Block], imaged_m: shapely.Geometry, sown_m: float | None
) -> Planting:
    """A site's `state` is `MISSING`, or in an alley `UNPLANTED`."""
    shapely.prepare(imaged_m)
    whole, tables, fills = list[Block](), [], list[Mask]()
    steps_m = planting_steps(blocks, sown_m)
    for block, steps in zip(blocks, steps_m, strict=True):
        fills += map(_fills_site, block.rows, steps)
        block, table = _block_sites(block, steps, imaged_m)
        table["row"] += sum(len(earlier.rows) for earlier in whole)
        tables.append(table.assign(block=len(whole)))
        whole.append(block)
    plants = _plants(whole).assign(fills=np.concatenate(fills))
    empty = _without_overlaps(plants, pd.concat(tables, ignore_index=True))
    empty["gap"] = empty.groupby(["row", "plants_before"]).ngroup()
    del empty["plants_before"], empty["block"], plants["block"]
    mark_unplanted(empty, empty.pop("in_alley").to_numpy())
    usual_m = float(np.quantile(np.concatenate(steps_m[0]), 0.5, method="lower"))
    return Planting(tuple(whole), plants, empty, sown_m or usual_m)


def mark_unplanted(empty: pd.DataFrame, on_way: Mask) -> None:
    """The sites on a road or an alley, on its verges, and past it where it ends their row."""
    gaps = pd.Series(on_way, empty.index).groupby(empty["gap"])
    unplanted = gaps.transform("mean") >= _WAY_SHARE
    for places in (-1, 0, 1):
        unplanted |= gaps.shift(places, fill_value=False)
    passed, total = gaps.cumsum(), gaps.transform("sum")
    unplanted |= ((empty["end"] > 0) & (passed > 0)) | ((empty["end"] < 0) & (passed < total))
    empty.loc[unplanted & (empty["state"] == MISSING), "state"] = UNPLANTED


def _fills_site(row: Row, steps_m: Floats) -> Mask:
    return np.append(True, np.diff(row.along_m) >= steps_m / 2)


def _plants(blocks: Sequence[Block]) -> pd.DataFrame:
    rows = [(at, block, row) for at, block in enumerate(blocks) for row in block.rows]
    counts = [len(row.plants) for *_, row in rows]
    along = [row.along_m[: len(row.plants)] for *_, row in rows]
    table = pd.DataFrame(
        {
            "plant": np.concatenate([row.plants for *_, row in rows]),
            "block": np.repeat([at for at, *_ in rows], counts),
            "row": np.repeat(np.arange(len(rows)), counts),
            "along_m": np.concatenate(along),
        }
    )
    table[XY_M] = np.concatenate(
        [block.on_row(row, own) for (_, block, row), own in zip(rows, along, strict=True)]
    )
    return table


class _Line(NamedTuple):
    """A row and its empty sites."""

    row: Row
    along_m: Floats
    step_m: Floats
    in_alley: Mask


def _block_sites(
    block: Block, steps: list[Floats], imaged_m: shapely.Geometry
) -> tuple[Block, pd.DataFrame]:
    """The block with its empty rows, and its empty sites."""
    rows = block.rows
    strides = np.concatenate([np.diff(row.along_m) for row in rows]) / np.concatenate(steps)
    alleys = Alleys(block, float(np.clip(np.mean(strides < 1.5), 0.05, 0.9)), imaged_m)
    places = _joined([_inner_sites(block, steps, alleys), _outer_sites(block, steps, alleys)])
    places = places[np.lexsort((places.along_m, places.row))]
    by_row = partial(np.split, indices_or_sections=np.searchsorted(places.row, range(1, len(rows))))
    every = [
        np.sort(np.append(row.along_m[_fills_site(row, own)], empty))
        for row, own, empty in zip(rows, steps, by_row(places.along_m), strict=True)
    ]
    in_alley = alleys.slanted(places, np.array([along[[0, -1]] for along in every]))
    lines = list(map(_Line, rows, by_row(places.along_m), by_row(places.step_m), by_row(in_alley)))
    for index, row in reversed(empty_rows(block, every)):
        # An alley that crosses the row before it crosses this one too.
        alley = lines[index].along_m[lines[index].in_alley]
        crossed = np.interp(row.along_m, every[index], np.isin(every[index], alley)) > 0
        step_m = np.full(len(row.along_m), np.median(steps[index]))
        lines.insert(index + 1, _Line(row, row.along_m, step_m, crossed))
    block = replace(block, rows=tuple(line.row for line in lines))
    return block, _table(block, lines)


def _table(block: Block, lines: Sequence[_Line]) -> pd.DataFrame:
    number = np.repeat(np.arange(len(lines)), [len(line.along_m) for line in lines])
    plants = [line.row.along_m[: len(line.row.plants)] for line in lines]
    before = np.concatenate(list(map(np.searchsorted, plants, (line.along_m for line in lines))))
    is_last = before == np.array([len(own) for own in plants])[number]
    table = pd.DataFrame({"row": number, "plants_before": before})
    for name in ("along_m", "step_m", "in_alley"):
        table[name] = np.concatenate([getattr(line, name) for line in lines])
    table[XY_M] = np.concatenate([block.on_row(line.row, line.along_m) for line in lines])
    return table.assign(
        reach_m=np.minimum(table["step_m"], block.row_spacing_m) / 2,
        **dict(zip(HEADING, block.axes[:, 0], strict=True)),
        end=is_last.astype(int) - (before == 0),
        state=pd.Series(MISSING, table.index, object),
    )


def _joined(parts: Sequence[Places]) -> Places:
    return Places(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def _inner_sites(block: Block, steps: list[Floats], alleys: Alleys) -> Places:
    """Between the plants of each row. Square alleys, as between plots, have none."""
    row = np.repeat(np.arange(len(steps)), [len(own) for own in steps])
    starts, ends = (
        np.concatenate([one.along_m[part] for one in block.rows]) for part in np.s_[:-1, 1:]
    )
    step = np.concatenate(steps)
    missing = np.maximum(np.rint((ends - starts) / step).astype(int) - 1, 0)
    gap = np.repeat(np.arange(len(step)), missing)
    nth = np.arange(len(gap)) - np.repeat(np.cumsum(missing) - missing, missing) + 1
    row, starts, ends, step, parts = row[gap], starts[gap], ends[gap], step[gap], missing[gap] + 1
    places = Places(row, starts + nth * (ends - starts) / parts, step)
    width = alleys.square(places)
    crossed = (width > 0) & ~_in_empty_cross_row(block, places, width)
    # An alley is no whole number of steps wide, so beside one, sites are paced from either end.
    for paced in (starts + nth * step, ends - (parts - nth) * step):
        places.along_m[crossed] = paced[crossed]
        crossed[crossed] = alleys.square(places[crossed]) > 0
    return places[~crossed]


def _in_empty_cross_row(block: Block, places: Places, alley_steps: Floats) -> Mask:
    """A square grid has rows both ways, so an alley of just one site may be an empty row."""
    is_square = np.abs(places.step_m / block.row_spacing_m - 1) < 0.15
    found = is_square & (alley_steps >= 1.5) & (alley_steps < 2.2)
    if found.any():
        start, end = min(r.along_m[0] for r in block.rows), max(r.along_m[-1] for r in block.rows)
        step_m = np.median(places.step_m[found])
        at = np.rint((places.along_m[found] - start) / step_m).astype(int)
        columns, column = np.unique(at, return_inverse=True)
        found[found] = ~is_repeated(columns, round((end - start) / step_m) + 1)[column]
    return np.asarray(found)


def _outer_sites(block: Block, steps: list[Floats], alleys: Alleys) -> Places:
    """Beyond each row's first and last plant, as far as the rows beside it go."""
    middles = np.array([row.across_m.mean() for row in block.rows])
    reach_m = (FLANKING_ROWS + 0.5) * block.row_spacing_m
    firsts, lasts = np.searchsorted(middles, [middles - reach_m, middles + reach_m])
    runs = []
    for at, outward in ((0, -1), (-1, 1)):
        ends = outward * np.array([row.along_m[at] for row in block.rows])
        for index, own in enumerate(steps):
            flanks = [ends[firsts[index] : index], ends[index + 1 : lasts[index]]]
            along = np.arange(ends[index] + own[at], _reach(ends[index], flanks, own[at]), own[at])
            runs.append(
                Places(np.full(len(along), index), outward * along, np.full(len(along), own[at]))
            )
    places = _joined(runs)
    # A row that ends at an alley need not go on beyond it.
    run = np.repeat(np.arange(len(runs)), [len(each.row) for each in runs])
    return places[pd.Series(alleys.square(places) > 0).groupby(run).cumsum().to_numpy() == 0]


def _reach(own_end: float, ends: list[Floats], step_m: float) -> float:
    """How far a row was sown, from the ends of the rows on either side of it."""
    if all(len(side) for side in ends):
        return float(min(side.max() for side in ends) + step_m / 4)
    # An outermost row has one side only, which can be trusted if the field ends square.
    halves = np.array_split(np.concatenate(ends), 2)
    if len(halves[1]) >= 3 and abs(halves[0].max() - halves[1].max()) < step_m / 2:
        return _reach(own_end, halves, step_m)
    return own_end


def _without_overlaps(plants: pd.DataFrame, empty: pd.DataFrame) -> pd.DataFrame:
    """Where blocks or pieces of a row meet, a row may run on among the other's plants and sites."""
    distance, nearest = KDTree(plants[XY_M]).query(empty[XY_M].to_numpy())
    empty = empty[
        (distance > empty["reach_m"]) & (plants["block"].to_numpy()[nearest] == empty["block"])
    ]
    if len(empty):
        pairs = KDTree(empty[XY_M]).query_pairs(empty["reach_m"].min(), output_type="ndarray")
        empty = empty.drop(empty.index[np.unique(pairs[:, 1])])
    return empty.reset_index(drop=True)
