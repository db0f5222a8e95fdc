"""Mask R-CNN's boxes, and the small masks over them, decoded to instances and spares."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.segment.boxes import Floats, choose
from orthoseg.segment.candidates import CELLS, FRAME_OVER_BOX, Sketches, frames_around
from orthoseg.segment.masks import SoftMask, separate
from orthoseg.segment.protocol import Instance


@dataclass(frozen=True)
class Regions:
    """One image's boxes. `labels` count from 1."""

    boxes: Floats
    scores: Floats
    labels: NDArray[np.int64]

    def __getitem__(self, part: slice) -> "Regions":
        return Regions(self.boxes[part], self.scores[part], self.labels[part])


def by_score(regions: Regions, threshold: float, most_spares: int) -> tuple[Regions, int]:
    """Of ranked regions with no doubles: the plants, then the spares; and how many are plants."""
    plants = int(np.count_nonzero(regions.scores > threshold))
    return regions[: plants + most_spares], plants


def by_vote(regions: Regions, threshold: float, most_spares: int) -> tuple[Regions, int]:
    """The same of regions that overlap, which vote as LeafInst's cells do."""
    plants, spares = choose(regions.boxes, regions.scores, threshold, most_spares)
    if not (chosen := [*sorted(plants, key=lambda plant: -plant[2]), *spares]):
        return regions[:0], 0
    best, boxes, scores = map(np.array, zip(*chosen, strict=True))
    return Regions(boxes, scores, regions.labels[best]), len(plants)


def _sketches(regions: Regions, masks: Floats) -> Sketches:
    side = masks.shape[1]
    at = np.floor(((CELLS - 0.5) * FRAME_OVER_BOX + 0.5) * side).astype(int).clip(-1, side) + 1
    coarse = np.pad(masks > 0.5, ((0, 0), (1, 1), (1, 1)))[:, at[:, None], at]
    return Sketches(frames_around(regions.boxes), coarse, regions.scores, regions.labels - 1)


def decode(
    regions: Regions, plants: int, masks: Floats, height: int, width: int
) -> tuple[list[Instance], Sketches]:
    """The first `plants` regions as instances, the rest as spares. `masks` are (N, 28, 28)."""
    soft = []
    for index in range(plants):
        x0, y0, x1, y1 = regions.boxes[index].round().astype(int).tolist()
        if x0 < min(x1, width) and y0 < min(y1, height):
            chances = np.asarray(cv2.resize(masks[index], (x1 - x0, y1 - y0)))
            score, label = float(regions.scores[index]), int(regions.labels[index]) - 1
            soft.append(SoftMask(chances[: height - y0, : width - x0] - 0.5, y0, x0, score, label))
    return separate(soft, height, width), _sketches(regions[plants:], masks[plants:])
