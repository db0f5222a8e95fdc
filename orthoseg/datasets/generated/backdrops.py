"""What lies behind leaves in a photo: ground, a bench with pots, or sky and distant trees."""

import cv2
import numpy as np
from numpy.random import Generator

from orthoseg.datasets.generated import paint
from orthoseg.datasets.generated.ground import ground
from orthoseg.datasets.generated.materials import Materials
from orthoseg.datasets.generated.paint import Floats, log_uniform, noise, rough_noise


def _plastic(rng: Generator) -> Floats:
    """Mostly white, grey or black, and never a leaf's green."""
    value = (rng.uniform(0.6, 1), rng.uniform(0.03, 0.6))[rng.random() < 0.45]
    saturation = rng.uniform(0, 0.9 if rng.random() < 0.25 else 0.18)
    return paint.colour(rng.uniform(180, 420), saturation, value)


def bench(rng: Generator, size_px: int) -> Floats:
    """A sheet or table with trays, tubes, holes and labels."""
    image = np.full((size_px, size_px, 3), _plastic(rng), np.float32)
    for _ in range(rng.integers(0, 9)):
        x, y = rng.integers(size_px, size=2).tolist()
        tone, reach = _plastic(rng).tolist(), int(log_uniform(rng, 5, 110))
        girth = -1 if rng.random() < 0.6 else int(rng.integers(1, 9))
        if rng.random() < 0.45:
            cv2.circle(image, (x, y), reach, tone, girth)
        else:
            sides = (2 * reach, log_uniform(rng, 3, 400))
            corners = cv2.boxPoints(((x, y), sides, rng.uniform(0, 180))).astype(np.int32)
            cv2.drawContours(image, [corners], 0, tone, girth)
    light = rng.uniform(0.02, 0.2) * rough_noise(rng, size_px, size_px, log_uniform(rng, 30, 200))
    return np.asarray(
        cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 2)) * np.exp(light)[..., None]
    )


def pot(rng: Generator, image: Floats, x: float, y: float, radius_px: float) -> None:
    """A round or square pot from above, filled with soil, grit or sponge."""
    size_px = len(image)
    shape = np.zeros(image.shape[:2], np.float32)
    is_round, angle = rng.random() < 0.6, rng.uniform(0, 90)
    filling = paint.soil_colour(rng) * rng.uniform(0.3, 1) if rng.random() < 0.6 else _plastic(rng)
    grain = rng.uniform(0.02, 0.4) * noise(rng, size_px, size_px, rng.uniform(1.2, 5))
    rim = np.full_like(image, _plastic(rng))
    for reach, top in ((radius_px * rng.uniform(1.05, 1.4), rim), (radius_px, filling)):
        shape[:] = 0
        if is_round:
            cv2.circle(shape, (int(x), int(y)), int(reach), 1.0, -1)
        else:
            corners = cv2.boxPoints(((x, y), (2 * reach, 2 * reach), angle))
            cv2.fillConvexPoly(shape, corners.astype(np.int32), 1.0)
        textured = top if top is rim else top * np.exp(grain)[..., None]
        paint.blend(image, textured, np.asarray(cv2.blur(shape, (2, 2))))


def outdoors(rng: Generator, size_px: int, materials: Materials) -> Floats:
    """Sky or grass, behind foliage too far off for its leaves to be told apart."""
    if rng.random() < 0.5:
        image = ground(rng, size_px, materials, "turf" if rng.random() < 0.7 else "soil")
    else:
        sky = paint.colour(rng.uniform(200, 225), rng.uniform(0, 0.55), rng.uniform(0.7, 1))
        clouds = (rough_noise(rng, size_px, size_px, 150) * rng.uniform(0, 0.6)).clip(0, 1)
        image = sky + (250 - sky) * clouds[..., None]
    for _ in range(rng.integers(0, 3)):
        grain_px = log_uniform(rng, 2.5, 9)
        clumps, gaps = (rough_noise(rng, size_px, size_px, grain_px) for _ in range(2))
        masses = rough_noise(rng, size_px, size_px, log_uniform(rng, 40, 160))
        light = np.exp(rng.uniform(0.15, 0.6) * clumps + 0.2 * masses)
        opacity = (2 * (masses + 0.7 * gaps + rng.uniform(-0.5, 1.5))).clip(0, 1)
        paint.blend(image, light[..., None] * paint.foliage_colour(rng), opacity)
    return np.asarray(cv2.GaussianBlur(image, (0, 0), log_uniform(rng, 0.4, 3)))
