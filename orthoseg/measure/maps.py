"""Density, cover and yield on a grid, per square metre of ground that was really surveyed."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from scipy.special import ndtr

from orthoseg.errors import OrthosegError
from orthoseg.ground import GroundFrame
from orthoseg.measure.results import Floats, Maps

MAX_CELLS = 4_000_000
_PLANTS_PER_CELL = 6
_MOST_DEFAULT_CELLS = 250_000
_SLIVER_SHARE = 0.3
BLUR = 0.5
"""In row spacings: the deviation of a Gaussian that leaves under 2% of the rows' own ripple."""


def default_cell_size_m(
    footprint: shapely.Geometry, ground: GroundFrame, count: int, period_m: float = 0
) -> float:
    """A round size at which a cell holds enough plants for its density to mean something."""
    on_ground = ground.to_ground(footprint)
    wanted = max(
        math.sqrt(on_ground.area / max(count / _PLANTS_PER_CELL, 16)),
        math.sqrt(on_ground.envelope.area / _MOST_DEFAULT_CELLS),
        min(2 * period_m, math.sqrt(on_ground.area / 64)),
    )
    decade = 10 ** math.floor(math.log10(wanted))
    return min(
        step * decade for step in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10) if step * decade >= wanted
    )


def grid_over(
    footprint: shapely.Geometry, ground: GroundFrame, cell_size_m: float
) -> tuple[Affine, tuple[int, int]]:
    """The transform and (rows, cols) of a north-up grid whose cells are square on the ground."""
    left, bottom, right, top = footprint.bounds
    across, down = cell_size_m / np.linalg.norm(ground.metres_per_unit(), axis=0)
    rows, cols = (
        max(1, math.ceil(cells - 1e-9))
        for cells in ((top - bottom) / down, (right - left) / across)
    )
    if rows * cols > MAX_CELLS:
        raise OrthosegError(
            f"Cells of {cell_size_m:.3g} m would give maps of {rows * cols:,} cells; the limit is "
            f"{MAX_CELLS:,}. Use a larger --cell-size."
        )
    return Affine(across, 0, left, 0, -down, top), (rows, cols)


def make_maps(
    plants: pd.DataFrame,
    footprint: shapely.Geometry,
    ground: GroundFrame,
    cell_size_m: float,
    period_m: float = 0,
) -> Maps:
    """Maps of counted `plants`. Density times `surveyed_m2` sums to their number.

    A cell with only a sliver of ground shares its value with the nearest fuller cell, since one
    plant on a sliver would otherwise be the map's peak. Plants in rows `period_m` apart are
    spread out, since a cell's value would otherwise only say how many rows cross it.
    """
    transform, shape = grid_over(footprint, ground, cell_size_m)
    outline = shapely.transform(footprint, lambda xy: _to_cells(xy, transform))
    share = _surveyed_share(outline, shape)
    surveyed_m2 = share * (ground.to_ground(footprint).area / share.sum())
    full = share >= _SLIVER_SHARE * share.max()
    nearest_full = KDTree(np.argwhere(full)[:, ::-1] + 0.5)
    pool = np.full(shape, -1)
    pool[full] = np.arange(full.sum())
    slivers = (share > 0) & ~full
    pool[slivers] = nearest_full.query(np.argwhere(slivers)[:, ::-1] + 0.5)[1]
    pooled_m2 = np.bincount(pool[share > 0], surveyed_m2[share > 0])

    def per_m2(cells: Floats, values: Floats) -> Floats:
        col, row = np.clip(np.floor(cells), 0, np.array(shape[::-1]) - 1).astype(int).T
        owner = pool[row, col]
        owner[owner < 0] = nearest_full.query(cells[owner < 0])[1]
        sums = np.bincount(owner, values, len(pooled_m2))
        return np.where(share > 0, (sums / pooled_m2)[pool], np.nan)

    @cache
    def finer_share(split: int) -> Floats:
        finer = shapely.transform(outline, lambda xy: xy * split)
        return _surveyed_share(finer, (shape[0] * split, shape[1] * split)) if split > 1 else share

    def blurred_per_m2(values: Floats, blur_m: float) -> Floats:
        sums, reached = (
            np.bincount(pool[share > 0], grid[share > 0])
            for grid in _blur(cells, values, finer_share, shape, blur_m / cell_size_m)
        )
        # What is spread beyond the ground's edge is made up for, so that the total stays.
        density = sums / reached
        density *= values.sum() / (density @ pooled_m2 or 1)
        return np.where(share > 0, density[pool], np.nan)

    def mapped(values: Floats) -> Floats:
        return blurred_per_m2(values, BLUR * period_m) if period_m else per_m2(cells, values)

    cells = _to_cells(plants[["x", "y"]].to_numpy(), transform)
    area_m2 = np.nan_to_num(plants["area_m2"].to_numpy())
    # A plant covers every cell that it spans, not just the one that it is counted in.
    radius_m = np.sqrt(area_m2 / np.pi)
    if period_m:
        cover = blurred_per_m2(area_m2, np.hypot(BLUR * period_m, np.median(radius_m) / 2))
    else:
        spots, radius = disc(16), radius_m[:, None] / cell_size_m
        cover = np.sum([per_m2(cells + radius * at, area_m2 / len(spots)) for at in spots], axis=0)
    weighed = "dry_weight_g" in plants
    return Maps(
        transform=transform,
        cell_size_m=cell_size_m,
        surveyed_m2=np.where(share > 0, surveyed_m2, np.nan),
        density_per_m2=mapped(np.ones(len(cells))),
        cover_percent=np.minimum(100 * cover, 100.0),
        yield_g_per_m2=mapped(np.nan_to_num(plants["dry_weight_g"])) if weighed else None,
        period_m=period_m,
    )


