"""Colours, noise and blur. Images here are float32 RGB in 0-255."""

from colorsys import hsv_to_rgb
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def colour(hue_deg: float, saturation: float, value: float) -> Floats:
    return 255 * np.array(hsv_to_rgb(hue_deg % 360 / 360, saturation, value), np.float32)


def mean_colour(image: NDArray[Any]) -> Floats:
    return np.array(cv2.mean(image)[:3], np.float32)


def is_grassy(rgb: Floats) -> bool:
    """Olive counts too."""
    return bool(rgb[1] > 0.96 * rgb[0] and rgb[1] > 1.1 * rgb[2])


def foliage_colour(rng: Generator) -> Floats:
    """Mostly green, from lime to nearly black; sometimes grey, yellow or red."""
    kind, between = rng.random(), rng.uniform
    if kind < 0.55:
        return colour(between(72, 135), between(0.3, 0.85), between(0.3, 0.9))
    if kind < 0.76:
        return colour(between(70, 140), between(0.3, 0.85), between(0.13, 0.33))
    if kind < 0.90:
        return colour(between(70, 220), between(0.06, 0.3), between(0.22, 0.65))
    if kind < 0.95:
        return colour(between(50, 72), between(0.5, 0.85), between(0.5, 0.9))
    return colour(between(-50, 5), between(0.35, 0.7), between(0.2, 0.5))


def soil_colour(rng: Generator) -> Floats:
    """Brown, red, grey, sandy or peaty."""
    if rng.random() < 0.25:
        return colour(rng.uniform(-60, 60), rng.uniform(0, 0.15), rng.uniform(0.25, 0.85))
    return colour(rng.uniform(5, 48), rng.uniform(0.15, 0.62), rng.uniform(0.25, 0.88))


def noise(rng: Generator, height: int, width: int, grain_px: float) -> Floats:
    """(height, width) smooth noise, with a standard deviation near 1."""
    shape = (int(height / grain_px) + 2, int(width / grain_px) + 2)
    coarse = rng.standard_normal(shape, np.float32)
    return np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC))


def rough_noise(rng: Generator, height: int, width: int, grain_px: float) -> Floats:
    """Noise with detail below its grain too."""
    grains = [max(1.0, grain_px / 3**octave) for octave in range(3)]
    layers = [noise(rng, height, width, grain) * 0.8 * 0.6**n for n, grain in enumerate(grains)]
    return layers[0] + layers[1] + layers[2]


def recolour(rgb: Floats, old_mean: Floats, new_mean: Floats, variety: float = 0.7) -> Floats:
    """Keep the texture, and `variety` of the differences in hue, around a new mean colour."""
    relative = (rgb + 4) / (old_mean + 4)
    mix = variety * np.eye(3) + (1 - variety) / 3
    return np.asarray(cv2.transform(relative, mix * new_mean[:, None]))


def blend(image: Floats, top: Floats, opacity: Floats) -> None:
    """Lay `top` over `image` in place."""
    image += (top - image) * opacity[..., None]


def as_photographed(rng: Generator, image: Floats, subject_px: float) -> Floats:
    """Grain, haze, and often less detail than the pixels could hold, as in an enlargement."""
    size_px = len(image)
    image = image * (1 + rng.uniform(0, 0.1) * noise(rng, size_px, size_px, 1.5)[..., None])
    if rng.random() < 0.3:
        air = colour(rng.uniform(200, 280), rng.uniform(0, 0.25), 0.85)
        image += (air - image) * rng.uniform(0.03, 0.22)
    if rng.random() < 0.55:
        return image
    side = round(size_px / log_uniform(rng, 1.15, np.clip(subject_px / 5, 1.3, 3.2)))
    small = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(70, 98)))
    _, jpeg = cv2.imencode(".jpg", small[..., ::-1].clip(0, 255).astype(np.uint8), quality)
    small = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))[..., ::-1].astype(np.float32)
    method = cv2.INTER_CUBIC if rng.random() < 0.5 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(small, (size_px, size_px), interpolation=method))
