"""Soft masks that may overlap become instances that do not."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.notices import notify
from orthoseg.segment.protocol import Instance

_MOST_SHARED = 0.4
"""A mask that lies further than this within better ones is a second look at the same plant."""
_SPECK_SHARE = 0.05
_FEWEST_PIXELS = 8


@dataclass(frozen=True)
class SoftMask:
    """`logits` is positive on the plant. Its top left pixel is (`row`, `col`)."""

    logits: NDArray[np.float32]
    row: int
    col: int
    score: float
    label: int

    @property
    def window(self) -> tuple[slice, slice]:
        height, width = self.logits.shape
        return slice(self.row, self.row + height), slice(self.col, self.col + width)

    def instance(self, mask: NDArray[np.bool_]) -> Instance | None:
        """The instance for a mask over the same window, less its specks."""
        count, parts, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        areas = stats[1:, cv2.CC_STAT_AREA]
        if areas.sum() < _FEWEST_PIXELS:
            return None
        if count > 2:
            mask = np.r_[False, areas >= _SPECK_SHARE * areas.max()][parts]
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        cropped = mask[y : y + height, x : x + width].copy()
        return Instance(cropped, self.row + y, self.col + x, self.score, self.label)


def separate(masks: Iterable[SoftMask], height: int, width: int) -> list[Instance]:
    """Drop doubles, and give each contested pixel to the mask that is surest of it.

    `masks` come best first, and lie within the image.
    """
    surest, owner = np.zeros((height, width), np.float32), np.zeros((height, width), np.int32)
    kept: list[SoftMask] = []
    for soft in masks:
        claimed, rivals = soft.logits > 0, surest[soft.window]
        if np.count_nonzero(claimed & (rivals > 0)) >= _MOST_SHARED * np.count_nonzero(claimed):
            continue
        kept.append(soft)
        np.copyto(owner[soft.window], len(kept), where=soft.logits > rivals)
        np.maximum(rivals, soft.logits, out=rivals)
    instances = (soft.instance(owner[soft.window] == number) for number, soft in enumerate(kept, 1))
    return [instance for instance in instances if instance]


def padded(images: NDArray[np.uint8], multiple_px: int) -> NDArray[np.uint8]:
    """(N, H, W, 3) images grown to the right and below, in their mean colours."""
    count, height, width, _ = images.shape
    size = [-(-side // multiple_px) * multiple_px for side in (height, width)]
    if size == [height, width]:
        return np.ascontiguousarray(images)
    grown = np.empty((count, *size, 3), np.uint8)
    grown[:] = images[:, ::4, ::4].mean((1, 2), keepdims=True)
    grown[:, :height, :width] = images
    return grown


def warn_of_cap(model: str, cap: int) -> None:
    """For a model that can report only so many instances in one image."""
    notify(
        "detection.cap",
        f"{model} can report {cap:,} instances in a tile, and was at or near that limit, so "
        "plants are probably missing. Use --tile-size 512, or a finer --resolution.",
    )