def _blur(
    cells: Floats,
    values: Floats,
    finer_share: Callable[[int], Floats],
    shape: tuple[int, int],
    blur: float,
) -> tuple[Floats, Floats]:
    """Grids of the `values` at `cells`, and of the surveyed ground, under the same Gaussian."""
    rows, cols = shape
    down, across = _spread(cells[:, 1], rows, blur), _spread(cells[:, 0], cols, blur)
    sums = (down.T @ (across * values[:, None])).toarray()
    split = int(np.clip(min(2 / blur, math.sqrt(MAX_CELLS / rows / cols)), 1, 8))
    down, across = (_spread((np.arange(n * split) + 0.5) / split, n, blur) for n in shape)
    return sums, down.T @ finer_share(split) @ across


def _spread(places: Floats, length: int, blur: float) -> csr_array:
    """(places, length): the share of a Gaussian at each place that falls in each cell of a line."""
    reach = min(math.ceil(3.5 * blur), length)
    edges = np.floor(places)[:, None] + np.arange(-reach, reach + 2)
    shares, cell = np.diff(ndtr((edges - places[:, None]) / blur)), edges[:, :-1].astype(np.intp)
    inside = (cell >= 0) & (cell < length)
    return csr_array((shares[inside], (np.nonzero(inside)[0], cell[inside])), (len(places), length))


def _to_cells(xy: Floats, transform: Affine) -> Floats:
    return (xy - [transform.c, transform.f]) / [transform.a, transform.e]


def disc(spots: int) -> Floats:
    """(N, 2) points spread evenly over the unit disc, as a sunflower's seeds are."""
    angle = np.arange(spots) * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt((np.arange(spots) + 0.5) / spots)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _surveyed_share(footprint: shapely.Geometry, shape: tuple[int, int]) -> Floats:
    """The exact share of each unit cell that a polygon covers.

    Halving the grid clips the outline down with it, so a long outline is not cut once per cell.
    """
    share = np.zeros(shape)
    pieces: NDArray[np.object_] = np.array([footprint], object)
    blocks = np.array([[0, 0, shape[1], shape[0]]])
    while len(blocks):
        sides = blocks[:, 2:] - blocks[:, :2]
        covered = shapely.area(pieces) / sides.prod(axis=1)
        settled = (covered > 1 - 1e-12) | (sides.max(axis=1) == 1)
        for (left, top, right, bottom), value in zip(
            blocks[settled], covered[settled], strict=True
        ):
            share[top:bottom, left:right] = value
        split = ~settled & (covered > 0)
        first, second, sides = blocks[split], blocks[split], sides[split]
        each, axis = np.arange(len(first)), sides.argmax(axis=1)
        first[each, axis + 2] = second[each, axis] = first[each, axis] + sides[each, axis] // 2
        blocks = np.concatenate([first, second])
        pieces = shapely.intersection(np.tile(pieces[split], 2), shapely.box(*blocks.T))
    return np.where(share > 1e-9, share, 0.0)
