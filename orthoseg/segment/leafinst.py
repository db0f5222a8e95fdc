"""LeafInst behind `Segmenter`: its output maps decoded with numpy, whatever computed them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, floor
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.networks.leafinst import outputs
from orthoseg.networks.settings import LeafInstSettings
from orthoseg.segment.boxes import LEAST_SPARE, LEAST_VOTE, Choice, Floats, choose
from orthoseg.segment.candidates import (
    CELLS,
    FRAME_OVER_BOX,
    GRID,
    Sketches,
    cell_centres,
    frames_around,
    most_spares,
)
from orthoseg.segment.masks import SoftMask, padded, separate
from orthoseg.segment.protocol import Instance

Forward = Callable[[NDArray[np.uint8], float], Sequence[Any]]
"""(N, H, W, 3) RGB to the mask features and each level's output, for each image.

An output is a whole (channels, h, w) map. Or it is a row for each cell, of the channels and then
the column and row, that may leave out cells whose chance of a plant is under the number given.
"""

_CENTERNESS_POWER = 0.25
"""Less than the usual half: centerness swings with where the cells happen to fall on a plant."""


@dataclass(frozen=True)
class Detections:
    """One row for each cell that sees a plant."""

    boxes: Floats
    scores: Floats
    labels: NDArray[np.intp]
    parameters: Floats


def _sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def _least_chance(min_score: float) -> float:
    """With less of a chance of a plant, no cell scores so well, however central it is."""
    return float(min_score ** (1 / (1 - _CENTERNESS_POWER)))


def _chances(classes: Floats) -> Floats:
    """From logits, with the classes first."""
    return _sigmoid(np.logaddexp.reduce(classes))


def _as_rows(level: Floats, min_score: float) -> Floats:
    if level.ndim == 2:
        return level
    rows, cols = np.nonzero(_chances(level[outputs.CLASSES]) >= _least_chance(min_score))
    return np.column_stack([level[:, rows, cols].T, np.c_[cols, rows].astype(np.float32)])


def detections(levels: Sequence[Floats], strides: Sequence[int], min_score: float) -> Detections:
    """Every cell of one image's outputs that scores `min_score` or more."""
    parts = []
    for level, stride in zip(levels, strides, strict=True):
        cells, places = np.hsplit(_as_rows(level, min_score), [-2])
        plant, centred = _chances(cells.T[outputs.CLASSES]), _sigmoid(cells.T[outputs.CENTERNESS])
        scores = plant ** (1 - _CENTERNESS_POWER) * centred**_CENTERNESS_POWER
        cells, places, scores = (each[scores >= min_score] for each in (cells, places, scores))
        raw = cells[:, outputs.BOX]
        centres = (places + 0.5 + raw[:, :2]) * stride
        halves = np.exp(raw[:, 2:].clip(-4, 4)) * stride * outputs.BOX_UNIT_STRIDES / 2
        boxes = np.c_[centres - halves, centres + halves].astype(np.float32)
        labels = cells[:, outputs.CLASSES].argmax(1)
        parts.append((boxes, scores, labels, cells[:, outputs.CONTROLLER]))
    return Detections(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _span(start: float, end: float, length: int, stride: int) -> tuple[int, int]:
    """Along one side of a box: the first of the features that its mask may reach, and the stop."""
    margin = (end - start) * outputs.MASK_MARGIN
    return max(floor((start - margin) / stride), 0), ceil(min(end + margin, length) / stride)


def _across_box(first: int, stop: int, start: float, end: float, stride: int) -> Floats:
    """Those features' places, from -1 at the box's start to 1 at its end."""
    centres = np.arange(first + 0.5, stop, dtype=np.float32)
    return (centres - (start + end) / 2 / stride) * (2 * stride / (end - start))


def soft_mask(
    features: Floats, stride: int, parameters: Floats, box: Floats, height: int, width: int
) -> SoftMask | None:
    """The dynamic mask around one box, from (8, h, w) features. None if it is off the image."""
    # In Python's own numbers: for a small plant, numpy's calls would take longer than its work.
    x0, y0, x1, y1 = box.tolist()
    (left, right), (top, bottom) = _span(x0, x1, width, stride), _span(y0, y1, height, stride)
    if right <= left or bottom <= top:
        return None
    positions = np.empty((2, bottom - top, right - left), np.float32)
    positions[0] = _across_box(left, right, x0, x1, stride)
    positions[1] = _across_box(top, bottom, y0, y1, stride)[:, None]
    inside = features.transpose(1, 2, 0)[top:bottom, left:right].reshape(-1, len(features))
    coarse = outputs.mask_logits(parameters, inside.T, positions.reshape(2, -1))
    fine = np.asarray(cv2.resize(coarse.reshape(bottom - top, -1), None, fx=stride, fy=stride))
    row, col = top * stride, left * stride
    return SoftMask(fine[: height - row, : width - col], row, col, 1.0, 0)


def sketch(features: Floats, stride: int, cells: Detections, chosen: Sequence[Choice]) -> Sketches:
    """The masks on a coarse grid, all at once: several times quicker than `soft_mask`."""
    if not chosen:
        return Sketches()
    best, boxes, scores = map(np.array, zip(*chosen, strict=True))
    frames = frames_around(boxes)
    x, y = (
        each.reshape(len(best), -1) / stride - 0.5
        for each in np.broadcast_arrays(*cell_centres(frames))
    )
    pixels = np.moveaxis(features, 0, 2)  # As they lie in memory.
    inside = np.asarray(cv2.remap(pixels, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))
    positions = np.reshape(np.meshgrid(*[(2 * CELLS - 1) * FRAME_OVER_BOX] * 2), (2, -1))
    logits = outputs.mask_logits(cells.parameters[best], inside.swapaxes(1, 2), positions)
    return Sketches(frames, logits.reshape(-1, GRID, GRID) > 0, scores, cells.labels[best])


@dataclass
class LeafInstSegmenter:
    """Finds any number of plants in images of any size."""

    forward: Forward
    settings: LeafInstSettings
    classes: Sequence[str]
    score_threshold: float

    def maps(self, images: NDArray[np.uint8], min_score: float = 0.0) -> list[tuple[Floats, ...]]:
        """For each image, its (8, h, w) mask features and then its levels, for `detections`."""
        grown = padded(images, self.settings.size_multiple_px)
        return list(zip(*self.forward(grown, _least_chance(min_score)), strict=True))

    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        return self._segment(images, 0)[0]

    def segment_with_spares(
        self, images: NDArray[np.uint8]
    ) -> tuple[list[list[Instance]], list[Sketches]]:
        return self._segment(images, most_spares(images))

    def _segment(
        self, images: NDArray[np.uint8], room: int
    ) -> tuple[list[list[Instance]], list[Sketches]]:
        _, height, width, _ = images.shape
        least = min(self.score_threshold * (LEAST_SPARE if room else 1), LEAST_VOTE)
        decoded = [
            self._decode(maps, height, width, least, room) for maps in self.maps(images, least)
        ]
        return [found for found, _ in decoded], [spares for _, spares in decoded]

    def _decode(
        self, maps: Sequence[Floats], height: int, width: int, least: float, room: int
    ) -> tuple[list[Instance], Sketches]:
        threshold, stride = self.score_threshold, self.settings.mask_stride
        cells = detections(maps[1:], self.settings.strides, least)
        plants, spares = choose(cells.boxes, cells.scores, threshold, room)
        masks = []
        for best, box, score in plants:
            if soft := soft_mask(maps[0], stride, cells.parameters[best], box, height, width):
                label = int(cells.labels[best])
                masks.append(SoftMask(soft.logits, soft.row, soft.col, score, label))
        found = separate(sorted(masks, key=lambda soft: -soft.score), height, width)
        return found, sketch(maps[0], stride, cells, spares)
