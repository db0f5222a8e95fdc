"""Networks, recipes and data small enough to train in a test."""

from dataclasses import replace

import numpy as np

from orthoseg.datasets.coco import write_coco
from orthoseg.datasets.generated.canvas import Canvas, Sun
from orthoseg.datasets.generated.field import generate_field
from orthoseg.datasets.generated.sprites import LeafHabit, leafy_plant
from orthoseg.datasets.records import LabelSet

MASK_RCNN = """
[network]
architecture = "mask_rcnn"
backbone = "resnet18.a1_in1k"
channels = 16
regions_per_image = 8
"""


def planted(rows, cols, spacing_px, width_px, leaves=16):
    rng = np.random.default_rng(0)
    soil = rng.normal(1, 0.05, (rows * spacing_px, cols * spacing_px, 1)) * (150, 115, 90)
    canvas = Canvas(soil.astype(np.float32), Sun())
    sprite = leafy_plant(rng, LeafHabit(leaves, 0.3, 0.1, 0.1, 0.05, 0.6)).resized(width_px)
    for row, col in np.ndindex(rows, cols):
        x, y = (np.array([col, row]) + 0.5) * spacing_px + rng.uniform(-1, 1, 2)
        canvas.paste(sprite, x, y, 1, rng.uniform(0, 360), np.ones(3, np.float32))
    return canvas.result()


def fields(count, size_px=96, seed=0):
    rng = np.random.default_rng(seed)
    drawn = (generate_field(rng, size_px, plant_size_px=(20, 40)) for _ in range(10 * count))
    planted = [field for field in drawn if field.labels][:count]
    return [replace(f, name=f"{n}.png", group=f"g{n % 2}") for n, f in enumerate(planted)]


def write_recipe(folder, top="pretrained = false", training="steps = 4", data="", network=""):
    """Outlines with one group held out, boxes, and generated fields."""
    images = fields(4)
    boxed = [replace(i, labels=tuple(replace(x, mask=None) for x in i.labels)) for i in images]
    if not (folder / "outlines").exists():
        write_coco(LabelSet(("plant",), tuple(images)), folder / "outlines" / "labels.json")
        write_coco(LabelSet(("plant",), tuple(boxed[::2])), folder / "boxes" / "labels.json")
    path = folder / "recipe.toml"
    path.write_text(
        f"""{top}
{network}
[training]
batch_size = 3
crop_px = 64
validations = 1
{training}
[generated]
weight = 1
plant_size_px = [16, 32]
[[data]]
labels = "outlines/labels.json"
hold_out = ["g1"]
cut_outs = true
ground = true
credit = "Drawn for this test"
{data}
[[data]]
labels = "boxes/labels.json"
""",
        encoding="utf-8",
    )
    return path
