"""`refine`, and `--min-score` under the threshold, on a field whose truth is known."""

import sqlite3
import zipfile
from dataclasses import replace
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

import orthoseg
from orthoseg import OrthosegError
from orthoseg.cli.main import main
from orthoseg.notices import collecting
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.refining import refinement
from orthoseg.refining.weak import follow_min_score
from orthoseg.survey.edits import editing
from orthoseg.survey.record import write_manifest
from tests.refining.fields import CHECKED, copy_of, correct, opened, plants_of, survey_discs

STATE = ["plant_id", "class", "score", "set_aside", "geometry"]


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    shares = {"crop": 0.35, "yellow": 0.25, "dark": 0.15, "weed": 0.25}
    with pytest.MonkeyPatch.context() as patch:
        return survey_discs(tmp_path_factory.mktemp("discs"), patch, shares)


@pytest.fixture
def home(field, tmp_path):
    return copy_of(field[0], tmp_path)


@pytest.fixture
def discs(field):
    return field[1]


def refine_quickly(home):
    """Without the analysis."""
    return refinement.apply(refinement.learn(opened(home)))


def counted_kinds(home, discs):
    plants = plants_of(home, discs)
    return plants["kind"][plants["set_aside"].isna()].value_counts().to_dict()


def test_it_drops_weeds_brings_back_the_missed_and_outlines_clicks_and_is_undone(home, discs):
    correct(home, discs)
    before, points = plants_of(home, discs), opened(home).features("added_points")
    true = int((discs["kind"] != "weed").sum())

    printed = CliRunner().invoke(main, ["refine", str(home)], catch_exceptions=False).stdout
    plants = plants_of(home, discs)
    counted = plants[plants["counted"]]
    assert len(counted) == true and "weed" not in set(counted["kind"])
    assert counted["plant_id"].is_unique and "Expect about 0 and 0" in printed
    assert f"{len(points)} outlined under your points" in printed
    dark = counted[counted["kind"] == "dark"]
    assert (dark["area_m2"] / dark["disc_m2"] - 1).abs().max() < 0.12
    assert set(plants["excluded_by"].dropna()) == {"refined"}
    assert opened(home).features("added_points").equals(points)

    again = orthoseg.refine(home)
    assert not again.changed and again.count == true

    undone = orthoseg.refine(home, undo=True)
    pd.testing.assert_frame_equal(plants_of(home, discs)[STATE], before[STATE])
    assert undone.count == len(before) + len(points)
    assert opened(home).manifest.model.score_threshold == 0.4
    with pytest.raises(OrthosegError, match="nothing to undo"):
        orthoseg.refine(home, undo=True)


