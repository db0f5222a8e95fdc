"""Green on green: real rosettes in a generated meadow, like Lamiophlomis on the plateau."""

from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from geopandas import GeoSeries

from benchmarks.scoring import DATA
from orthoseg.datasets.coco import read_coco
from orthoseg.datasets.generated import paint
from orthoseg.datasets.generated.canvas import Canvas, Sun
from orthoseg.datasets.generated.sprites import LeafHabit, Sprite, cut_outs, leafy_plant

_PIXEL_M = 0.0027
_GRASS = np.array([92, 122, 62], np.float32)


def _sward(rng: np.random.Generator, size_px: int) -> paint.Floats:
    """Turf, blades of grass and tufts, none of them labelled."""
    turf = np.exp(0.12 * paint.rough_noise(rng, size_px, size_px, 90))[..., None] * _GRASS
    bare = (paint.rough_noise(rng, size_px, size_px, 160) - 0.9).clip(0, 0.8)
    paint.blend(turf, np.array([120, 105, 80], np.float32), bare)
    for x, y in rng.integers(size_px, size=(size_px**2 // 12, 2)).tolist():
        tip = (x + int(rng.normal(0, 6)), y + int(rng.normal(0, 6)))
        tone = turf[y, x] * 0.4 + 0.6 * _GRASS * np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.06, 3))
        cv2.line(turf, (x, y), tip, tone.tolist())
    tufts = Canvas(turf, Sun(darkness=0.25))
    sprites = [leafy_plant(rng, LeafHabit(16, 0.03, 0, 0.4, 0.02, 0.5), 48) for _ in range(12)]
    for x, y in rng.uniform(0, size_px, (size_px**2 // 9000, 2)).tolist():
        sprite = sprites[rng.integers(len(sprites))]
        tint = _GRASS / sprite.mean_colour * rng.uniform(0.8, 1.25)
        tufts.paste(sprite, x, y, rng.uniform(0.5, 1.2), rng.uniform(0, 360), tint)
    return tufts.image


def write_meadow(path: Path, seed: int, size_px: int, count: int, *, unseen: bool) -> GeoSeries:
    """Write a mosaic of rosettes 15-130 px wide, and give their boxes.

    `unseen` takes the other half of the rosettes.
    """
    rng = np.random.default_rng(seed)
    images = read_coco(DATA / "trainable" / "cauliflower" / "val.json").images[unseen::2]
    rosettes, canvas = cut_outs(images, rng), Canvas(_sward(rng, size_px), Sun(darkness=0.3))
    placed = np.zeros((0, 3))
    while len(placed) < count:
        width = paint.log_uniform(rng, 15, 130)
        x, y = rng.uniform(width / 2, size_px - width / 2, 2).tolist()
        if (np.hypot(*(placed[:, :2] - (x, y)).T) < 0.4 * (placed[:, 2] + width)).any():
            continue
        placed = np.r_[placed, [(x, y, width)]]
        sprite = rosettes[rng.integers(len(rosettes))].resized(width)
        tone = _GRASS * np.exp(rng.normal(0.05, 0.1) + rng.normal((-0.08, 0, 0.1), 0.04))
        green = Sprite(paint.recolour(sprite.rgb, sprite.mean_colour, tone), sprite.opacity)
        canvas.paste(green, x, y, 1, rng.uniform(0, 360), np.ones(3, np.float32))
    field = canvas.result()
    transform = rasterio.Affine(_PIXEL_M, 0, 500_000 + 100 * seed, 0, -_PIXEL_M, 3_700_000)
    profile = {"count": 3, "dtype": "uint8", "crs": 32647, "transform": transform}
    with rasterio.open(path, "w", width=size_px, height=size_px, **profile) as raster:
        raster.write(cv2.GaussianBlur(field.pixels(), (0, 0), 0.7).transpose(2, 0, 1))
    boxes = GeoSeries([shapely.box(*label.box) for label in field.labels], crs=32647)
    return boxes.affine_transform(transform.to_shapely())
