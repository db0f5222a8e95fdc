"""Crops of labelled images, and the six strategies of the PlantSeg preprocessing study.

Guided crops read the labels, so they are for training images only.
"""

from dataclasses import replace
from math import ceil, floor
from pathlib import PurePath

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.datasets.records import Box, Label, LabelledImage, LabelSet
from orthoseg.datasets.shapes import stated_box
from orthoseg.errors import OrthosegError

STRATEGIES = (
    "baseline",
    "random_crop",
    "center_crop",
    "bbox_guided",
    "mask_guided",
    "mask_guided_aware",
)
_PADDING = 0.20
_BYPASS = 0.85
# The study gives no values for context suppression. Lengths are shares of the crop's shorter side.
_KEPT_RIM = 0.01
_BLUR_SIGMA = 0.02
_KEPT_SATURATION = 0.3

Window = tuple[int, int, int, int]
"""(x0, y0, x1, y1) in whole pixels."""


def apply_strategy(labels: LabelSet, strategy: str, *, seed: int = 0) -> LabelSet:
    """Crop every image. As in the study, an image is left out if its crop loses every label.

    Only `random_crop` depends on the seed: give a new one each epoch.
    """
    if strategy not in STRATEGIES:
        raise OrthosegError(
            f"There is no crop strategy {strategy!r}: choose from {', '.join(STRATEGIES)}."
        )
    rng = np.random.default_rng(seed)
    images = []
    for image in labels.images:
        cropped = crop(image, _window(image, strategy, rng))
        if strategy == "mask_guided_aware" and cropped.labels:
            cropped = replace(cropped, source=_suppress_context(cropped))
        if cropped.labels or not image.labels:
            images.append(cropped)
    return replace(labels, images=tuple(images))


def crop(image: LabelledImage, window: Window) -> LabelledImage:
    """The part of an image in a window that lies within it. Labels are cut at its edges."""
    x0, y0, x1, y1 = window
    if window == (0, 0, image.width, image.height):
        return image
    labels = (crop_label(label, window) for label in image.labels)
    return LabelledImage(
        name=f"{PurePath(image.name).stem}_{y0}_{x0}.png",
        width=x1 - x0,
        height=y1 - y0,
        source=image.pixels()[y0:y1, x0:x1].copy(),
        labels=tuple(label for label in labels if label is not None),
        group=image.group or image.name,
        complete=None if image.complete is None else image.complete[y0:y1, x0:x1].copy(),
    )


def crop_label(label: Label, window: Window) -> Label | None:
    """In the window's own pixels. None if nothing of the label lies within it."""
    x0, y0, x1, y1 = window
    left, top, right, bottom = label.box
    if label.is_point:
        inside = x0 <= left < x1 and y0 <= top < y1
    else:
        inside = left < x1 and right > x0 and top < y1 and bottom > y0
    if not inside:
        return None
    if label.mask is None:
        box = (max(left, x0) - x0, max(top, y0) - y0, min(right, x1) - x0, min(bottom, y1) - y0)
        return Label(box, label.label, None, label.crowd, label.attributes)
    row, col = max(label.row, y0), max(label.col, x0)
    part = label.mask[row - label.row : y1 - label.row, col - label.col : x1 - label.col]
    cut = Label.from_mask(part, row - y0, col - x0, label.label) if part.any() else None
    return cut and replace(cut, crowd=label.crowd, attributes=label.attributes)


def paint(canvas: NDArray[np.bool_], label: Label, value: bool = True) -> None:
    """Set the pixels of a label's outline, or else of its box, in an array of its image's size."""
    x0, y0, x1, y1 = whole_pixels(label.box)
    if label.mask is None:
        canvas[y0:y1, x0:x1] = value
    else:
        height, width = label.mask.shape
        canvas[y0 : y0 + height, x0 : x0 + width][label.mask] = value


def whole_pixels(box: Box) -> Window:
    return floor(box[0]), floor(box[1]), ceil(box[2]), ceil(box[3])


def _window(image: LabelledImage, strategy: str, rng: np.random.Generator) -> Window:
    size = np.array([image.width, image.height])
    low, high = np.zeros(2, int), size
    if strategy == "random_crop":
        side = max(1, round(rng.uniform(0.5, 1.0) * size.min()))
        low = rng.integers(0, size - side, endpoint=True)
        high = low + side
    elif strategy == "center_crop":
        low = (size - size.min()) // 2
        high = low + size.min()
    elif strategy != "baseline" and image.labels:
        by_box = strategy == "bbox_guided"
        boxes = np.array([stated_box(one) if by_box else one.box for one in image.labels])
        start, end = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
        if (end > start).all() and (end - start <= _BYPASS * size).all():
            low = np.maximum(np.floor(start - _PADDING * (end - start)), 0)
            high = np.minimum(np.ceil(end + _PADDING * (end - start)), size)
    return int(low[0]), int(low[1]), int(high[0]), int(high[1])


def _suppress_context(image: LabelledImage) -> NDArray[np.uint8]:
    pixels, side = image.pixels(), min(image.height, image.width)
    labelled = np.zeros((image.height, image.width), bool)
    for label in image.labels:
        paint(labelled, label)
    distance = cv2.distanceTransform((~labelled).view(np.uint8), cv2.DIST_L2, 3)
    blurred = cv2.GaussianBlur(pixels, (0, 0), max(1.0, _BLUR_SIGMA * side))
    grey = cv2.merge([cv2.cvtColor(blurred, cv2.COLOR_RGB2GRAY)] * 3)
    faded = cv2.addWeighted(blurred, _KEPT_SATURATION, grey, 1 - _KEPT_SATURATION, 0)
    kept = distance <= max(1.0, _KEPT_RIM * side)
    return np.where(kept[..., None], pixels, faded).astype(np.uint8)
