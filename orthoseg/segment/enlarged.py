"""Coarse mask logits over a whole image, brought to full resolution within one box."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.segment.masks import SoftMask


def enlarged_mask(
    maps: NDArray[np.float32],
    weights: NDArray[np.float32],
    stride: int,
    box: Sequence[int],
    score: float,
    label: int,
) -> SoftMask | None:
    """The weighted sum of (C, h, w) `maps`, as if all of it had been enlarged bilinearly.

    `box` is (x0, y0, x1, y1) in the image's pixels. An empty one gives None.
    """
    x0, y0, x1, y1 = box
    if x1 <= x0 or y1 <= y0:
        return None
    top, left = max(y0 // stride - 1, 0), max(x0 // stride - 1, 0)
    coarse = np.tensordot(weights, maps[:, top : y1 // stride + 2, left : x1 // stride + 2], 1)
    fine = np.asarray(cv2.resize(coarse, None, fx=stride, fy=stride), np.float32)
    inside = fine[y0 - top * stride : y1 - top * stride, x0 - left * stride : x1 - left * stride]
    return SoftMask(inside, y0, x0, score, label)