@pytest.fixture(scope="module")
def paired_field(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        return survey_discs(tmp_path_factory.mktemp("pairs"), patch, {"crop": 0.85, "pair": 0.15})


@pytest.mark.parametrize("how", ["two clicks", "a cut"])
def test_it_learns_to_split_outlines_that_hold_two_plants(paired_field, tmp_path, how):
    home, discs = copy_of(paired_field[0], tmp_path), paired_field[1]
    plants = plants_of(home, discs)
    pairs = plants[plants["kind"] == "pair"]
    correct(home, discs if how == "two clicks" else discs.assign(kind="crop"))
    with editing(opened(home)) as edit:
        for fid, outline in pairs.geometry[pairs.within(CHECKED) & (how == "a cut")].items():
            side = shapely.Polygon(
                outline.centroid.coords[0] + np.array([[-1, -1], [1, 1], [1, -1]])
            )
            edit.reshape("plants", fid, outline & side)
            edit.add(outline - side)
    before, rest = plants_of(home, discs), pairs[~pairs.within(CHECKED)]

    assert refine_quickly(home) == refinement.Changed(split=len(rest))
    after = plants_of(home, discs)
    pieces = after[after["set_aside"].isna() & (after["kind"] == "pair") & ~after.within(CHECKED)]
    assert len(pieces) == 2 * len(rest)
    assert (pieces.area / pieces["disc_m2"]).tolist() == pytest.approx(
        [0.5] * len(pieces), abs=0.07
    )
    assert (pieces.minimum_bounding_radius() < 0.13).all()
    assert refine_quickly(home) == refinement.Changed()

    with editing(opened(home)) as edit:
        edit.reclassify("plants", pieces.index[:1], "late")
    refinement.undo(opened(home))
    undone = plants_of(home, discs)
    assert undone["set_aside"].isna().sum() == len(before) + 1 == len(undone) - 1


def test_what_a_person_touched_stays_also_off_the_checked_ground(home, discs):
    correct(home, discs)
    plants = plants_of(home, discs)
    plants = plants[~plants.within(CHECKED)]
    renamed, reshaped, clicked = plants.index[plants["kind"] == "weed"][:3]
    deleted = plants.index[plants["kind"] == "crop"][0]
    dark = discs[discs["kind"] == "dark"].iloc[-1]
    with editing(opened(home)) as edit:
        edit.reclassify("plants", [renamed], "thistle")
        edit.reshape("plants", reshaped, plants.geometry[reshaped].buffer(0.01))
        edit.add(plants.geometry[clicked].centroid)
        edit.delete("plants", [deleted])
        _, drawn = edit.add(shapely.Point(dark["x"], dark["y"]).buffer(0.1))
    touched = plants_of(home, discs).loc[[renamed, reshaped, clicked, drawn], STATE]

    refine_quickly(home)
    after = plants_of(home, discs)
    pd.testing.assert_frame_equal(after.loc[touched.index, STATE], touched)
    assert counted_kinds(home, discs)["weed"] == 3
    assert not after.intersects(plants.geometry[deleted]).any()
    assert after.intersects(shapely.Point(dark["x"], dark["y"])).sum() == 1


def test_a_layer_that_another_program_saved_anew_is_not_taken_for_edited(home, discs):
    correct(home, discs)
    path = home / "survey.gpkg"
    geopandas.read_file(path, layer="plants")[::-1].to_file(path, layer="plants")
    refine_quickly(home)
    assert "weed" not in counted_kinds(home, discs)


def test_undo_keeps_later_work(home, discs):
    correct(home, discs)
    refine_quickly(home)
    plants = plants_of(home, discs)
    noted, named = plants.index[(plants["kind"] == "dark") & plants["set_aside"].isna()][:2]
    with sqlite3.connect(home / "survey.gpkg") as database:
        database.execute("ALTER TABLE plants ADD COLUMN tag TEXT")
    with editing(opened(home)) as edit:
        edit.database.execute("UPDATE plants SET tag = 'red ribbon' WHERE fid = ?", [int(noted)])
        edit.reclassify("plants", [named], "late")
    refinement.undo(opened(home))
    after = plants_of(home, discs)
    assert set(after.index[after["kind"] == "dark"]) == {noted, named}


def test_ground_that_needed_no_correction_changes_nothing(home, discs):
    plants = plants_of(home, discs)
    with editing(opened(home)) as edit:
        for outline in plants.geometry[plants["kind"] == "crop"][:40]:
            edit.mark_checked(outline)
    result = orthoseg.refine(home)
    assert not result.changed and "no better" in result.message
    pd.testing.assert_frame_equal(plants_of(home, discs)[STATE], plants[STATE])


def test_one_deleted_weed_does_not_outweigh_the_model(home, discs):
    weed = discs[discs["kind"] == "weed"].iloc[0]
    correct(home, discs, shapely.Point(weed["x"], weed["y"]).buffer(0.2))
    assert refine_quickly(home) == refinement.Changed()


def test_species_are_learned_from_a_few_named_plants(home, discs):
    plants = plants_of(home, discs)
    with editing(opened(home)) as edit:
        for kind in ("crop", "yellow", "weed"):
            edit.reclassify("plants", plants.index[plants["kind"] == kind][:10], kind)
    result = orthoseg.refine(home)
    after = plants_of(home, discs)
    assert (after["class"] == after["kind"]).all() and result.count == len(plants)
    assert "right for 30 of your 30" in result.message


def test_plants_that_are_no_candidates_call_for_training(tmp_path, monkeypatch):
    home, discs = survey_discs(tmp_path, monkeypatch, {"crop": 0.6, "hidden": 0.4})
    correct(home, discs)
    result = orthoseg.refine(home)
    assert result.needs_training and "needs training" in result.message and not result.changed


def test_a_low_min_score_counts_weak_candidates_until_it_is_forgotten(home, discs):
    found, dark = len(plants_of(home, discs)), int((discs["kind"] == "dark").sum())
    assert orthoseg.analyze(home, min_score=0.25).count == found + dark
    assert orthoseg.analyze(home).count == found + dark
    assert orthoseg.analyze(home, forget="min-score").count == found == len(plants_of(home, discs))


def test_refusals_name_the_next_step(home, discs, tmp_path):
    with pytest.raises(OrthosegError, match="checked_areas"):
        orthoseg.refine(home)
    correct(home, discs)
    with pytest.raises(OrthosegError, match="new folder"):
        orthoseg.refine(home, tmp_path)
    with pytest.raises(OrthosegError, match="Leave out -o"):
        orthoseg.refine(home, tmp_path / "model")
    assert "weed" in counted_kinds(home, discs)
    with zipfile.ZipFile(Path(__file__).parents[1] / "stored" / "version1.zip") as stored:
        stored.extractall(tmp_path / "old")
    with pytest.raises(OrthosegError, match="earlier release"):
        orthoseg.refine(next((tmp_path / "old").glob("*/survey.gpkg")))


def test_a_low_min_score_says_so_where_no_candidates_were_kept(home):
    survey = opened(home)
    with editing(survey) as edit:
        write_manifest(edit.database, settings=replace(survey.manifest.settings, transform=()))
    with collecting() as notices:
        follow_min_score(opened(home), AnalysisOptions.of({"min_score": 0.25}))
    assert "adds no plants" in notices[-1].text
