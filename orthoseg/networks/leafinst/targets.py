"""Which of LeafInst's cells answer for which label."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.datasets.records import LabelledImage

# A level takes plants of this many strides. The ranges overlap, so that a plant on the border
# between two levels is not half wanted by each.
_SMALLEST_STRIDES, _LARGEST_STRIDES = 2.5, 7.0


@dataclass(frozen=True)
class Targets:
    """For one image, over the cells of all levels in a row."""

    owner: NDArray[np.int64]
    """The index of each cell's label, or -1 for background."""
    known: NDArray[np.bool_]
    """False where the cell may be an unlabelled plant."""
    centerness: NDArray[np.float32]


def cell_grid(height: int, width: int, strides: Sequence[int]) -> NDArray[np.float32]:
    """(cells, 3): x and y of each cell's centre, and its stride."""
    levels = []
    for stride in strides:
        y, x = (np.mgrid[: height // stride, : width // stride] + 0.5) * stride
        levels.append(np.stack((x.ravel(), y.ravel(), np.full(x.size, stride)), 1))
    return np.concatenate(levels).astype(np.float32)


def _known(image: LabelledImage, strides: Sequence[int]) -> NDArray[np.bool_]:
    shape = (image.height, image.width)
    complete = np.ones(shape, np.float32) if image.complete is None else image.complete
    ground = complete.astype(np.float32)
    sizes = [(image.width // stride, image.height // stride) for stride in strides]
    shares = [cv2.resize(ground, size, interpolation=cv2.INTER_AREA).ravel() for size in sizes]
    return np.concatenate(shares) > 0.75


def assign(image: LabelledImage, cells: NDArray[np.float32], strides: Sequence[int]) -> Targets:
    """Give each label the cells near its centre, on the levels that suit its size."""
    known = _known(image, strides)
    if not image.labels:
        return Targets(np.full(len(cells), -1), known, np.zeros(len(cells), np.float32))
    boxes = np.array([label.box for label in image.labels], np.float32)
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    stride = cells[:, 2, None]
    size = (sides.max(1) + np.sqrt(sides.prod(1))) / 2 / stride
    suits = (size >= _SMALLEST_STRIDES) | (stride == strides[0])
    suits &= (size <= _LARGEST_STRIDES) | (stride == strides[-1])

    offset = np.abs(cells[:, None, :2] - centres)
    reach = np.clip(0.3 * sides, 0.7 * stride[..., None], 1.5 * stride[..., None])
    distance = np.where(suits & (offset <= reach).all(2), ((offset / reach) ** 2).sum(2), np.inf)
    owner = distance.argmin(1)
    everywhere = np.arange(len(cells))
    positive = np.isfinite(distance[everywhere, owner])

    # Equation 6. A box counts as at least three cells wide, since no cell need lie inside it.
    half = np.maximum(sides[owner] / 2, 1.5 * stride)
    near = np.minimum(offset[everywhere, owner], half)
    centerness = np.sqrt(((half - near) / (half + near)).prod(1))
    return Targets(np.where(positive, owner, -1), known | positive, centerness)
