"""Random crops of labelled images, and the changes of light and sharpness that cameras make."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from orthoseg.datasets.records import Label, LabelledImage

Turns = Literal["any", "quarter", "half", "none"]
_SMALLEST_PX = 5.0
_LEAST_SHOWN = 0.25


def _on_centres(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """A 2 x 3 matrix on pixel edges, as OpenCV wants it: on pixel centres."""
    return np.c_[matrix[:, :2], matrix[:, 2] + matrix[:, :2].sum(1) / 2 - 0.5]


def _moved(label: Label, matrix: NDArray[np.float64], size_px: int) -> tuple[Label | None, float]:
    """What shows of the label in the crop, and what share of the whole that is."""
    x0, y0, x1, y1 = label.box
    corners = matrix @ np.array([[x0, x1, x0, x1], [y0, y0, y1, y1], [1, 1, 1, 1]])
    low, high = corners.min(1), corners.max(1)
    if label.mask is None:  # the ellipse in the box turns, so that the box stays tight
        half = np.hypot(*(matrix[:, :2] * (x1 - x0, y1 - y0)).T) / 2
        low, high = corners.mean(1) - half, corners.mean(1) + half
    start, stop = low.clip(0, size_px), high.clip(0, size_px)
    if (stop <= start).any():
        return None, 0.0
    if label.mask is None:
        box = (float(start[0]), float(start[1]), float(stop[0]), float(stop[1]))
        return replace(label, box=box), float((stop - start).prod() / (high - low).prod())
    col, row = start.astype(int).tolist()
    local = matrix.copy()
    local[:, 2] += matrix[:, :2] @ (label.col, label.row) - (col, row)
    size = (np.ceil(stop).astype(int) - (col, row)).tolist()
    mask = cv2.warpAffine(label.mask * np.uint8(255), _on_centres(local), size) > 127
    whole = label.mask.sum() * abs(np.linalg.det(matrix[:, :2]))
    return Label.from_mask(mask, row, col, label.label), float(mask.sum() / whole)


def random_crop(
    rng: Generator,
    image: LabelledImage,
    size_px: int,
    scale: float,
    around: Label | None = None,
    *,
    round_plants: bool = False,
    turns: Turns = "any",
    mirror: bool = True,
    stretch: float = 0.04,
) -> LabelledImage:
    """A square of the image, scaled, turned and mirrored, that shows `around` if given.

    Boxes turn by right angles only, unless they hold `round_plants`: another shape would not fit
    its turned box. Labels that end up as slivers, and crowds, become unknown ground.
    """
    can_turn = round_plants or all(label.mask is not None for label in image.labels)
    angle = rng.uniform(0, 2 * np.pi) if turns == "any" and can_turn and rng.random() < 0.5 else 0.0
    ways = {"any": 4, "quarter": 4, "half": 2, "none": 1}[turns]
    angle += rng.integers(ways) * 2 * np.pi / ways
    cos, sin = np.cos(angle), np.sin(angle)
    sides = np.exp(rng.normal(0, stretch, 2)) * (rng.choice((-1, 1)) if mirror else 1, 1)
    linear = scale * np.array([[cos, -sin], [sin, cos]]) * sides
    extent, half = np.array([image.width, image.height]), size_px / scale / 2
    spots = rng.random((30, 2)) * extent
    known = [True] if image.complete is None else image.complete[*spots.astype(int).T[::-1]]
    centre = spots[np.argmax(known)]
    if around:
        centre = np.reshape(around.box, (2, 2)).mean(0) + rng.uniform(-0.8, 0.8, 2) * half
    inset = np.minimum(0.9 * half, extent / 2)
    matrix = np.c_[linear, size_px / 2 - linear @ centre.clip(inset, extent - inset)]

    # Cut first and shrink by area, because a warp alone would alias.
    inverse = np.asarray(cv2.invertAffineTransform(matrix))
    corners = inverse @ np.array([[0, size_px, 0, size_px], [0, 0, size_px, size_px], [1] * 4])
    x0, y0 = (corners.min(1) - 2).clip(0).astype(int)
    x1, y1 = np.minimum(corners.max(1) + 3, extent).astype(int)
    small = [max(1, round(side * min(scale, 1))) for side in (x1 - x0, y1 - y0)]
    patch = cv2.resize(image.pixels()[y0:y1, x0:x1], small, interpolation=cv2.INTER_AREA)
    back = np.array([[(x1 - x0) / small[0], 0, x0], [0, (y1 - y0) / small[1], y0], [0, 0, 1]])
    beyond = (cv2.mean(patch)[:3], (0, 0, 0), (255, 255, 255))[rng.choice(3, p=(0.6, 0.3, 0.1))]
    size = (size_px, size_px)
    pixels = cv2.warpAffine(patch, _on_centres(matrix @ back), size, borderValue=beyond)

    complete = np.ones(size, bool)
    if image.complete is not None:
        ground = image.complete.view(np.uint8)
        flags = cv2.INTER_NEAREST
        complete = cv2.warpAffine(ground, _on_centres(matrix), size, flags=flags) > 0
    labels = []
    for label in image.labels:
        if label.box[2] < x0 or label.box[0] > x1 or label.box[3] < y0 or label.box[1] > y1:
            continue
        moved, shown = _moved(label, matrix, size_px)
        if moved and moved.size_px >= _SMALLEST_PX and shown >= _LEAST_SHOWN and not label.crowd:
            labels.append(moved)
        elif moved:
            complete[moved.row : int(moved.box[3]) + 1, moved.col : int(moved.box[2]) + 1] = False
    return LabelledImage(
        image.name, *size, np.asarray(pixels, np.uint8), tuple(labels), image.group, complete
    )


def vary_camera(rng: Generator, pixels: NDArray[np.uint8], strength: float) -> NDArray[np.uint8]:
    """Another exposure, white balance, saturation, haze, sharpness and compression."""
    saturation = np.exp(rng.normal(-0.05, 0.25) * strength)
    gains = np.exp((rng.normal(0, 0.16) + rng.normal(0, 0.05, 3)) * strength)
    contrast = np.exp(rng.normal(0, 0.16) * strength)
    mix = (saturation * np.eye(3) + (1 - saturation) / 3) * gains[:, None] * contrast
    varied = cv2.transform(pixels, np.c_[mix, np.full(3, (1 - contrast) * pixels[::4, ::4].mean())])
    if rng.random() < 0.5 * strength:
        varied = cv2.GaussianBlur(varied, (0, 0), rng.uniform(0.4, 1.2))
    if rng.random() < 0.25 * strength:
        varied = cv2.addWeighted(varied, 2, cv2.GaussianBlur(varied, (0, 0), 1.2), -1, 0)
    if rng.random() < 0.3 * strength:
        grain = rng.standard_normal((*varied.shape[:2], 1), np.float32) * rng.uniform(1, 7)
        varied = (varied + grain).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.4 * strength:
        _, jpeg = cv2.imencode(".jpg", varied, (cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(40, 95))))
        varied = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return np.asarray(varied, np.uint8)
