"""Generate the sample: a variety trial seen from a drone, and what a field crew would bring back.

Run `python sample_data/make_sample.py`. Nothing in it is real, so its true answers are known.
"""

import json
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from numpy.random import Generator
from numpy.typing import NDArray

from orthoseg.datasets.generated import paint
from orthoseg.datasets.generated.canvas import Canvas, Sun
from orthoseg.datasets.generated.paint import Floats, noise, rough_noise
from orthoseg.datasets.generated.sprites import LeafHabit, Sprite, leafy_plant

WIDTH, HEIGHT = 2400, 1650
CRS = "EPSG:32631"
TO_MAP = Affine(0.01, 0, 676_400, 0, -0.01, 5_822_600)
# The field's own axes, in centimetres (and so in pixels): along the rows, and across them.
TO_PIXELS = Affine.translation(WIDTH / 2, HEIGHT / 2) @ Affine.rotation(-12)
SPACING, ROW_SPACING, ALLEY = 48, 66, 60
PLANTS_PER_ROW, ROWS_PER_PLOT, RANGES, BLOCKS = 9, 4, 4, 4
PLOT_LENGTH, PLOT_WIDTH = PLANTS_PER_ROW * SPACING, ROWS_PER_PLOT * ROW_SPACING
# Each variety's size against the average, and its hue, saturation and value.
VARIETIES = {
    "Alba": (0.92, (84, 0.5, 0.58)),
    "Brisa": (1.08, (95, 0.48, 0.48)),
    "Cobalt": (1.0, (112, 0.32, 0.48)),
    "Dorada": (0.98, (78, 0.56, 0.55)),
}


def nearness(x: NDArray, y: NDArray, centre: tuple[int, int], radius: int) -> NDArray:
    return np.exp(-((np.hypot(x - centre[0], y - centre[1]) / radius) ** 3))


def fertile(x: NDArray, y: NDArray) -> NDArray:
    """The vigour hotspot, from 0 to 1."""
    return nearness(x, y, (1620, 640), 400)


def waterlogged(x: NDArray, y: NDArray) -> NDArray:
    return nearness(x, y, (640, 1130), 290)


def imaged_ground(rng: Generator) -> shapely.Polygon:
    """The ragged edge that photogrammetry leaves, in pixels."""
    angle = np.linspace(0, 2 * np.pi, 44, endpoint=False)
    reach = (np.abs(np.cos(angle)) ** 5 + np.abs(np.sin(angle)) ** 5) ** -0.2
    reach *= rng.uniform(0.95, 1.0, len(angle))
    xy = (1 + reach[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])) / 2
    return shapely.Polygon(xy * [WIDTH, HEIGHT])


def in_pixels(shape: shapely.Geometry) -> shapely.Geometry:
    return shapely.affinity.affine_transform(shape, TO_PIXELS.to_shapely())


