"""What lies behind leaves in a photo: ground, a bench with pots, or sky and distant trees."""

import cv2
import numpy as np
from numpy.random import Generator

from orthoseg.datasets.generated import paint, relief
from orthoseg.datasets.generated.ground import Cover, ground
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
    light += rng.uniform(0, 0.8) * (rng.random() < 0.3)  # burnt out, with glare around the leaves
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 2))
    return np.asarray(blurred * np.exp(light)[..., None])


def pot(rng: Generator, image: Floats, x: float, y: float, radius_px: float) -> None:
    """A round or square pot from above, filled with soil, grit or sponge."""
    size_px = len(image)
    shape = np.zeros(image.shape[:2], np.float32)
    is_round, angle = rng.random() < 0.6, rng.uniform(0, 90)
    filling = paint.soil_colour(rng) * rng.uniform(0.3, 1) if rng.random() < 0.6 else _plastic(rng)
    grain = rng.uniform(0.02, 0.4) * noise(rng, size_px, size_px, rng.uniform(1.2, 5))
    grain += rng.uniform(0, 0.45) * noise(rng, size_px, size_px, max(3.0, radius_px))
    rim = np.full_like(image, _plastic(rng))
    for reach, top in ((radius_px * rng.uniform(1.05, 1.4), rim), (radius_px, filling)):
        shape[:] = 0
        if is_round:
            cv2.circle(shape, (int(x), int(y)), int(reach), 1.0, -1)
        else:
            corners = cv2.boxPoints(((x, y), (2 * reach, 2 * reach), angle))
            cv2.fillConvexPoly(shape, corners.astype(np.int32), 1.0)
        textured = top if top is rim else top * np.exp(grain)[..., None]
        paint.blend(
            image, textured, np.asarray(cv2.blur(shape, (int(log_uniform(rng, 2, 8)),) * 2))
        )


def stony_ground(rng: Generator, size_px: int, materials: Materials, turf_chance: float) -> Floats:
    """Often with rocks and other smooth things of a leaf's size."""
    bare: Cover = "residue" if rng.random() < 0.2 else "soil"
    image = ground(rng, size_px, materials, "turf" if rng.random() < turf_chance else bare)
    if rng.random() < 0.4:
        heights = np.zeros((size_px, size_px), np.float32)
        add = relief.raise_boulders if rng.random() < 0.75 else relief.raise_buildings
        add(rng, image, heights)
        relief.light(rng, image, heights, 30)
    return image


def _woodland(rng: Generator, image: Floats) -> None:
    """Trunks and posts, in front of patches of deep shade."""
    size_px = len(image)
    depths = rough_noise(rng, size_px, size_px, log_uniform(rng, 40, 200)) + rng.uniform(-1, 1)
    image *= 1 - rng.uniform(0.6, 0.95) * (depths * rng.uniform(1, 5)).clip(0, 1)[..., None]
    lean, widest = rng.normal(0, 0.1) + np.pi / 2 * (rng.random() < 0.2), log_uniform(rng, 4, 35)
    streaks = np.exp(rng.uniform(0.03, 0.25) * rough_noise(rng, size_px, size_px, 6))[..., None]
    for _ in range(rng.integers(1, 3 + int(60 / widest))):
        trunk, angle = np.zeros((size_px, size_px), np.float32), lean + rng.normal(0, 0.08)
        half = np.array([np.sin(angle), np.cos(angle)]) * size_px * rng.uniform(0.15, 1)
        middle, girth = rng.uniform(0, size_px, 2), int(widest * rng.uniform(0.3, 1)) + 1
        cv2.polylines(trunk, [np.array([middle - half, middle + half], np.int32)], False, 1, girth)
        roundness = 0.4 + 0.6 * cv2.blur(trunk, (girth, girth))[..., None]
        bark = paint.colour(
            rng.uniform(15, 60), rng.uniform(0.05, 0.45), log_uniform(rng, 0.1, 0.8)
        )
        paint.blend(image, streaks * roundness * bark, trunk)


def outdoors(rng: Generator, size_px: int, materials: Materials) -> Floats:
    """Sky or grass, behind foliage too far off for its leaves to be told apart."""
    if rng.random() < 0.65:
        image = stony_ground(rng, size_px, materials, turf_chance=0.6)
    else:
        sky = paint.colour(rng.uniform(200, 225), rng.uniform(0, 0.55), rng.uniform(0.7, 1))
        clouds = (rough_noise(rng, size_px, size_px, 150) * rng.uniform(0, 0.6)).clip(0, 1)
        image = sky + (250 - sky) * clouds[..., None]
    if rng.random() < 0.45:
        _woodland(rng, image)
    for _ in range(rng.integers(0, 3)):
        grain_px = log_uniform(rng, 2.5, 9)
        clumps, gaps = (rough_noise(rng, size_px, size_px, grain_px) for _ in range(2))
        masses = rough_noise(rng, size_px, size_px, log_uniform(rng, 40, 160))
        light = np.exp(rng.uniform(0.15, 0.6) * clumps + 0.2 * masses)
        opacity = (2 * (masses + 0.7 * gaps + rng.uniform(-1.2, 1.2))).clip(0, 1)
        paint.blend(image, light[..., None] * paint.foliage_colour(rng), opacity)
    return np.asarray(cv2.GaussianBlur(image, (0, 0), log_uniform(rng, 0.3, 2.5)))
