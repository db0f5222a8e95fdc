"""Missing plants that are really missing, what a person does about them, and their waypoints."""

import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import shapely

import orthoseg
from orthoseg.outputs.waypoints import walking_order
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey import verification
from orthoseg.survey.edits import editing
from orthoseg.survey.record import Survey
from tests import orchard
from tests.orchard import EMPTY_ROW, MISSED, MISSING, SMALL, site
from tests.surveyed_field import ORIGIN, box, write_features

AWKWARD = '<b>A&"é"</b>]]>'
QGIS_PYTHON = os.environ.get("QGIS_PYTHON", "/usr/bin/python3")
NAMES_IN_QGIS = """
import json, os, sys
from qgis import core
application = core.QgsApplication([], False)
application.initQgis()
layer = core.QgsVectorLayer(sys.argv[1] + "|layername=waypoints", "waypoints", "ogr")
print(json.dumps([feature["name"] for feature in layer.getFeatures()]), flush=True)
os._exit(0)
"""


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orchard")
    shapes = [box(0, 0, 80, 36), box(0, 36, 80, 72)]
    plots = write_features(folder / "plots.gpkg", shapes, plot=[AWKWARD, "north"])
    return orchard.survey_orchard(folder, plots=plots, formats=["gpx", "kml"])


@pytest.fixture
def survey(first, tmp_path):
    return Survey(shutil.copytree(first.folder, tmp_path / "survey") / "survey.gpkg")


def layer(home, name):
    return pyogrio.read_dataframe(home / "survey.gpkg", layer=name, fid_as_index=True)


def sites_of(features):
    """Rows and columns, by where the features lie."""
    x, y = (shapely.get_coordinates(features.centroid) - ORIGIN).T
    return list(zip(np.rint((y + 3) / 6).tolist(), np.rint((x + 2) / 4).tolist(), strict=True))


def missing_in(home):
    return set(sites_of(layer(home, "missing_plants")))


def delete_site(survey, at):
    with gpkg.connect(survey.path) as database:
        database.execute("DELETE FROM missing_plants WHERE row_id = ? AND position = ?", at)


def test_only_the_sites_that_are_really_empty_are_missing(first):
    assert missing_in(first.folder) == MISSING
    rows, count = first.summary["rows"], len(MISSING)
    assert rows["missing_plants"] == layer(first.folder, "gaps")["missing"].sum() == count
    assert rows["not_missing"]["plant seen"] == rows["not_missing"]["under a crown"] == 2
    assert rows["not_missing"]["not planted"] >= 6
    empty = layer(first.folder, "rows").set_index("row_id").loc[EMPTY_ROW]
    assert (empty["plants"], empty["missing"]) == (0, 20)
    assert len(pyogrio.read_dataframe(first.folder / "missing_plants.csv")) == count


def test_a_site_at_the_pictures_edge_is_not_called_missing(survey):
    cut = shapely.box(*site(1, 4).buffer(0.5).bounds[:3], site(1, 4).y - 0.4)
    ground = survey.features("footprint").to_crs(survey.crs)
    survey.put("footprint", ground.assign(geometry=ground.difference(cut)), "MultiPolygon")
    orthoseg.analyze(survey.home)
    assert missing_in(survey.home) == MISSING - {(1, 4)}


def test_plants_and_sites_share_one_numbering(first):
    for name in ("plants", "missing_plants"):
        features = layer(first.folder, name).cx[: ORIGIN[0] + 50, :]
        assert list(zip(features["row_id"], features["position"], strict=True)) == sites_of(
            features
        )


def test_trees_have_a_survival_without_a_spacing(first):
    rate, plots = first.summary["stand_percent"], layer(first.folder, "plots")
    assert rate["word"] == "survival" and rate["low"] is first.summary["emergence_percent"] is None
    assert rate["estimate"] == pytest.approx(
        100 - 100 * len(MISSING) / len(orchard.PLANTED), abs=0.3
    )
    assert plots["missing_plants"].tolist() == [23, 2]
    assert plots["survival_percent"].iloc[0] == pytest.approx(100 * 97 / 120, abs=0.5)