def lay_out(rng: Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The plots, in randomised blocks, and every sown place: theirs and the guard rows'."""
    plots, places = [], []
    for block in range(-2, BLOCKS + 2):
        order = rng.permutation(list(VARIETIES))
        for column in range(-1, RANGES + 1):
            is_plot = 0 <= block < BLOCKS and 0 <= column < RANGES
            variety = str(order[column]) if is_plot else "Brisa"
            left = (column - RANGES / 2) * (PLOT_LENGTH + ALLEY) + ALLEY / 2
            top = (block - BLOCKS / 2) * PLOT_WIDTH
            for along, across in np.ndindex(PLANTS_PER_ROW, ROWS_PER_PLOT):
                place = left + (along + 0.5) * SPACING, top + (across + 0.5) * ROW_SPACING
                places.append((*TO_PIXELS @ (place + rng.normal(0, (2.5, 1.8))), variety))
            if is_plot:
                shape = in_pixels(shapely.box(left, top, left + PLOT_LENGTH, top + PLOT_WIDTH))
                sown = PLANTS_PER_ROW * ROWS_PER_PLOT
                plots.append((f"{block + 1}{column + 1:02}", variety, block + 1, sown, shape))
    return (
        pd.DataFrame(plots, columns=["plot", "variety", "block", "sown", "geometry"]),
        pd.DataFrame(places, columns=["x", "y", "variety"]),
    )


def soil(rng: Generator) -> Floats:
    """Loam with clods, ridges along the rows, wheel tracks in the alleys and damp patches."""
    y, x = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    along, across = ~TO_PIXELS @ (x, y)
    clods = noise(rng, HEIGHT, WIDTH, 5)
    light = 0.05 * rough_noise(rng, HEIGHT, WIDTH, 260) + 0.025 * rough_noise(
        rng, HEIGHT, WIDTH, 40
    )
    clods = clods.clip(0) ** 2 * (0.6 + 0.3 * noise(rng, HEIGHT, WIDTH, 90))
    light += 0.055 * (clods - np.roll(clods, (2, 2), (0, 1))).clip(-5, 3)
    light += 0.05 * noise(rng, HEIGHT, WIDTH, 1.7) + 0.025 * noise(rng, HEIGHT, WIDTH, 9)
    wander = 3 * noise(rng, HEIGHT, WIDTH, 120)
    from_alley = np.abs(
        (along + (PLOT_LENGTH + ALLEY) / 2) % (PLOT_LENGTH + ALLEY) - (PLOT_LENGTH + ALLEY) / 2
    )
    trodden = np.exp(-(((from_alley + wander) / 22) ** 4))
    light += 0.045 * np.sin((across + wander) * 2 * np.pi / ROW_SPACING + 1) * (1 - trodden)
    light += trodden * (0.09 + 0.025 * np.sin(across / 2.2 + from_alley / 4))
    light -= 0.3 * waterlogged(x + 25 * wander, y) + 0.08 * fertile(x, y)
    return (np.exp(light)[..., None] * paint.colour(32, 0.3, 0.58)).astype(np.float32)


def species(rng: Generator, habit: LeafHabit, tone: tuple[float, float, float]) -> list[Sprite]:
    drawn = [leafy_plant(rng, habit, 120).resized(60) for _ in range(14)]
    colour = paint.colour(*tone)
    return [Sprite(paint.recolour(s.rgb, s.mean_colour, colour), s.opacity) for s in drawn]


def grow(rng: Generator, canvas: Canvas, places: pd.DataFrame) -> pd.DataFrame:
    """Paste the plants that came up, and give their true sizes and weights."""
    rich, wet = fertile(places["x"], places["y"]), waterlogged(places["x"], places["y"])
    plants = places[rng.random(len(places)) < 0.74 + 0.45 * rich - 0.55 * wet]
    habit = LeafHabit(leaves=19, breadth=0.3, stalk=0.1, bend=0.1, ruffle=0.06, inner=0.35)
    sprites = {name: species(rng, habit, tone) for name, (_, tone) in VARIETIES.items()}
    sizes = []
    for at, (x, y, variety) in zip(plants.index, plants.itertuples(index=False), strict=True):
        size_px = (45 + 14 * rich[at] - 10 * wet[at]) * VARIETIES[variety][0]
        scale = float(np.clip(size_px * np.exp(rng.normal(0, 0.11)), 30, 66)) / 60
        sprite = sprites[variety][rng.integers(len(sprites[variety]))]
        tint = np.exp(rng.normal(0, 0.05) + np.array([0.3, 0.08, 0]) * (wet[at] - rich[at] / 2))
        canvas.paste(sprite, x, y, scale, rng.uniform(0, 360), tint.astype(np.float32))
        sizes.append(scale * tape_measure(sprite))
    length_cm, width_cm = np.transpose(sizes)
    weight_g = 0.0021 * (length_cm * width_cm) ** 1.22 * np.exp(rng.normal(0, 0.12, len(plants)))
    return plants.assign(length_cm=length_cm, width_cm=width_cm, dry_weight_g=weight_g)


def tape_measure(sprite: Sprite) -> NDArray[np.float64]:
    """The longest diameter and the extent at right angles to it, in pixels."""
    hull = cv2.convexHull(np.argwhere(sprite.opacity > 0.45).astype(np.int32))[:, 0] @ [1, 1j]
    chords = (hull[:, None] - hull).ravel()
    turned = hull / np.exp(1j * np.angle(chords[np.abs(chords).argmax()]))
    return np.array([np.ptp(turned.real), np.ptp(turned.imag)]) + 1


def scatter_weeds(rng: Generator, canvas: Canvas) -> None:
    """A few small ones, between the rows."""
    habit = LeafHabit(leaves=7, breadth=0.2, stalk=0.2, bend=0.2, ruffle=0.1, inner=0.6)
    weeds = species(rng, habit, (105, 0.5, 0.42))
    for _ in range(45):
        across = rng.integers(-12, 13) * ROW_SPACING + rng.normal(0, 2)
        x, y = TO_PIXELS @ (rng.uniform(-WIDTH / 2, WIDTH / 2), across)
        weed, scale = weeds[rng.integers(len(weeds))], rng.uniform(0.26, 0.4)
        canvas.paste(weed, x, y, scale, rng.uniform(0, 360), np.ones(3, np.float32))


def throw_quadrats(rng: Generator, ground: shapely.Polygon, plants: pd.DataFrame) -> pd.DataFrame:
    """Frames of three rows by four sown places, at random, that do not overlap."""
    frames: list[shapely.Geometry] = []
    while len(frames) < 16:
        column, along = rng.integers(RANGES), rng.integers(PLANTS_PER_ROW - 3)
        left = (column - RANGES / 2) * (PLOT_LENGTH + ALLEY) + ALLEY / 2 + along * SPACING
        top = rng.integers(-13, 11) * ROW_SPACING
        frame = in_pixels(shapely.box(left, top, left + 4 * SPACING, top + 3 * ROW_SPACING))
        if ground.contains(frame) and not shapely.dwithin(frames, frame, 10).any():
            frames.append(frame)
    counts = [shapely.contains_xy(frame, plants["x"], plants["y"]).sum() for frame in frames]
    names = [f"Q{number}" for number in range(1, len(frames) + 1)]
    return pd.DataFrame({"quadrat": names, "count": counts, "geometry": frames})


def harvest(rng: Generator, plants: pd.DataFrame) -> pd.DataFrame:
    """Random plants, taped and weighed after the flight. One weight is misread."""
    cut = plants.sample(60, random_state=rng)[["length_cm", "width_cm", "dry_weight_g"]]
    cut[["length_cm", "width_cm"]] += rng.normal(0, 0.4, (len(cut), 2))
    cut.iloc[22, 2] *= 0.4
    return cut.round(1).set_axis(pd.Index([f"H{n + 1}" for n in range(len(cut))], name="plant"))


def write_mosaic(path: Path, image: Floats, ground: shapely.Polygon) -> None:
    valid = np.zeros((HEIGHT, WIDTH), np.uint8)
    cv2.fillPoly(valid, [shapely.get_coordinates(ground).astype(np.int32)], 255)
    rgb = cv2.GaussianBlur(image, (0, 0), 0.5).clip(0, 255).astype(np.uint8)
    # Plain well outside the edge, which compresses to nothing and does not bleed into the ground.
    rgb[cv2.dilate(valid, np.ones((17, 17), np.uint8)) == 0] = 255
    layout = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 85}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(path, "w", "GTiff", WIDTH, HEIGHT, 3, CRS, TO_MAP, "uint8", **layout) as file,
    ):
        file.write(rgb.transpose(2, 0, 1))
        file.write_mask(valid)


