"""When surveys, plots, batches and photos say that a count is unreliable."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from click.testing import CliRunner
from geopandas import GeoDataFrame
from PIL import Image
from rasterio.features import geometry_mask

import orthoseg
from orthoseg.cli.main import main
from orthoseg.measure.doubts import (
    CLOSED,
    LOW_CONFIDENCE,
    MISSED,
    SWINGS,
    find_doubts,
    judge_scores,
)
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.survey.new_layers import OutlineBatch
from orthoseg.survey.record import Survey
from tests import surveyed_field as field
from tests.labelled_fields import GreenDiscs, write_orchard
from tests.surveyed_field import box, make_survey, point, write_features, write_raster
from tests.trial_surveys import visible_text, write_plots


def reasons(scores, threshold, min_score=None):
    plants = pd.DataFrame({"score": np.array(scores, float)})
    plants["counted"] = ~(plants["score"] < (min_score or 0))
    return find_doubts(judge_scores(plants, threshold, min_score))


def plot_doubts(home):
    table = pd.read_csv(home / "plots.csv", dtype={"count_doubt": object})
    stored = pyogrio.read_dataframe(home / "survey.gpkg", layer="plots")
    words = table["count_doubt"].fillna("").tolist()
    assert stored["count_doubt"].fillna("").tolist() == words
    imaged = table[table["count"].notna()]
    assert imaged["count_reliable"].tolist() == imaged["count_doubt"].isna().tolist()
    return words


def check(home, area):
    frame = GeoDataFrame(geometry=[shapely.MultiPolygon([area])], crs=field.CRS)
    pyogrio.write_dataframe(frame, home / "survey.gpkg", "checked_areas", append=True)


def scored(score_at):
    """The field's crop, scored by the metres from its western edge."""
    outlines = field.plants().outlines[: field.CROP]
    east = shapely.get_x(shapely.centroid(outlines)) - field.ORIGIN[0]
    return OutlineBatch(outlines, ["crop"] * len(outlines), list(map(score_at, east)))


def test_lookalikes_weigh_neither_way():
    sure, weak = np.linspace(0.6, 0.9, 20).tolist(), [0.41] * 30
    assert reasons(sure + weak, 0.39) == (LOW_CONFIDENCE, SWINGS)
    assert reasons(sure + [0.39] * 30, 0.39) == ()


@pytest.mark.parametrize(
    ("scores", "threshold", "min_score", "expected"),
    [
        ([0.45] * 3 + [0.9] * 7, 0.4, None, ()),
        ([0.45] * 4 + [0.9] * 6, 0.4, None, (SWINGS,)),
        ([0.45] * 6 + [0.9] * 4, 0.2, None, (LOW_CONFIDENCE,)),
        ([0.45] * 6 + [0.9] * 4, 0.4, None, (LOW_CONFIDENCE, SWINGS)),
        ([0.45] * 8 + [0.9], 0.4, None, ()),
        ([], 0.4, None, ()),
        pytest.param([0.45] * 4 + [0.9] * 6 + [None] * 20, 0.4, None, (SWINGS,), id="drawn"),
        pytest.param([0.45] * 20 + [0.9] * 10, 0.4, 0.6, (), id="cut"),
        pytest.param(np.linspace(0, 0.5, 20), None, None, (), id="plug-in"),
        pytest.param(np.linspace(0, 0.4, 40), None, 0.2, (SWINGS,), id="plug-in, cut"),
        pytest.param([1] * 20, None, 0.95, (), id="no scores, cut"),
    ],
)
def test_what_scores_say(scores, threshold, min_score, expected):
    assert reasons(scores, threshold, min_score) == expected


def test_an_unsure_survey_says_so_everywhere_until_it_is_checked(tmp_path):
    shapes = [box(0, 0, 4, 6), box(4, 0, 8, 6), box(20, 0, 24, 6)]
    plots = write_features(tmp_path / "p.gpkg", shapes)
    batch = scored(lambda east: 0.52 if east % 1 < 0.5 and east > 0.5 else 0.9)
    home, summary = make_survey(tmp_path, batch, {"score_threshold": 0.45}, plots=plots)
    assert not summary["count_reliable"] and summary["count_doubts"] == [SWINGS]
    assert plot_doubts(home) == [SWINGS, SWINGS, ""] and summary["plots"]["unreliable"] == 2
    page = visible_text(home / "report.html")
    assert page.count(summary["warnings"][0]) == 1 and page.count(SWINGS) == 2

    check(home, box(4, 0, 8, 6))
    printed = CliRunner().invoke(main, ["analyze", str(home)]).output
    assert "92, not verified, unreliable" in printed and "unreliable in 1" in printed
    assert "orthoseg train" in printed and plot_doubts(home) == [SWINGS, "", ""]
    check(home, box(0, 0, 4, 6))
    assert orthoseg.analyze(home).summary["count_reliable"] and plot_doubts(home) == [""] * 3


