"""mIoU and mAcc: how well the union of each class's instances is covered."""

from collections import defaultdict
from itertools import product

import numpy as np
from numpy.typing import NDArray

from orthoseg.datasets.crops import crop_label, paint, whole_pixels
from orthoseg.datasets.records import Label
from orthoseg.evaluation.scene import Scene

_BLOCK_PX = 1024


def pixel_counts(scene: Scene, class_count: int) -> NDArray[np.int64]:
    """(classes, 3): the pixels that are predicted and true, predicted, and true.

    Pixels of a crowd are left out. With a `class_count` of 1, classes are ignored.
    """
    blocks: dict[tuple[int, int], list[tuple[bool, Label]]] = defaultdict(list)
    for is_true, labels in ((False, scene.predictions), (True, scene.labels)):
        for label in labels:
            x0, y0, x1, y1 = (edge // _BLOCK_PX for edge in whole_pixels(label.box))
            for x, y in product(range(x0, x1 + 1), range(y0, y1 + 1)):
                window = x * _BLOCK_PX, y * _BLOCK_PX, (x + 1) * _BLOCK_PX, (y + 1) * _BLOCK_PX
                if part := crop_label(label, window):
                    blocks[x, y].append((is_true, part))

    counts = np.zeros((class_count, 3), np.int64)
    for parts in blocks.values():
        width, height = np.max([whole_pixels(part.box)[2:] for _, part in parts], axis=0)
        crowds = np.zeros((height, width), bool)
        unions: dict[int, NDArray[np.bool_]] = {}
        for is_true, part in parts:
            index = part.label if class_count > 1 else 0
            if index not in unions:
                unions[index] = np.zeros((2, height, width), bool)
            paint(crowds if part.crowd else unions[index][int(is_true)], part)
        for index, union in unions.items():
            found, true = union & ~crowds
            counts[index] += [np.count_nonzero(pixels) for pixels in (found & true, found, true)]
    return counts


def mean_scores(counts: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """mIoU and mAcc from (..., classes, 3) counts. As in PlantSeg, background is no class.

    mIoU is over the classes that are labelled or predicted, and mAcc over those labelled.
    """
    both, found, true = np.moveaxis(counts, -1, 0)
    with np.errstate(invalid="ignore"):
        iou, accuracy = (
            (both / np.maximum(whole, 1)).sum(axis=-1) / (whole > 0).sum(axis=-1)
            for whole in (found + true - both, true)
        )
    return iou, accuracy
