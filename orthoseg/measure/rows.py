"""Trace planted rows through plant centres, at any angle, in one or several blocks."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.measure.row_direction import row_waves
from orthoseg.measure.spread import MAD_TO_SD
from orthoseg.measure.zones import Indices

_FEWEST_PLANTS = 12
_MOST_BLOCKS = 6
# Neighbours that find the direction, and that place a row: first for fields, then for small plots.
# Few neighbours often line up by chance, so there most of the plants must be in the rows.
_SCALES = ((200, 40, 0.0), (24, 14, 0.7))
_LEAST_LOCAL_COHERENCE = 0.4
_CLEAR_COHERENCE = 0.7
_SLANTS = (-0.18, -0.12, -0.06, 0.06, 0.12, 0.18)
_CHUNK = 20_000
# Off the points of the compass, or rows that run north would be numbered from either end by chance.
_ROWS_NUMBERED_TOWARDS = np.array([-0.3, 1.0])


@dataclass(frozen=True)
class Row:
    """`plants` index the points given, in order; `along_m` and the line's `across_m` are theirs.

    In a row with no plants, they are those of its sites.
    """

    plants: Indices
    along_m: Floats
    across_m: Floats

    def across_at(self, along_m: Floats) -> Floats:
        return np.asarray(np.interp(along_m, self.along_m, self.across_m))


@dataclass(frozen=True)
class Block:
    """Parallel rows, in order across. `axes` takes ground metres to (along, across): xy @ axes."""

    axes: Floats
    row_spacing_m: float
    rows: tuple[Row, ...]

    @property
    def plants(self) -> Indices:
        return np.concatenate([row.plants for row in self.rows])

    @property
    def bearing_deg(self) -> float:
        return float(np.degrees(np.arctan2(*self.axes[:, 0])) % 180)

    def of_plants(self, given: Indices) -> "Block":
        """A block that was found among the `given` plants, with its indices into all plants."""
        return replace(
            self, rows=tuple(replace(row, plants=given[row.plants]) for row in self.rows)
        )

    def on_row(self, row: Row, along_m: Floats) -> Floats:
        """(N, 2) ground metres."""
        return np.column_stack([along_m, row.across_at(along_m)]) @ self.axes.T


def find_rows(xy_m: Floats, area_m2: Floats) -> list[Block]:
    """The blocks of rows, the largest first; none for scattered plants.

    Small plants count for less, since they are more often weeds.
    """
    weight = np.ones(len(xy_m))
    if (sized := np.isfinite(area_m2)).any():
        weight[sized] = np.clip(area_m2[sized] / np.quantile(area_m2[sized], 0.75), 0.02, 1)
    blocks: list[Block] = []
    left = np.arange(len(xy_m))
    while len(left) >= _FEWEST_PLANTS and len(blocks) < _MOST_BLOCKS:
        least_weight = 0.08 * weight.sum()
        if weight[left].sum() < least_weight:
            break
        if (found := _find_block(xy_m[left], weight[left], least_weight)) is None:
            break
        block, elsewhere = found
        blocks.append(block.of_plants(left))
        left = left[elsewhere]
    return sorted(blocks, key=lambda block: -len(block.plants))


def _find_block(
    xy_m: Floats, weight: Floats, least_weight: float
) -> tuple[Block, NDArray[np.bool_]] | None:
    """A block, and which plants stand outside it."""
    for for_direction, for_place, least_share in _SCALES:
        for wave in row_waves(xy_m, weight, for_direction):
            spacing_m = float(1 / np.linalg.norm(wave))
            east, north = wave * spacing_m * np.sign(wave @ _ROWS_NUMBERED_TOWARDS)
            axes = np.array([[north, east], [-east, north]])
            along, across = (xy_m @ axes).T
            offset, coherence = _local_phase(along, across, weight, spacing_m, for_place)
            orderly = coherence > _LEAST_LOCAL_COHERENCE
            core = np.flatnonzero(orderly & (np.abs(offset) < spacing_m / 4))
            needed = max(least_weight, least_share * weight.sum())
            if len(core) < _FEWEST_PLANTS or weight[core].sum() < needed:
                continue
            label = _link(along[core], (across - offset)[core], spacing_m)
            lines = _centre_lines(core, label, along, across, weight)
            if len(lines) < 2 or (tolerance := _tolerance(lines, xy_m, across, spacing_m)) is None:
                continue
            block = Block(axes, spacing_m, _gather(lines, along, across, tolerance))
            if _is_planted(block):
                elsewhere = ~orderly
                elsewhere[block.plants] = False
                return block, elsewhere
    return None


def _local_phase(
    along: Floats, across: Floats, weight: Floats, spacing_m: float, neighbours: int
) -> tuple[Floats, Floats]:
    """Each plant's offset from the row that its neighbours imply, and how well they agree."""
    points = np.column_stack([along / 4, across])
    tree, phase = KDTree(points), np.exp(2j * np.pi * across / spacing_m)
    mean = np.empty(len(points), complex)
    for start in range(0, len(points), _CHUNK):
        some = slice(start, start + _CHUNK)
        others = tree.query(points[some], k=min(neighbours + 1, len(points)))[1][:, 1:]
        votes = weight[others] * phase[others] / weight[others].sum(axis=1, keepdims=True)
        best = votes.sum(axis=1)
        # Where rows bend, the neighbours agree only along a slant.
        weak = np.flatnonzero(np.abs(best) < _CLEAR_COHERENCE)
        ahead = (along[others[weak]] - along[some][weak, None]) / spacing_m
        for slant in _SLANTS:
            slanted = np.sum(votes[weak] * np.exp(-2j * np.pi * slant * ahead), axis=1)
            better = np.abs(slanted) > np.maximum(np.abs(best[weak]), _CLEAR_COHERENCE)
            best[weak[better]] = slanted[better]
        mean[some] = best
    return np.angle(phase * mean.conj()) * spacing_m / (2 * np.pi), np.abs(mean)


