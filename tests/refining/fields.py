"""A field of discs, and a model with faults that a person's corrections can mend.

It scores the crop's dark discs under its threshold, and counts the weeds, which are bluish.
"""

import shutil

import numpy as np
import pandas as pd
import rasterio
import shapely
from scipy import ndimage

import orthoseg
from orthoseg import Instance
from orthoseg.segment.candidates import Sketches, describe, sketches_of
from orthoseg.segment.model import Model
from orthoseg.survey.edits import editing
from orthoseg.survey.record import Survey
from tests.id_fields import CENTIMETRE, UTM

SIDE_PX, STEP_PX, THRESHOLD = 800, 40, 0.4
PAIR_PX = 9.5
"""The two plants of a pair, which the model sees as one, lie so far from its middle."""
COLOURS = {
    "crop": (60, 170, 50),
    "pair": (60, 170, 50),
    "yellow": (120, 170, 30),
    "dark": (35, 100, 30),
    "weed": (50, 150, 130),
    "hidden": (150, 110, 110),
}
CHECKED = shapely.box(*CENTIMETRE @ (0, 240), *CENTIMETRE @ (SIDE_PX, 0))


class Discs:
    classes = ("plant",)

    def segment(self, images):
        return self.segment_with_spares(images)[0]

    def segment_with_spares(self, images):
        found, spares = [], []
        for rgb in images:
            numbers, _ = ndimage.label(rgb[..., 1] > rgb[..., 0])
            discs = []
            for number, box in enumerate(ndimage.find_objects(numbers), 1):
                mask = numbers[box] == number
                score = 0.3 if rgb[box][mask][:, 1].mean() < 125 else 0.6
                discs.append(Instance(mask, box[0].start, box[1].start, score))
            weak = [disc for disc in discs if disc.score < THRESHOLD]
            found.append([disc for disc in discs if disc.score >= THRESHOLD])
            spares.append(sketches_of(describe(rgb, numbers >= 0, weak, Sketches())))
        return found, spares


def survey_discs(folder, monkeypatch, shares, **options):
    """Gives the survey's folder, and each disc's `kind`, `x`, `y` and `area_m2`."""
    rng, places = np.random.default_rng(0), np.arange(STEP_PX // 2, SIDE_PX, STEP_PX)
    col, row = (each.ravel() for each in np.meshgrid(places, places))
    kinds = rng.choice(list(shares), len(col), p=list(shares.values()))
    rgb, areas = np.full((SIDE_PX, SIDE_PX, 3), (150, 110, 90), np.uint8), []
    y, x = np.mgrid[-19:19, -19:19] + 0.5
    for left, top, kind in zip(col - 19, row - 19, kinds, strict=True):
        disc = np.hypot(x, y) < rng.uniform(9, 13)
        if kind == "pair":
            disc = np.hypot(np.abs(x + y) / 2**0.5 - PAIR_PX, (x - y) / 2**0.5) < 11
        rgb[top : top + 38, left : left + 38][disc] = COLOURS[kind] + rng.integers(-6, 7, 3)
        areas.append(disc.sum() * 1e-4)
    size = {"width": SIDE_PX, "height": SIDE_PX, "count": 3, "dtype": "uint8"}
    with rasterio.open(folder / "discs.tif", "w", crs=UTM, transform=CENTIMETRE, **size) as file:
        file.write(rgb.transpose(2, 0, 1))
    model = Model(Discs(), "discs", "1", score_threshold=THRESHOLD)
    monkeypatch.setattr("orthoseg.detect.models.load_model", lambda *_: model)
    orthoseg.run(folder / "discs.tif", folder / "survey", tile_size=512, **options)
    east, north = CENTIMETRE @ (col, row)
    return folder / "survey", pd.DataFrame({"kind": kinds, "x": east, "y": north, "area_m2": areas})


def copy_of(home, folder):
    return shutil.copytree(home, folder / "copy")


def opened(home):
    return Survey(home / "survey.gpkg")


def plants_of(home, discs):
    """With the `kind` and the true `disc_m2` of the disc under each."""
    plants = pd.concat(opened(home).chunks())
    plants["set_aside"] = plants["set_aside"].astype("string")
    nearest = shapely.STRtree(shapely.points(discs["x"], discs["y"])).nearest(plants.centroid)
    own = discs.iloc[nearest]
    return plants.assign(kind=own["kind"].to_numpy(), disc_m2=own["area_m2"].to_numpy())


def correct(home, discs, ground=CHECKED):
    """Delete the weeds on that ground, click what is missed, and mark it as checked."""
    plants = plants_of(home, discs)
    missed = discs[discs["kind"].isin(["dark", "hidden"])]
    pairs = discs.loc[discs["kind"] == "pair", ["x", "y"]].to_numpy()
    step = PAIR_PX / 100 * np.array([1, -1]) / 2**0.5
    with editing(opened(home)) as edit:
        edit.delete("plants", plants.index[plants.within(ground) & (plants["kind"] == "weed")])
        for point in shapely.points(np.r_[missed[["x", "y"]], pairs + step, pairs - step]):
            if point.within(ground):
                edit.add(point)
        edit.mark_checked(ground)
