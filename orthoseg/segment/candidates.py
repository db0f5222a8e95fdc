"""What a model found in an image and what it nearly found, each described in a few numbers.

That is all that `refine` needs, so it never runs the network. The description is of the pixels
alone, so it serves every model. The network's own features were no better for this purpose.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.segment.masks import SoftMask
from orthoseg.segment.protocol import Instance, Segmenter

GRID = 20
"""A sketch of a mask has this many cells a side."""
FRAME_OVER_BOX = 1.3
CELLS = ((np.arange(GRID) + 0.5) / GRID).astype(np.float32)
"""The cells' centres, as shares of the frame's side."""

CANDIDATE = np.dtype(
    [
        ("frame", "<f4", 4),  # x0, y0, x1, y1 of the sketch, in pixels
        ("centre", "<f4", 2),
        ("area", "<f4"),
        ("score", "<f4"),
        ("label", "<i2"),
        ("is_found", "?"),
        ("shape", "<f2", 2),
        ("colour", "<f2", 8),
        ("neighbours", "<f2", 3),
        ("sketch", "u1", GRID * GRID // 8),
    ]
)
"""Stored in surveys as it is, so a change needs a migration."""
Candidates = NDArray[np.void]
_PIXELS_PER_SPARE = 2500
"""Rough ground has thousands of faint boxes in a tile, and each takes time."""
_FEWEST_CELLS = 8
_DARK = 10
"""Added to the sum of the channels, so that noise in the dark is no colour."""


@dataclass(frozen=True)
class Sketches:
    """Coarse masks: (N, GRID, GRID) over (N, 4) frames."""

    frames: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 4), np.float32))
    masks: NDArray[np.bool_] = field(default_factory=lambda: np.empty((0, GRID, GRID), bool))
    scores: Any = ()
    labels: Any = ()


def no_candidates() -> Candidates:
    return np.empty(0, CANDIDATE)


def propose(segmenter: Segmenter, images: NDArray[np.uint8]) -> tuple[Any, list[Sketches]]:
    """`segment`'s answer, and each image's near misses where the segmenter offers them."""
    if hasattr(segmenter, "segment_with_spares"):
        answer: tuple[Any, list[Sketches]] = segmenter.segment_with_spares(images)
        return answer
    return segmenter.segment(images), [Sketches()] * len(images)


def most_spares(images: NDArray[np.uint8]) -> int:
    """For each of (N, H, W, 3) images."""
    _, height, width, _ = images.shape
    return int(height * width // _PIXELS_PER_SPARE + 1)


def frames_around(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    margin = (boxes[:, 2:] - boxes[:, :2]) * (FRAME_OVER_BOX - 1) / 2
    return np.c_[boxes[:, :2] - margin, boxes[:, 2:] + margin].astype(np.float32)


def cell_centres(frames: NDArray[np.float32]) -> tuple[Any, Any]:
    """(N, 1, GRID) x and (N, GRID, 1) y."""
    x, y = (
        frames[:, at, None] + CELLS * (frames[:, at + 2] - frames[:, at])[:, None] for at in (0, 1)
    )
    return x[:, None, :], y[:, :, None]


def describe(
    rgb: NDArray[np.uint8], valid: NDArray[np.bool_], found: Sequence[Instance], spares: Sketches
) -> Candidates:
    """The instances, which lie within the image, and then the spares that lie on valid pixels."""
    height, width = valid.shape
    owners, areas = np.zeros((height, width), np.int32), [np.inf]
    for number, one in enumerate(found, 1):
        down, across = one.mask.shape
        owners[one.row : one.row + down, one.col : one.col + across][one.mask] = number
        areas.append(float(np.count_nonzero(one.mask)))
    boxes = [(i.col, i.row, i.col + i.mask.shape[1], i.row + i.mask.shape[0]) for i in found]
    frames = np.r_[frames_around(np.array(boxes, np.float32).reshape(-1, 4)), spares.frames]
    table, own = np.zeros(len(frames), CANDIDATE), slice(len(found))
    table["frame"], table["is_found"][own] = frames, True
    table["score"] = np.r_[[one.score for one in found], spares.scores]
    table["label"] = np.r_[[one.label for one in found], spares.labels]

    x, y = cell_centres(frames)
    at = y.clip(0, height - 1).astype(np.intp) * width + x.clip(0, width - 1).astype(np.intp)
    seen = (x >= 0) & (x < width) & (y >= 0) & (y < height) & valid.ravel().take(at)
    others = owners.ravel().take(at)
    masks = np.r_[others[own] == np.arange(1, len(found) + 1)[:, None, None], spares.masks] & seen
    others[own][masks[own]] = 0
    table["sketch"] = np.packbits(masks.reshape(-1, GRID * GRID), axis=1)

    parts = np.stack([masks, seen & ~masks], 1).reshape(-1, 2, GRID * GRID).astype(np.float32)
    cells = parts.sum(2)
    parts /= cells.clip(1)[..., None]
    sides = frames[:, 2:] - frames[:, :2]
    table["area"] = cells[:, 0].clip(1) * sides.prod(1) / GRID**2
    table["area"][own] = areas[1:]
    middle, table["shape"] = _moments(parts[:, 0], sides, table["area"])
    table["centre"] = frames[:, :2] + sides / 2 + middle
    table["colour"] = _colours(parts, rgb.reshape(-1, 3).take(at.reshape(-1, GRID * GRID), 0))
    others = others.reshape(-1, GRID * GRID)
    table["neighbours"][:, :2] = (parts @ (others > 0)[..., None].astype(np.float32))[..., 0]
    held = (parts[:, 0] * (1 / np.array(areas, np.float32))[others]).sum(1) * table["area"]
    table["neighbours"][:, 2] = held.clip(0, 3)  # How many found plants it would swallow.
    return table[table["is_found"] | (cells[:, 0] >= _FEWEST_CELLS)]


def _moments(weights: Any, sides: Any, areas: Any) -> tuple[Any, Any]:
    """Each mask's centre, from its frame's; and how elongated and how spread out it is."""
    x, y = (each.ravel() for each in np.meshgrid(CELLS - 0.5, CELLS - 0.5))
    mean_x, mean_y, xx, yy, xy = (weights @ np.column_stack([x, y, x * x, y * y, x * y])).T
    of_cell = 1 / (12 * GRID**2)
    xx, yy = ((xx - mean_x**2 + of_cell), (yy - mean_y**2 + of_cell)) * sides.T**2
    xy = (xy - mean_x * mean_y) * sides.prod(1)
    elongation = np.hypot(xx - yy, 2 * xy) / (xx + yy)
    return np.c_[mean_x, mean_y] * sides, np.c_[elongation, np.log(2 * np.pi * (xx + yy) / areas)]


def _colours(parts: Any, pixels: NDArray[np.uint8]) -> Any:
    """Shares of red and green, brightness and contrast: on the mask, then against its surround."""
    values = pixels.astype(np.float32)
    mean = parts @ values
    variance = parts @ values[..., 1:2] ** 2 - mean[..., 1:2] ** 2
    total = mean.sum(2, keepdims=True) + _DARK
    looks = np.dstack([mean[..., :2] / total, np.log(total), np.sqrt(variance.clip(0)) / total])
    return np.c_[looks[:, 0], looks[:, 0] - looks[:, 1]]


def mean_rgb(candidates: Candidates) -> NDArray[np.float64]:
    red, green, log_total = candidates["colour"][:, :3].astype(float).T
    return np.c_[red, green, 1 - red - green] * np.exp(log_total)[:, None] - (0, 0, _DARK)


def sketches_of(candidates: Candidates) -> Sketches:
    masks = np.unpackbits(candidates["sketch"], axis=1).view(bool).reshape(-1, GRID, GRID)
    return Sketches(candidates["frame"], masks, candidates["score"], candidates["label"])


def enlarged(sketches: Sketches) -> list[SoftMask]:
    """At the pixels' own size, without the cells' steps. They may overhang the image."""
    masks = []
    for frame, mask, score, label in zip(*vars(sketches).values(), strict=True):
        (left, top), (right, bottom) = np.floor(frame[:2]), np.ceil(frame[2:])
        step = GRID / (frame[2:] - frame[:2])
        to_cells = np.c_[np.diag(step), ((left, top) - frame[:2] + 0.5) * step - 0.5]
        smooth = cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0.55)
        size, flags = (int(right - left), int(bottom - top)), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        logits = np.asarray(cv2.warpAffine(smooth, to_cells, size, flags=flags)) - 0.5
        masks.append(SoftMask(logits, int(top), int(left), float(score), int(label)))
    return masks
