"""Generated fields for the manual's pictures. Each function writes one job's inputs to a folder."""

import shutil
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

from orthoseg.datasets.generated import paint, relief
from orthoseg.datasets.generated.canvas import Canvas, Sun
from orthoseg.datasets.generated.layout import Layout
from orthoseg.datasets.generated.paint import Floats, noise, rough_noise
from orthoseg.datasets.generated.sprites import LeafHabit, Sprite, leafy_plant

SIDE = 1200
SUN = Sun(shadow=(0.09, 0.11), darkness=0.5, relief=0.12)
SOIL, DRY_SOIL, GRASS = (32, 0.3, 0.56), (34, 0.26, 0.68), (66, 0.36, 0.56)
HEAD = LeafHabit(leaves=19, breadth=0.3, stalk=0.1, bend=0.1, ruffle=0.06, inner=0.35)
ROSETTE = LeafHabit(leaves=8, breadth=0.34, stalk=0.1, bend=0.1, ruffle=0.1, inner=0.6)
CROWN = relief.CrownHabit(1.2, 2.2, 0.07, 0.06, 0.25, 0.6, 0.0, 0.1, 0.06)
Colour = tuple[float, float, float]


def ground(rng: Generator, tone: Colour, grain: float = 0.06) -> Floats:
    light = 0.05 * rough_noise(rng, SIDE, SIDE, 200) + grain * noise(rng, SIDE, SIDE, 1.8)
    light += 0.03 * noise(rng, SIDE, SIDE, 7)
    return (np.exp(light)[..., None] * paint.colour(*tone)).astype(np.float32)


def planted(rng: Generator, along_px: float, across_px: float, turn_deg: float) -> NDArray:
    """(N, 2) sites in turned rows, with a headland all round."""
    along, across = np.meshgrid(*(np.arange(-SIDE, SIDE, step) for step in (along_px, across_px)))
    turned = (along + 1j * across).ravel() * np.exp(1j * np.radians(turn_deg))
    inside = np.maximum(abs(along), abs(across)).ravel() < 0.41 * SIDE
    return np.c_[turned.real, turned.imag][inside] + rng.normal(SIDE / 2, 1.2, (inside.sum(), 2))


def nearness(places: NDArray, centre: tuple[int, int], radius_px: int) -> NDArray:
    return np.exp(-((np.linalg.norm(places - centre, axis=1) / radius_px) ** 3))


def grow(
    canvas: Canvas, places: NDArray, widths_px: NDArray, habit: LeafHabit, tone: Colour
) -> None:
    """A place's plant looks the same on every call."""
    rng, colour = default_rng(1), paint.colour(*tone)
    drawn = [leafy_plant(rng, habit, 120).resized(60) for _ in range(12)]
    sprites = [Sprite(paint.recolour(s.rgb, s.mean_colour, colour), s.opacity) for s in drawn]
    for (x, y), width_px in zip(places, widths_px, strict=True):
        own = default_rng(int(1000 * abs(x + y)))
        tint = np.exp(own.normal(0, 0.05, 3)).astype(np.float32)
        canvas.paste(sprites[own.integers(12)], x, y, width_px / 60, own.uniform(0, 360), tint)


def trees(rng: Generator, image: Floats, places: NDArray, width_px: float) -> Floats:
    """Paints them into `image`, and gives the heights in pixels."""
    heights, leafy = np.zeros((SIDE, SIDE), np.float32), ground(rng, (105, 0.5, 0.36), 0.2)
    layout = Layout(places, spread=0.12)
    relief.raise_crowns(rng, Canvas(image, SUN), heights, layout, CROWN, width_px, leafy)
    relief.light(default_rng(3), image, heights, width_px)
    return heights


def write(path: Path, bands: NDArray, pixel_m: float, east_m: float = 0, names: str = "") -> None:
    to_map = Affine(pixel_m, 0, 676_400 + east_m, 0, -pixel_m, 5_822_600)
    stack = np.atleast_3d(bands).transpose(2, 0, 1)
    with rasterio.open(path, "w", "GTiff", SIDE, SIDE, len(stack), 32631, to_map, stack.dtype) as f:
        f.write(stack)
        f.descriptions = names.split() or f.descriptions


def photo(image: Floats) -> NDArray[np.uint8]:
    return cv2.GaussianBlur(image, (0, 0), 0.5).clip(0, 255).astype(np.uint8)


def orchard(rng: Generator, folder: Path) -> None:
    image, sites = ground(rng, GRASS, 0.1), planted(rng, 50, 65, 8)
    heights = trees(rng, image, sites[rng.random(len(sites)) > 0.07], 38)
    write(folder / "orchard.tif", photo(image), 0.1)
    write(folder / "dsm.tif", 120 + 0.1 * heights, 0.1)


