"""Styles and the project, in real QGIS where there is one."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from geopandas import GeoDataFrame
from PIL import Image

import orthoseg
from orthoseg import palette
from orthoseg.mosaic.display import Display
from orthoseg.outputs.heading import Heading
from orthoseg.outputs.qgis.site import write_site
from orthoseg.outputs.qgis.styles import add_styles
from orthoseg.survey import verification
from orthoseg.survey.record import Survey
from tests.id_fields import write_raster
from tests.leafy_fields import Leaves, Lesions, Plants, rosettes
from tests.surveyed_field import CRS, SHAPE, point
from tests.surveyed_field import write_raster as write_bands
from tests.trial_surveys import AWKWARD, survey_trial

QGIS_PYTHON = os.environ.get("QGIS_PYTHON", "/usr/bin/python3")
TITLE, LOGO_COLOUR = f"{AWKWARD} [% 6 * 7 %] $CURRENT_DATE", (200, 0, 200)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trial")
    Image.new("RGB", (60, 20), LOGO_COLOUR).save(folder / "logo.png")
    survey_trial(folder, classes=[AWKWARD], title=TITLE, logo=folder / "logo.png")
    return folder


@pytest.fixture
def survey(original, tmp_path):
    """A copy in another place, with its mosaic."""
    return shutil.copytree(original, tmp_path / "moved é") / "survey"


@pytest.fixture(scope="module")
def qgis(tmp_path_factory):
    if (
        not shutil.which(QGIS_PYTHON)
        or subprocess.run([QGIS_PYTHON, "-c", "import qgis"]).returncode
    ):
        pytest.skip("needs QGIS's Python: install python3-qgis, or name it in QGIS_PYTHON")
    profile = str(tmp_path_factory.mktemp("qgis"))
    env = {name: value for name, value in os.environ.items() if not name.startswith(("QT_", "PY"))}
    env |= {"QT_QPA_PLATFORM": "offscreen", "QGIS_CUSTOM_CONFIG_PATH": profile}

    def ask(action, folder):
        command = [QGIS_PYTHON, Path(__file__).with_name("qgis_probe.py"), action, folder]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        assert "Warning" not in done.stderr and "ERROR" not in done.stderr, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return ask


def styles(survey):
    with closing(sqlite3.connect(survey / "survey.gpkg")) as database:
        columns = "f_table_name, styleName, styleQML"
        return database.execute(f"SELECT {columns} FROM layer_styles ORDER BY 1, 2").fetchall()


def change(survey, statement, *values):
    with closing(sqlite3.connect(survey / "survey.gpkg")) as database, database:
        database.execute(statement, values)


def share_near(path, colour):
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB).astype(int)
    return (np.abs(pixels - colour).max(axis=2) < 30).mean()


def test_qgis_opens_a_moved_survey_styled_and_without_warnings(qgis, survey):
    seen = qgis("look", survey)
    assert seen["messages"] == []
    assert seen["crs"] == "EPSG:32632"
    assert {"Plants", "Plots", "Plants per m²", "trial & 田"} <= seen["project"].keys()
    for layer in seen["project"].values():
        assert layer["valid"] and layer["crs"] == "EPSG:32632"
        assert Path(layer["source"]).is_relative_to(survey.parent)
    for plants in (seen["project"]["Plants"], seen["dragged"]["plants"]):
        assert plants["legend"] == [AWKWARD, "weed", "other plant", "not counted", "other"]
        assert plants["matches"] == [132, 0, 0, 12]
    assert seen["dragged"]["plots"]["labelled"]
    assert seen["dragged"]["added_points"]["new_class"] == AWKWARD
    assert not seen["dragged"]["checked_areas"]["asks"]
    assert share_near(survey / "project.png", (150, 110, 90)) > 0.4
    assert share_near(survey / "project.png", palette.rgb(palette.CLASSES[0])) > 0.001
    assert share_near(survey / "density.png", (255, 255, 255)) < 0.5
    printed = seen["layout"]
    assert printed["texts"]["title"].replace("\N{ZERO WIDTH SPACE}", "") == TITLE
    assert "plants on" in printed["texts"]["answer"]
    assert "Plants" in printed["layers"] and "Patches worth checking" not in printed["layers"]
    assert share_near(survey / "layout.png", (150, 110, 90)) > 0.1
    assert share_near(survey / "layout.png", LOGO_COLOUR) > 0.005


def test_what_a_person_does_in_qgis_survives_analyze(qgis, survey):
    qgis("edit", survey)
    saved = (survey / "survey.qgs").read_bytes()
    summary = orthoseg.analyze(survey, plots=survey.parent / "plots.gpkg").summary
    assert (summary["count"], summary["added_points"]) == (132 - 2 + 1, 1)
    assert (survey / "survey.qgs").read_bytes() == saved
    # The new project is for the new results, in the person's own style.
    (survey / "survey-latest.qgs").replace(survey / "survey.qgs")
    seen = qgis("look", survey)
    assert seen["project"]["Plots"]["colours"] == seen["dragged"]["plots"]["colours"] == ["#123456"]


def test_patches_ticked_in_qgis_verify_the_count(qgis, survey):
    verification.draw(Survey(survey / "survey.gpkg"), 10, seed=0)
    orthoseg.analyze(survey)
    assert qgis("tick", survey) == {"widget": "CheckBox", "messages": []}
    assert orthoseg.analyze(survey).summary["verified_count"]["patches"] == 10
    patches = qgis("look", survey)["dragged"]["sample_patches"]
    assert patches["labelled"] and patches["matches"] == [10, 0]


def test_leaves_are_coloured_by_score_and_can_be_marked_and_split(qgis, tmp_path):
    mosaic, home = write_raster(tmp_path / "kale.tif", rosettes(1, 2)), tmp_path / "survey"
    before = orthoseg.run(mosaic, home, model=Plants(), leaf_model=Leaves(), lesions=Lesions())
    seen = qgis("look", home)
    assert seen["messages"] == [] and seen["project"]["Lesions"]["valid"]
    leaves = seen["project"]["Leaves by LGCI"]
    assert leaves["legend"][0] == "0.8 to 1.0" and sum(leaves["matches"]) == 7
    qgis("mend_leaves", home)
    after = orthoseg.analyze(home).summary["leaves"]
    assert (after["count"], after["scored"]) == (8, 8)
    assert after["leaf_area_m2"] == pytest.approx(before.summary["leaves"]["leaf_area_m2"])
    assert json.loads((home / "lgci_scale.json").read_bytes())["good_leaves"] == 1


def test_our_styles_are_refreshed_and_one_that_was_changed_is_kept(survey):
    before = styles(survey)
    add_styles(survey / "survey.gpkg")
    assert styles(survey) == before
    change(survey, "UPDATE layer_styles SET styleQML = '<qgis/>' WHERE f_table_name = 'plots'")
    change(survey, "UPDATE layer_styles SET useAsDefault = 0 WHERE f_table_name = 'plants'")
    add_styles(survey / "survey.gpkg")
    assert styles(survey) == [(*row[:2], "<qgis/>") if row[0] == "plots" else row for row in before]


def test_a_project_is_replaced_only_while_nobody_has_changed_it(survey):
    for changed, new in (("survey", "survey-latest"), ("survey-latest", "survey-latest-2")):
        path = survey / f"{changed}.qgs"
        path.write_bytes(mine := path.read_bytes().replace(b"Plants", b"Mine"))
        orthoseg.analyze(survey)
        assert path.read_bytes() == mine and (survey / f"{new}.qgs").is_file()
    assert len(list(survey.glob("*.qgs"))) == 3


def test_a_broken_style_or_a_lost_mosaic_still_gives_a_project(survey):
    change(survey, "UPDATE layer_styles SET styleQML = '<qgis' WHERE f_table_name = 'plots'")
    mosaic = replace(Survey(survey / "survey.gpkg").manifest.mosaic, path="gone.tif")
    Survey(survey / "survey.gpkg").save(mosaic=mosaic, mosaic_from_survey="gone.tif")
    orthoseg.analyze(survey)
    sources = [each.text for each in ElementTree.parse(survey / "survey.qgs").iter("datasource")]
    assert "./survey.gpkg|layername=plants" in sources
    assert not any(source.startswith("..") or "gone" in source for source in sources)


def test_a_sites_project_draws_the_mosaic_as_the_model_saw_it(qgis, tmp_path):
    soil = np.reshape([900, 1100, 1500], (3, 1, 1)) * np.ones(SHAPE)
    mosaic = write_bands(tmp_path / "blue first.tif", soil.astype(np.uint16))
    places = [point(1, 1), point(7, 5)]
    tracks = GeoDataFrame({"fate": ["gone", "present"]}, geometry=places, crs=CRS)
    display = Display({"red": (3, 2550), "green": (2, 2550), "blue": (1, 2550)}, 1.0, None)
    write_site(tmp_path / "survey.gpkg", tracks, None, mosaic, display, Heading("North"), tmp_path)
    assert qgis("look", tmp_path)["layout"]["texts"]["title"] == "North"
    assert share_near(tmp_path / "layout.png", (150, 110, 90)) > 0.3