def test_each_plot_has_its_own_reason_and_keeps_it_without_the_mosaic(tmp_path):
    """Plots of one row each: a hedge, unsure plants, missed ones, sure ones, and some on grass."""
    rows = [[point(0.25 + at / 2, 0.5 + row).buffer(0.2) for at in range(16)] for row in range(6)]
    outlines = np.array([*rows[0], *rows[1], *rows[3], *rows[4], *rows[5]])
    scores = [0.9] * 16 + [0.48] * 6 + [0.9] * 58
    shapes = [box(0, y, length, y + 1) for y, length in enumerate([4, 8, 8, 8, 4])]
    plots = write_features(tmp_path / "p.gpkg", shapes)
    home, _ = make_survey(tmp_path, OutlineBatch(outlines, ["crop"] * 80, scores), plots=plots)
    foliage = [*outlines, *rows[2], box(0, 0.3, 4, 0.7), box(0, 4.1, 4, 4.9)]
    green = geometry_mask(foliage, field.SHAPE, field.TRANSFORM, invert=True)
    colours = np.array([[140, 110, 90], [50, 140, 40]], np.uint8)
    write_raster(tmp_path / "mosaic.tif", np.moveaxis(colours[green.astype(int)], -1, 0))

    survey = Survey(home / "survey.gpkg")
    with open_mosaic(tmp_path / "mosaic.tif") as mosaic:
        survey.save(mosaic=replace(survey.manifest.mosaic, fingerprint=mosaic.fingerprint))

    summary = orthoseg.analyze(home).summary
    assert plot_doubts(home) == [CLOSED, SWINGS, MISSED, "", ""] and summary["count_reliable"]
    (warning,) = (line for line in summary["warnings"] if "unreliable: 1, 2, 3." in line)
    assert "green cover" in warning and "orthoseg train" in warning
    (tmp_path / "mosaic.tif").unlink()
    orthoseg.analyze(home)
    assert plot_doubts(home) == [CLOSED, SWINGS, MISSED, "", ""]


class Hesitant:
    """Outlines each green disc. Where it finds under 30, it is barely sure of most."""

    classes = ("plant",)

    def segment(self, images):
        return [
            [
                replace(one, score=0.55 if at % 4 and len(found) < 30 else 0.9)
                for at, one in enumerate(found)
            ]
            for found in GreenDiscs().segment(images)
        ]


def test_a_batch_marks_its_unreliable_flights_and_plots(tmp_path):
    (tmp_path / "flights").mkdir()
    write_orchard(tmp_path / "flights" / "small.tif", 4, 6)
    write_orchard(tmp_path / "flights" / "large.tif", 6, 10)
    said, out = [], tmp_path / "out"
    orthoseg.batch(
        tmp_path / "flights",
        out,
        model=f"{__name__}:Hesitant",
        min_score=0.5,
        plots=write_plots(tmp_path / "plots.gpkg"),
        progress=lambda stage, done, total: said.append(stage),
    )
    surveys = pd.read_csv(out / "surveys.csv").set_index("site")["count_doubt"]
    assert surveys.dropna().to_dict() == {"small": SWINGS}
    assert set(pd.read_csv(out / "plots.csv").dropna(subset="count_doubt")["site"]) == {"small"}
    assert sum("unreliable" in line for line in said) == 1
    page = visible_text(out / "report.html")
    assert "* 24" in page and "A * " in page and "* 60" not in page and "orthoseg train" in page


def test_photos_are_judged_one_by_one_and_together(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, rows in (("few", 2), ("many", 10)):
        y, x = np.mgrid[: 40 * rows, :240]
        discs = np.hypot(x % 40 - 20, y % 40 - 20)[..., None] < 12
        pixels = np.where(discs, [50, 140, 40], [140, 110, 90]).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{name}.png")
    options = {"model": Hesitant(), "min_score": 0.5}
    both = orthoseg.run(tmp_path / "photos", tmp_path / "both", **options).summary
    assert both["count_reliable"] and "unreliable: few.png." in both["warnings"][0]
    table = pd.read_csv(tmp_path / "both" / "photos.csv")
    assert table["count_doubt"].fillna("").tolist() == [SWINGS, ""]
    one = orthoseg.run(tmp_path / "photos" / "few.png", tmp_path / "one", **options).summary
    assert one["count_doubts"] == [SWINGS]
    page = visible_text(tmp_path / "one" / "report.html")
    assert f"The count is in doubt {one['warnings'][0]}" in page and f"* 12 {SWINGS}" in page