def weedy_field(rng: Generator, folder: Path) -> None:
    canvas, sites = Canvas(ground(rng, SOIL), SUN), planted(rng, 48, 95, -6)
    spots = rng.uniform(0, SIDE, (900, 2))
    chance = 0.01 + nearness(spots, (850, 380), 230) + nearness(spots, (300, 900), 150)
    weeds = spots[rng.random(len(spots)) < chance]
    grow(canvas, weeds, rng.uniform(13, 20, len(weeds)), ROSETTE, (110, 0.5, 0.42))
    crop = sites[rng.random(len(sites)) > 0.04]
    grow(canvas, crop, rng.normal(46, 4, len(crop)), HEAD, (92, 0.5, 0.5))
    write(folder / "field.tif", photo(canvas.image), 0.007)


def trial(rng: Generator, folder: Path) -> None:
    for name in ("trial.tif", "plots.geojson", "harvest.csv"):
        shutil.copy(Path(__file__).parents[2] / "sample_data" / name, folder)


def forestry(rng: Generator, folder: Path) -> None:
    image, sites = ground(rng, DRY_SOIL), planted(rng, 50, 60, 12)
    alive = rng.random(len(sites)) > 0.08 + 0.5 * nearness(sites, (420, 760), 200)
    trees(rng, image, sites[alive], 24)
    write(folder / "planting.tif", photo(image), 0.05)


def repeat_flights(rng: Generator, folder: Path) -> None:
    soil, sites = ground(rng, SOIL), planted(rng, 58, 75, 5)
    alive, vigour = rng.random(len(sites)) > 0.06, rng.normal(1, 0.1, len(sites))
    (folder / "flights").mkdir()
    for day, width_px, east_m in (("05-02", 30, 0), ("05-16", 40, 0.4), ("05-30", 50, -0.3)):
        canvas = Canvas(soil.copy(), SUN)
        grow(canvas, sites[alive], width_px * vigour[alive], HEAD, (92, 0.5, 0.5))
        write(folder / f"flights/north_2024-{day}.tif", photo(canvas.image), 0.01, east_m)
        alive &= rng.random(len(sites)) > 0.01 + 0.4 * nearness(sites, (800, 400), 170)


def multispectral(rng: Generator, folder: Path) -> None:
    soil, sites = ground(rng, SOIL), planted(rng, 52, 66, -9)
    canvas, weak = Canvas(soil.copy(), SUN), rng.random(len(sites)) < 0.04
    widths_px = rng.normal(46, 3, len(sites)) - 10 * nearness(sites, (400, 450), 260)
    grow(canvas, sites[~weak], widths_px[~weak], HEAD, (100, 0.55, 0.46))
    grow(canvas, sites[weak], 0.85 * widths_px[weak], HEAD, (66, 0.55, 0.6))
    red, green, _ = np.moveaxis(rgb := (photo(canvas.image) / np.float32(255)) ** 2.2, 2, 0)
    nir = 1.2 * red + 4 * (green - 0.85 * red).clip(0)
    write(folder / "crop.tif", np.dstack([rgb, nir]), 0.01, names="Red Green Blue NIR")


def wild_herb(rng: Generator, folder: Path) -> None:
    canvas, spots = Canvas(ground(rng, GRASS, 0.13), SUN), rng.uniform(20, SIDE - 20, (650, 2))
    chance = 0.12 + nearness(spots, (380, 400), 270) + nearness(spots, (900, 850), 200)
    herbs = spots[rng.random(len(spots)) < chance]
    herbs = herbs[~np.tril(np.linalg.norm(herbs[:, None] - herbs, axis=2) < 40, -1).any(1)]
    widths_px = 40 * np.exp(rng.normal(0, 0.2, len(herbs)))
    grow(canvas, herbs, widths_px, ROSETTE, (112, 0.5, 0.45))
    write(folder / "meadow.tif", photo(canvas.image), 0.005)
    area_cm2 = 0.11 * rng.choice(widths_px, 40) ** 2
    weights = {"area_cm2": area_cm2, "dry_weight_g": 0.02 * area_cm2 * rng.normal(1, 0.12, 40)}
    pd.DataFrame(weights).round(1).to_csv(folder / "harvest.csv", index=False)


SCENES: dict[str, Callable[[Generator, Path], None]] = {
    make.__name__.replace("_", "-"): make
    for make in (orchard, weedy_field, trial, forestry, repeat_flights, multispectral, wild_herb)
}
