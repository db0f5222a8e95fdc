"""What lies between the plants: soil, turf, residue, stones, tracks and man-made things."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from orthoseg.datasets.generated import paint
from orthoseg.datasets.generated.paint import Floats, log_uniform, noise, rough_noise
from orthoseg.datasets.records import LabelledImage


def bare_ground(image: LabelledImage) -> NDArray[np.uint8]:
    """A real image with its labelled plants covered by ground from nearby."""
    pixels = image.pixels().copy()
    planted = np.zeros(pixels.shape[:2], bool)
    for label in image.labels:
        x0, y0, x1, y1 = (int(edge) for edge in label.box)
        planted[max(0, y0 - 6) : y1 + 6, max(0, x0 - 6) : x1 + 6] = True
    for shift in ((0, 97), (113, 0), (0, -151), (-171, 59), (211, 233), (41, -277)):
        free = planted & ~np.roll(planted, shift, (0, 1))
        pixels[free] = np.roll(pixels, shift, (0, 1))[free]
        planted &= ~free
    pixels[planted] = cv2.mean(pixels)[:3]
    return pixels


def _texture(
    rng: Generator, size_px: int, real: Sequence[NDArray[np.uint8]], mean: Floats
) -> Floats:
    if real and rng.random() < 0.6:
        source, scale = real[int(rng.integers(len(real)))], log_uniform(rng, 0.25, 1.3)
        side = min(int(size_px / scale), *source.shape[:2])
        row, col = (rng.integers(extent - side + 1) for extent in source.shape[:2])
        size = (max(8, int(side * scale)),) * 2
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        patch = cv2.resize(source[row : row + side, col : col + side], size, interpolation=method)
        turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.uniform(0, 360), 1)
        turned = cv2.warpAffine(patch, turn, (size_px, size_px), borderMode=cv2.BORDER_REFLECT)
        old = np.array(cv2.mean(turned)[:3], np.float32)
        softened = old + (turned - old) * np.float32(rng.uniform(0.4, 1.45))
        return paint.recolour(softened, old, mean, rng.uniform(0.2, 0.8))
    light = rng.uniform(0.02, 0.15) * rough_noise(rng, size_px, size_px, log_uniform(rng, 4, 60))
    light += rng.uniform(0.02, 0.16) * noise(rng, size_px, size_px, rng.uniform(1, 3.5))
    return np.exp(light)[..., None] * mean


def _litter(rng: Generator, image: Floats) -> None:
    """Straw or stones, each with its shadow."""
    size_px, is_straw = len(image), rng.random() < 0.5
    tone = paint.colour(rng.uniform(20, 50), rng.uniform(0, 0.3), rng.uniform(0.5, 1))
    dark = (np.array(cv2.mean(image)[:3]) * rng.uniform(0.2, 0.7)).tolist()
    length = log_uniform(rng, 8, 50) if is_straw else log_uniform(rng, 2, 12)
    count = int(log_uniform(rng, 20, 350) if is_straw else log_uniform(rng, 4, 700 / length))
    girth = rng.uniform(0.5, 2.5)
    for x, y, a, b, c, d in rng.random((count, 6)):
        axes = (length * (0.2 + a) / 2, girth * (0.5 + b)) if is_straw else length * np.r_[a, b]
        shape = (round(axes[0]) + (not is_straw), round(axes[1]) + (not is_straw))
        for shift, fill in ((2, dark), (0, (tone * (0.65 + 0.45 * d)).tolist())):
            centre = (int(x * size_px) + shift, int(y * size_px) + shift)
            cv2.ellipse(image, centre, shape, 180 * c, 0, 360, fill, -1)


def _things(rng: Generator, image: Floats) -> None:
    """Roofs, vehicles, roads, pipes, stakes and markers."""
    size_px = len(image)
    for _ in range(rng.integers(1, 6)):
        sides = [
            (log_uniform(rng, 8, 110), log_uniform(rng, 8, 70)),
            (3 * size_px, log_uniform(rng, 1.5, 40)),
            (rng.uniform(12, 45), rng.uniform(2, 5)),
        ][rng.integers(3)]
        corners = cv2.boxPoints((tuple(rng.uniform(0, size_px, 2)), sides, rng.uniform(0, 180)))
        hue = rng.uniform(190, 400)
        tone = paint.colour(hue, rng.uniform(0, 0.9) * (rng.random() < 0.5), rng.uniform(0.05, 1))
        shadow = corners + rng.uniform(0, 0.2) * min(sides)
        cv2.fillConvexPoly(image, shadow.astype(np.int32), (30, 30, 35))
        cv2.fillConvexPoly(image, corners.astype(np.int32), tone.tolist())


def ground(
    rng: Generator, size_px: int, real: Sequence[NDArray[np.uint8]], *, turf: bool
) -> Floats:
    """A square of ground. `real` are images from `bare_ground`, used as textures."""
    image = _texture(rng, size_px, real, paint.soil_colour(rng))
    if turf or rng.random() < 0.2:
        green = paint.colour(rng.uniform(55, 110), rng.uniform(0.25, 0.8), rng.uniform(0.28, 0.65))
        cover = _texture(rng, size_px, real, green if turf else paint.soil_colour(rng))
        patches = rough_noise(rng, size_px, size_px, log_uniform(rng, 25, 120))
        opacity = (patches + rng.uniform(0, 2)) * rng.uniform(0.4, 1.5) + 0.3
        paint.blend(image, cover, opacity.clip(0, 1))
    image *= 1 + rng.uniform(0, 0.12) * noise(rng, size_px, size_px, 70)[..., None]
    if rng.random() < 0.5:  # clods and tussocks, lit from one side
        relief = rough_noise(rng, size_px, size_px, log_uniform(rng, 4, 18))
        slope = relief - np.roll(relief, 1, int(rng.integers(2)))
        image *= np.exp(rng.uniform(0.05, 0.3) * slope)[..., None]
    if rng.random() < (0.1 if turf else 0.4):
        _litter(rng, image)
    if rng.random() < 0.25:
        _things(rng, image)
    return image


def furrows(rng: Generator, image: Floats, angle_rad: float, period_px: float) -> None:
    """Shade the ground in stripes along the rows."""
    steps = np.arange(len(image), dtype=np.float32)
    across = steps[:, None] * np.float32(np.cos(angle_rad)) - steps * np.float32(np.sin(angle_rad))
    wave = np.sin(across * (2 * np.pi / period_px) + rng.uniform(0, 7)) * rng.uniform(1, 3)
    image *= 1 + rng.uniform(0.03, 0.22) * wave.clip(-1, 1)[..., None]
