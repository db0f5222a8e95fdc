"""The ground that predictions and labels share, as boxes, masks or outlines.

Only pairs that overlap are ever held, so a whole mosaic is compared at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

ROUNDING = 1e-9


class Masked(Protocol):
    """An `Instance`, or a `Label` with an outline."""

    @property
    def mask(self) -> NDArray[np.bool_] | None: ...
    @property
    def row(self) -> int: ...
    @property
    def col(self) -> int: ...


@dataclass(frozen=True)
class Overlaps:
    """The pairs that share ground: an index on each side, and the area shared."""

    predicted: NDArray[np.intp]
    true: NDArray[np.intp]
    shared: NDArray[np.float64]
    predicted_areas: NDArray[np.float64]
    """Of every prediction, paired or not."""
    true_areas: NDArray[np.float64]

    @property
    def iou(self) -> NDArray[np.float64]:
        both = self.predicted_areas[self.predicted] + self.true_areas[self.true]
        return self.shared / (both - self.shared)


def box_overlaps(predicted: ArrayLike, true: ArrayLike) -> Overlaps:
    first, second = (np.asarray(boxes, float).reshape(-1, 4) for boxes in (predicted, true))
    rows, cols = _touching(first, second)
    low = np.maximum(first[rows, :2], second[cols, :2])
    shared = (np.minimum(first[rows, 2:], second[cols, 2:]) - low).prod(axis=1)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second)]
    return _sharing(rows, cols, shared, *areas)


def mask_overlaps(predicted: Sequence[Masked], true: Sequence[Masked]) -> Overlaps:
    first, second = mask_boxes(predicted), mask_boxes(true)
    rows, cols = _touching(first, second)
    low = np.maximum(first[rows, :2], second[cols, :2]).astype(int).tolist()
    high = np.minimum(first[rows, 2:], second[cols, 2:]).astype(int).tolist()
    shared = [
        np.count_nonzero(_part(predicted[row], *start, *end) & _part(true[col], *start, *end))
        for row, col, start, end in zip(rows, cols, low, high, strict=True)
    ]
    areas = [[np.count_nonzero(mask_of(item)) for item in side] for side in (predicted, true)]
    return _sharing(rows, cols, shared, *areas)


def outline_overlaps(predicted: Any, true: Any) -> Overlaps:
    import shapely  # Training from COCO matches masks with no GIS library installed.

    first, second = (np.asarray(list(side), object) for side in (predicted, true))
    rows, cols = shapely.STRtree(second).query(first, predicate="intersects")
    shared = shapely.area(shapely.intersection(first[rows], second[cols]))
    return _sharing(rows, cols, shared, shapely.area(first), shapely.area(second))


def points_in_boxes(
    boxes: NDArray[np.float64], points: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    """Each box and point within it, and a worth near 1 that is highest at the box's centre."""
    rows, cols = _touching(boxes, np.c_[points, points])
    low, high = boxes[rows, :2], boxes[rows, 2:]
    offset = (points[cols] - (low + high) / 2) / np.maximum(high - low, ROUNDING)
    return rows, cols, 1 - 0.01 * np.hypot(*offset.T)


def mask_boxes(items: Sequence[Masked]) -> NDArray[np.float64]:
    """(N, 4): the boxes that the masks are cropped to."""
    corners = np.array([(item.col, item.row) for item in items], float).reshape(-1, 2)
    sizes = np.array([mask_of(item).shape[::-1] for item in items], float).reshape(-1, 2)
    return np.c_[corners, corners + sizes]


def mask_of(item: Masked) -> NDArray[np.bool_]:
    if item.mask is None:
        raise ValueError("a box or a point has no mask to match")
    return item.mask


def _part(item: Masked, x0: int, y0: int, x1: int, y1: int) -> NDArray[np.bool_]:
    return mask_of(item)[y0 - item.row : y1 - item.row, x0 - item.col : x1 - item.col]


def _sharing(
    rows: NDArray[np.intp], cols: NDArray[np.intp], shared: ArrayLike, *areas: ArrayLike
) -> Overlaps:
    amounts = np.asarray(shared, float)
    first, second = (np.asarray(side, float) for side in areas)
    return Overlaps(rows[amounts > 0], cols[amounts > 0], amounts[amounts > 0], first, second)


def _touching(
    first: NDArray[np.float64], second: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The pairs of boxes that meet, found strip by strip."""
    pairs = [np.zeros((2, 0), np.intp)]
    order = np.argsort(first[:, 0], kind="stable")
    for start in range(0, len(order), 256):
        strip = order[start : start + 256]
        boxes = first[strip]
        near = np.flatnonzero((second[:, 2] >= boxes[0, 0]) & (second[:, 0] <= boxes[:, 2].max()))
        meet = (boxes[:, None, :2] <= second[near, 2:]) & (boxes[:, None, 2:] >= second[near, :2])
        rows, cols = np.nonzero(meet[..., 0] & meet[..., 1])
        pairs.append(np.stack([strip[rows], near[cols]]))
    rows, cols = np.concatenate(pairs, axis=1)
    return rows, cols
