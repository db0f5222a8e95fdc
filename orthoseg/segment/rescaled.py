"""A segmenter that was taught on enlarged or reduced images, taking them at their own size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.segment.candidates import Sketches, propose
from orthoseg.segment.protocol import Instance, Segmenter

_RIM_PX = 2


def rescale(pixels: NDArray[np.uint8], scale: float) -> NDArray[np.uint8]:
    """(H, W, 3) pixels, `scale` times as wide and high."""
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=method), np.uint8)


def rescale_mask(
    mask: NDArray[Any], row: int, col: int, scale: float, height: int, width: int
) -> tuple[NDArray[np.bool_], int, int]:
    """A cropped mask and its corner, in the rescaled image of `height` and `width`.

    The mask may be soft, from 0 to 1.
    """
    top = min(max(int(row * scale), 0), height - 1)
    left = min(max(int(col * scale), 0), width - 1)
    bottom = min(int((row + mask.shape[0]) * scale) + 1, height)
    right = min(int((col + mask.shape[1]) * scale) + 1, width)
    shift = (np.array([col, row]) + 0.5) * scale - 0.5 - (left, top)
    size = (max(right - left, 1), max(bottom - top, 1))
    return (
        cv2.warpAffine(mask * np.uint8(255), np.c_[scale * np.eye(2), shift], size) > 127,
        top,
        left,
    )


def restored(found: Instance, scale: float, height: int, width: int) -> Instance | None:
    """An instance in the image that is `scale` times as large, unless nothing is left of it."""
    mask: NDArray[Any] = found.mask
    rim = _RIM_PX if scale > 1.5 else 0
    if rim:  # Otherwise the coarse pixels' steps would show, and lengthen the perimeter.
        mask = cv2.GaussianBlur(np.pad(mask.astype(np.float32), rim), (0, 0), 0.9)
    mask, row, col = rescale_mask(mask, found.row - rim, found.col - rim, scale, height, width)
    x, y, across, down = cv2.boundingRect(mask.view(np.uint8))
    cropped = mask[y : y + down, x : x + across].copy()
    return replace(found, mask=cropped, row=row + y, col=col + x) if across else None


class Fitted:
    """Each image is resized so that its longer side is `size_px`, whatever its own size."""

    def __init__(self, segmenter: Segmenter, size_px: int) -> None:
        self.classes: Sequence[str] = segmenter.classes
        self._inner = segmenter.inner if isinstance(segmenter, Rescaled) else segmenter
        self._size_px = size_px

    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        return Rescaled(self._inner, self._size_px / max(images.shape[1:3])).segment(images)


class Rescaled:
    def __init__(self, segmenter: Segmenter, scale: float) -> None:
        self.classes: Sequence[str] = segmenter.classes
        self.inner, self._scale = segmenter, scale

    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        return self.segment_with_spares(images)[0]

    def segment_with_spares(
        self, images: NDArray[np.uint8]
    ) -> tuple[list[list[Instance]], list[Sketches]]:
        found, spares = propose(self.inner, np.stack([rescale(i, self._scale) for i in images]))
        spares = [replace(own, frames=own.frames / self._scale) for own in spares]
        _, height, width, _ = images.shape
        back = ((restored(each, 1 / self._scale, height, width) for each in own) for own in found)
        return [[instance for instance in own if instance] for own in back], spares
