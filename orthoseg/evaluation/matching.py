"""One-to-one matching of predictions to labels, and the scores that follow from it.

Only pairs that overlap are ever held, so a whole mosaic is matched at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

MASK_IOU = 0.5
"""What a match needs against an outline."""
BOX_IOU = 0.4
"""What a match needs against a box."""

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


@dataclass(frozen=True)
class Matching:
    """Prediction `predicted[i]` is label `true[i]`."""

    predicted: NDArray[np.intp]
    true: NDArray[np.intp]
    iou: NDArray[np.float64]
    predicted_count: int
    true_count: int

    @property
    def false_finds(self) -> NDArray[np.intp]:
        return np.setdiff1d(np.arange(self.predicted_count), self.predicted)

    @property
    def misses(self) -> NDArray[np.intp]:
        return np.setdiff1d(np.arange(self.true_count), self.true)

    @property
    def tally(self) -> "Tally":
        return Tally(len(self.true), self.predicted_count, self.true_count)


@dataclass(frozen=True)
class Tally:
    """Adds up over images: `sum(tallies, Tally())`. Nothing found where nothing is scores 1."""

    matched: int = 0
    predicted: int = 0
    true: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.matched + other.matched, self.predicted + other.predicted, self.true + other.true
        )

    @property
    def precision(self) -> float:
        return self.matched / self.predicted if self.predicted else float(not self.true)

    @property
    def recall(self) -> float:
        return self.matched / self.true if self.true else float(not self.predicted)

    @property
    def f1(self) -> float:
        total = self.predicted + self.true
        return 2 * self.matched / total if total else 1.0


def count_accuracy(predicted: ArrayLike, true: ArrayLike) -> float | None:
    """1 - mean(|predicted - true| / true) over scenes or plots, leaving out those with no plants.

    None where all are empty.
    """
    found, real = np.atleast_1d(np.asarray(predicted, float), np.asarray(true, float))
    planted = real > 0
    if not planted.any():
        return None
    return float(1 - np.mean(np.abs(found - real)[planted] / real[planted]))


def match_masks(
    predicted: Sequence[Masked], true: Sequence[Masked], min_iou: float = MASK_IOU
) -> Matching:
    return match(mask_overlaps(predicted, true), min_iou)


def match_boxes(predicted: ArrayLike, true: ArrayLike, min_iou: float = BOX_IOU) -> Matching:
    """Boxes are rows of (x0, y0, x1, y1)."""
    return match(box_overlaps(predicted, true), min_iou)


def match_outlines(predicted: Any, true: Any, min_iou: float = MASK_IOU) -> Matching:
    """Outlines are valid shapely polygons in one CRS."""
    return match(outline_overlaps(predicted, true), min_iou)


def match_points(predicted: Sequence[Masked], points: ArrayLike) -> Matching:
    """As many points (x, y) as can be, each to a prediction whose box holds it."""
    boxes, spots = mask_boxes(predicted), np.asarray(points, float).reshape(-1, 2)
    rows, cols, nearness = points_in_boxes(boxes, spots)
    kept = assign(rows, cols, nearness)
    return Matching(rows[kept], cols[kept], nearness[kept], len(boxes), len(spots))


def match(overlaps: Overlaps, min_iou: float) -> Matching:
    """The pairs of IoU `min_iou` or more that give the largest total IoU."""
    iou = overlaps.iou
    allowed = np.flatnonzero(iou >= min_iou - ROUNDING)
    kept = allowed[assign(overlaps.predicted[allowed], overlaps.true[allowed], iou[allowed])]
    counts = len(overlaps.predicted_areas), len(overlaps.true_areas)
    return Matching(overlaps.predicted[kept], overlaps.true[kept], iou[kept], *counts)


def assign(
    rows: NDArray[np.intp], cols: NDArray[np.intp], worth: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Which of the pairs to keep for the largest total worth, with no row or column twice."""
    if not len(rows):
        return np.zeros(0, np.intp)
    alone = (np.bincount(rows)[rows] == 1) & (np.bincount(cols)[cols] == 1)
    kept = np.flatnonzero(alone).tolist()
    rivals: dict[int, dict[int, int]] = {}
    for pair in np.flatnonzero(~alone).tolist():
        rivals.setdefault(int(rows[pair]), {})[int(cols[pair])] = pair
    return np.sort(np.array(kept + _settle(rivals, worth), np.intp))


def _settle(rivals: dict[int, dict[int, int]], worth: NDArray[np.float64]) -> list[int]:
    """Add one row at a time along its most gainful alternating path.

    Training validates with this where scipy is absent. Rivals are few and local, so paths are
    short.
    """
    holder: dict[int, int] = {}
    held: dict[int, int] = {}
    for start in rivals:
        # What has been gained by the time that a row is left looking for a column, and how.
        gain, came_from, queue = {start: 0.0}, {}, [start]
        best: tuple[float, int, int | None] = (0.0, start, None)
        for row in queue:
            best = max(best, (gain[row], row, None), key=lambda end: end[0])
            for col, pair in rivals[row].items():
                total, other = gain[row] + worth[pair], holder.get(col)
                if other is None:
                    best = max(best, (total, row, col), key=lambda end: end[0])
                elif total - worth[rivals[other][col]] > gain.get(other, -np.inf) + ROUNDING:
                    gain[other], came_from[other] = total - worth[rivals[other][col]], row
                    queue.append(other)
        _, row, taken = best
        while True:
            given_up = held.pop(row, None)
            if taken is not None:
                holder[taken], held[row] = row, taken
            if row == start:
                break
            row, taken = came_from[row], given_up
    return [rivals[row][col] for row, col in held.items()]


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