def write_layer(path: Path, features: pd.DataFrame) -> None:
    layer = GeoDataFrame(features, crs=CRS)
    layer = layer.set_geometry(layer.affine_transform(TO_MAP.to_shapely()))
    layer.to_crs(4326).to_file(path, COORDINATE_PRECISION=8)


def make_sample(folder: Path) -> None:
    rng = np.random.default_rng(7)
    ground = imaged_ground(rng)
    plots, places = lay_out(rng)
    canvas = Canvas(soil(rng), Sun(shadow=(0.09, 0.11), darkness=0.5, relief=0.12))
    scatter_weeds(rng, canvas)
    plants = grow(rng, canvas, places)
    outside_px = shapely.distance(ground, shapely.points(plants[["x", "y"]]))
    reaching_in = int(((outside_px > 0) & (outside_px < plants["width_cm"] / 2)).sum())
    plants = plants[outside_px == 0]
    write_mosaic(folder / "trial.tif", canvas.image, ground)
    write_layer(folder / "plots.geojson", plots)
    write_layer(folder / "quadrats.geojson", throw_quadrats(rng, ground, plants))
    harvest(rng, plants).to_csv(folder / "harvest.csv", lineterminator="\n")
    truth = {
        "count": len(plants),
        "reaching_in": reaching_in,
        "dry_weight_kg": round(plants["dry_weight_g"].sum() / 1000, 2),
    }
    (folder / "truth.json").write_text(json.dumps(truth, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    make_sample(Path(__file__).parent)
