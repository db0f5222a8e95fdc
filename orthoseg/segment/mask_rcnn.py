"""Mask R-CNN's boxes, and the small masks over them, decoded to instances and spares."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.segment.boxes import Floats
from orthoseg.segment.candidates import CELLS, FRAME_OVER_BOX, Sketches, frames_around
from orthoseg.segment.masks import SoftMask, separate
from orthoseg.segment.protocol import Instance


@dataclass(frozen=True)
class Regions:
    """One image's, the best first. `labels` count from 1, and `masks` are (N, 28, 28) chances."""

    boxes: Floats
    scores: Floats
    labels: NDArray[np.int64]
    masks: Floats


def _soft_mask(regions: Regions, index: int, height: int, width: int) -> SoftMask | None:
    """None if the box lies in the padding beyond the image."""
    x0, y0, x1, y1 = regions.boxes[index].round().astype(int).tolist()
    if x0 >= min(x1, width) or y0 >= min(y1, height):
        return None
    soft = np.asarray(cv2.resize(regions.masks[index], (x1 - x0, y1 - y0))) - 0.5
    score, label = float(regions.scores[index]), int(regions.labels[index]) - 1
    return SoftMask(soft[: height - y0, : width - x0], y0, x0, score, label)


def _sketches(regions: Regions, chosen: NDArray[np.intp]) -> Sketches:
    side = regions.masks.shape[1]
    at = np.floor(((CELLS - 0.5) * FRAME_OVER_BOX + 0.5) * side).astype(int).clip(-1, side) + 1
    bordered = np.pad(regions.masks[chosen] > 0.5, ((0, 0), (1, 1), (1, 1)))
    frames = frames_around(regions.boxes[chosen])
    masks = bordered[:, at[:, None], at]
    return Sketches(frames, masks, regions.scores[chosen], regions.labels[chosen] - 1)


def decode(
    regions: Regions, threshold: float, height: int, width: int
) -> tuple[list[Instance], Sketches]:
    """The plants, which score over `threshold`, and the other regions as spares."""
    is_plant = regions.scores > threshold
    masks = (_soft_mask(regions, n, height, width) for n in np.flatnonzero(is_plant).tolist())
    found = separate(filter(None, masks), height, width)
    return found, _sketches(regions, np.flatnonzero(~is_plant))
