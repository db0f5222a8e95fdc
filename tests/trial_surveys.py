"""A small survey with every kind of input, whose names are all markup, quotes and formulas."""

import re
from dataclasses import replace
from html import unescape

import pandas as pd
import shapely

import orthoseg
from tests.labelled_fields import GreenDiscs, ground_box, save_layer, write_orchard

AWKWARD = '=<script>alert(1)</script> & "it\'s" \\ {{ 7*7 }} é田'


class TwoClasses(GreenDiscs):
    """The top row of the orchard is weeds."""

    classes = (AWKWARD, "weed")

    def segment(self, images):
        found = super().segment(images)
        top = min((plant.row for plants in found for plant in plants), default=0)
        return [[replace(p, label=int(p.row < top + 20)) for p in plants] for plants in found]


def write_plots(path, **columns):
    """Two plots of 4 by 3 plants."""
    shapes = [ground_box(40, 80, 200, 200), ground_box(240, 80, 400, 200)]
    return save_layer(path, shapes, 4326, **({"plot": ["A", "B"]} | columns))


def survey_trial(folder, model=None, **options):
    """Survey 144 plants in `folder`, into its `survey`."""
    centres = write_orchard(folder / "trial & 田.tif")
    frames = [ground_box(x, 240, x + 80, 240 + x // 2) for x in (80, 160, 240, 320)]
    counts = [int(shapely.contains(frame, centres).sum()) for frame in frames]
    sizes = range(500, 1100, 30)
    weights = [size / 50 + at % 3 for at, size in enumerate(sizes)]
    harvest = pd.DataFrame({"area_cm2": sizes, "dry_weight_g": weights})
    harvest.to_csv(folder / "harvest.csv", index=False)
    return orthoseg.run(
        folder / "trial & 田.tif",
        folder / "survey",
        model=model or TwoClasses(),
        plots=write_plots(folder / "plots.gpkg", **{"<i>variety</i>": [AWKWARD, "plain"]}),
        quadrats=save_layer(folder / "quadrats.gpkg", frames, count=counts),
        harvest=folder / "harvest.csv",
        **options,
    )


def visible_text(path):
    """What a reader of a report sees, with single spaces."""
    body = path.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(unescape(re.sub("<[^>]*>", " ", body)).split())
