"""Patches spread evenly over a mosaic's ground, for a look at it without reading it all."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from orthoseg.mosaic.tiles import Box
from orthoseg.mosaic.view import View

# Those of the plastic number's sequence.
_STEPS = np.array([0.7548776662466927, 0.5698402909980532])
_TRIES = 400


def even_spots(count: int) -> NDArray[np.float64]:
    """(count, 2) points in the unit square, which cover it evenly however few are taken."""
    return (0.5 + np.arange(count)[:, None] * _STEPS) % 1


def scatter(view: View, count: int, size_px: int, within: Any = None) -> tuple[list[Box], float]:
    """Up to `count` boxes on valid ground that barely overlap, and the share of places tried that
    were ground.

    `within` is a geometry in the mosaic's CRS. The same view always gives the same boxes.
    """
    height, width = min(size_px, view.height), min(size_px, view.width)
    start, end = np.zeros(2), np.array([view.width, view.height], dtype=float)
    if within is not None:
        pixels = np.array(
            [~view.transform @ tuple(xy) for xy in shapely.get_coordinates(within.envelope)]
        )
        start, end = np.maximum(start, pixels.min(axis=0)), np.minimum(end, pixels.max(axis=0))
    boxes: list[Box] = []
    tried = hits = 0
    places = (start + even_spots(_TRIES) * (end - start)).astype(int)
    for col, row, is_ground in _tried(view, places[:, ::-1].tolist(), within, 2 * count):
        tried += 1
        if not is_ground:
            continue
        hits += 1
        top = min(max(0, row - height // 2), view.height - height)
        left = min(max(0, col - width // 2), view.width - width)
        box = Box(top, left, top + height, left + width)
        shared = (box.meet(other) for other in boxes)
        if sum(np.prod(part.shape) for part in shared if part) <= height * width / 2:
            boxes.append(box)
        if len(boxes) == count or hits == 4 * count:
            break
    return sorted(boxes), float(hits / tried * np.prod(end - start) / (view.width * view.height))


def _tried(
    view: View, places: list[list[int]], within: Any, at_once: int
) -> Iterator[tuple[int, int, bool]]:
    """The column and row of each (row, col), and whether it is ground.

    Some are read at once and from the top down: to go up, a JPEG or PNG is decoded from its start.
    """
    for first in range(0, len(places), at_once):
        some = places[first : first + at_once]
        ground = {
            (row, col)
            for row, col in sorted(some)
            if within is None or shapely.contains_xy(within, *(view.transform @ (col, row)))
            if view.read(row, col, 1, 1).valid.all()
        }
        yield from ((col, row, (row, col) in ground) for row, col in some)