def test_a_verified_count_gives_the_rate_an_interval(survey):
    for patch in verification.draw(survey, 10, seed=0).patches:
        verification.tick(survey, patch.number)
    rate = orthoseg.analyze(survey.home, spacing="4m", planted=False).summary["stand_percent"]
    assert rate["word"] == "emergence"
    assert 70 < rate["low"] < rate["estimate"] < rate["high"] <= 100


def test_a_persons_word_on_a_site_lasts_even_without_the_mosaic(first, survey):
    unedited = survey.edits_digest()
    delete_site(survey, (2, 7))
    orthoseg.analyze(survey.home)
    survey = Survey(survey.path)
    assert survey.edits_digest() != unedited and not survey.has("missing_plants_edited")

    delete_site(survey, (EMPTY_ROW, 9))
    with gpkg.connect(survey.path) as database:
        database.execute("ALTER TABLE missing_plants ADD COLUMN cause TEXT")
    with editing(survey) as edit:
        edit.add(site(9, 6))
        edit.delete("plants", survey.outlines(site(5, 12).bounds).index)
    away = (mosaic := first.folder.with_name("mosaic.tif")).rename(mosaic.with_suffix(".away"))
    try:
        result = orthoseg.analyze(survey.home)
    finally:
        away.rename(mosaic)
    expected = MISSING - {(2, 7), (EMPTY_ROW, 9), (9, 6)} | {(5, 12)}
    missing = layer(survey.home, "missing_plants")
    assert set(sites_of(missing)) == expected
    assert list(zip(missing["row_id"], missing["position"], strict=True)) == sites_of(missing)
    assert "cause" in layer(survey.home, "missing_plants_edited")
    assert result.summary["rows"]["not_missing"]["deleted"] == 2

    with gpkg.connect(survey.path) as database:
        database.execute("DELETE FROM deleted_sites WHERE fid = 1")
    with editing(Survey(survey.path)) as edit:
        edit.mark_checked(site(*MISSED).buffer(2))
    orthoseg.analyze(survey.home)
    assert missing_in(survey.home) == expected | {(2, 7), MISSED}


def test_waypoints_are_named_in_walking_order_and_keep_text_as_text(first):
    points = pyogrio.read_dataframe(first.folder / "waypoints.gpx", layer="waypoints")
    walked = sites_of(points.to_crs(first.summary["crs"]))
    assert walked[:5] == [(1, 4), (2, 7), (2, 8), SMALL, (EMPTY_ROW, 1)]
    assert set(walked) == MISSING | {SMALL} and len(walked) == len(MISSING) + 1
    assert points["name"].tolist()[2:4] == ["03 missing R2-8", "04 weak R3-10"]
    assert points["desc"][0] == f"Missing plant: plot {AWKWARD}, row 1, position 4"
    waypoint = ElementTree.parse(first.folder / "waypoints.gpx").find("{*}wpt")
    in_schema_order = ["name", "desc", "sym", "type"]
    assert [part.tag for part in waypoint] == [
        f"{{http://www.topografix.com/GPX/1/1}}{tag}" for tag in in_schema_order
    ]
    marks = ElementTree.parse(first.folder / "waypoints.kml").findall(".//{*}Placemark")
    assert [mark.findtext("{*}name") for mark in marks] == points["name"].tolist()
    assert marks[0].findtext(".//{*}value") == AWKWARD
    assert "<b>" not in marks[0].findtext("{*}description")


def test_a_crew_walks_up_one_row_and_down_the_next():
    row, along = np.divmod(np.arange(9), 3)
    order = walking_order(np.c_[along, row], row, along)
    assert order.tolist() == [0, 1, 2, 5, 4, 3, 6, 7, 8]


def test_qgis_shows_the_waypoints_names(first):
    if (
        not shutil.which(QGIS_PYTHON)
        or subprocess.run([QGIS_PYTHON, "-c", "import qgis"]).returncode
    ):
        pytest.skip("needs QGIS's Python: install python3-qgis, or name it in QGIS_PYTHON")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("QT_", "PY"))}
    command = [QGIS_PYTHON, "-c", NAMES_IN_QGIS, first.folder / "waypoints.gpx"]
    printed = subprocess.check_output(command, env=env | {"QT_QPA_PLATFORM": "offscreen"})
    names = json.loads(printed.splitlines()[-1])
    assert (names[0], len(names)) == ("01 missing R1-4", len(MISSING) + 1)