def _link(along: Floats, centre: Floats, spacing_m: float) -> Indices:
    """Label plants by row: neighbours within short overlapping strips, then across long gaps."""
    points = np.column_stack([along, centre])
    step_m = np.median(KDTree(points).query(points, k=2)[0][:, 1])
    strip_m = max(3 * spacing_m, 6 * step_m)
    links = []
    for stagger in (0, 0.5):
        strip = np.floor(along / strip_m + stagger)
        order = np.lexsort((centre, strip))
        same = (np.diff(strip[order]) == 0) & (np.diff(centre[order]) < spacing_m / 4)
        links.append(np.column_stack([order[:-1], order[1:]])[same])
    label = _components(np.concatenate(links), len(along))

    order = np.lexsort((along, label))
    edges = np.flatnonzero(np.diff(label[order], prepend=-1, append=-1))
    starts, ends = points[order[edges[:-1]]], points[order[edges[1:] - 1]]
    scale = np.array([20 * strip_m, spacing_m / 3])
    distance, start = KDTree(starts / scale).query(ends / scale, k=8, distance_upper_bound=1)
    end, start = np.nonzero(np.isfinite(distance))[0], start[np.isfinite(distance)]
    ahead = (starts[start, 0] > starts[end, 0]) & (starts[start, 0] > ends[end, 0] - strip_m)
    joins = np.column_stack([end, start])[ahead]
    # Only the shortest join of each end and of each start: on a bend, far ones are other rows.
    joins = joins[np.argsort(starts[joins[:, 1], 0] - ends[joins[:, 0], 0])]
    for side in (0, 1):
        joins = joins[np.sort(np.unique(joins[:, side], return_index=True)[1])]
    return _components(joins, len(ends))[label]


def _components(links: Indices, count: int) -> Indices:
    graph = coo_array((np.ones(len(links), bool), links.T), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def _centre_lines(
    core: Indices, label: Indices, along: Floats, across: Floats, weight: Floats
) -> list[Row]:
    """A line through each row that weighs more than one full plant."""
    order = np.lexsort((along[core], label))
    lines = []
    for plants in np.split(core[order], np.flatnonzero(np.diff(label[order])) + 1):
        if len(plants) >= 2 and weight[plants].sum() >= 1.2:
            centre = _smooth(along[plants], across[plants], weight[plants])
            lines.append(Row(plants, along[plants], centre))
    return lines


def _smooth(along: Floats, across: Floats, weight: Floats) -> Floats:
    """A running straight line, which unlike a running mean follows a bend to the row's ends."""
    u, v = along - along.mean(), across - across.mean()
    total, *sums = (
        np.convolve(weight * term, np.hanning(31))[15:-15] for term in (1, u, v, u * u, u * v)
    )
    mean_u, mean_v, mean_uu, mean_uv = np.array(sums) / total
    # The added spread holds the line near the block's direction where plants are few.
    slope = (mean_uv - mean_u * mean_v) / (mean_uu - mean_u**2 + np.diff(u).mean() ** 2 + 1e-12)
    return np.asarray(across.mean() + mean_v + slope * (u - mean_u))


def _is_planted(block: Block) -> bool:
    """A few clumps line up by chance, but not at even steps."""
    plants, rows = len(block.plants) if block.rows else 0, len(block.rows)
    if rows < 2 or plants < 3.5 * rows:
        return False
    steps = np.concatenate([np.diff(row.along_m) for row in block.rows])
    return plants >= 40 or bool(steps.std() < 0.6 * steps.mean())


def _tolerance(lines: list[Row], xy_m: Floats, across: Floats, spacing_m: float) -> float | None:
    """How far from its row a plant may stand. None if the lines are bands or clumps, not rows."""
    offsets = np.concatenate([across[line.plants] - line.across_m for line in lines])
    scatter_m = MAD_TO_SD * np.median(np.abs(offsets))
    members = xy_m[np.concatenate([line.plants for line in lines])]
    step_m = np.median(KDTree(members).query(members[:5_000], k=2)[0][:, 1])
    if scatter_m > min(0.135 * spacing_m, 0.7 * step_m):
        return None
    return float(np.clip(3.5 * scatter_m, 0.12 * spacing_m, 0.3 * spacing_m))


def _gather(lines: list[Row], along: Floats, across: Floats, tolerance_m: float) -> tuple[Row, ...]:
    """Give each line the plants that stand on it. The fullest lines choose first."""
    by_across = np.argsort(across)
    sorted_across = across[by_across]
    free = np.ones(len(along), bool)
    rows = []
    for line in sorted(lines, key=lambda line: -len(line.plants)):
        limits = line.across_m.min() - tolerance_m, line.across_m.max() + tolerance_m
        near = by_across[slice(*np.searchsorted(sorted_across, limits))]
        near = near[np.argsort(along[near])]
        centre = line.across_at(along[near])
        overhang = 2.5 * np.diff(line.along_m).mean()
        beyond = np.maximum(line.along_m[0] - along[near], along[near] - line.along_m[-1])
        on = free[near] & (np.abs(across[near] - centre) <= tolerance_m) & (beyond <= overhang)
        if on.sum() >= 2:
            free[near[on]] = False
            rows.append(Row(near[on], along[near[on]], centre[on]))
    return tuple(sorted(rows, key=lambda row: row.across_m.mean()))
