"""Whole batches over a drawn orchard, whose second flight drifted by a metre."""

import json
import os
import shutil

import pandas as pd
import pytest
import rasterio
from affine import Affine
from click.testing import CliRunner

import orthoseg
from orthoseg import OrthosegError
from orthoseg.cli.main import main
from orthoseg.survey import geopackage
from tests.labelled_fields import write_orchard
from tests.trial_surveys import AWKWARD, visible_text, write_plots

MODEL = "tests.labelled_fields:GreenDiscs"
MAY, JUNE = "north, 2024-05-01", "north, 2024-06-01"


def write_manifest(folder, shift_m=1, *more):
    rows = [
        ("june.tif", "north", "2024-06-01", "", shift_m),
        ("may.tif", "north", "2024-05-01", "plots.gpkg", ""),
        *more,
    ]
    table = pd.DataFrame(rows, columns=["mosaic", "site", "date", "plots", "shift_east_m"])
    table.to_csv(folder / "flights.csv", index=False)


def batch(folder, **options):
    return orthoseg.batch(folder / "flights.csv", folder / "out", model=MODEL, **options)


def plots(folder):
    return pd.read_csv(folder / "out" / "plots.csv")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    write_orchard(folder / "may.tif", 6, 10)
    write_plots(folder / "plots.gpkg", site=[AWKWARD, "b"])
    with rasterio.open(folder / "may.tif") as may:
        drifted = Affine.translation(1, 0) @ may.transform @ Affine.scale(0.5)
        finer = {"transform": drifted, "width": 2 * may.width, "height": 2 * may.height}
        with rasterio.open(folder / "june.tif", "w", **(may.profile | finer)) as june:
            june.write(may.read().repeat(2, axis=1).repeat(2, axis=2))
    write_manifest(folder)
    assert batch(folder).done == {MAY: "surveyed", JUNE: "surveyed"}
    return folder


@pytest.fixture
def folder(finished, tmp_path, monkeypatch):
    """A copy, which is done but for its files' new times."""
    monkeypatch.setattr("orthoseg.outputs.survey_files.write_report", lambda *args: args[2].touch())
    return shutil.copytree(finished, tmp_path / "copy")


def delete_a_plant(folder, name):
    with geopackage.connect(folder / "out" / name / "survey.gpkg") as database:
        database.execute("DELETE FROM plants WHERE fid = (SELECT min(fid) FROM plants)")


def test_one_table_and_one_report_with_shifted_plots_at_one_resolution(finished):
    table = plots(finished)
    assert table[["site", "date", "plot_id", "count"]].to_numpy().tolist() == [
        ["north", day, plot, 12] for day in ("2024-05-01", "2024-06-01") for plot in "AB"
    ]
    assert table["site_input"][0] == f"'{AWKWARD}"
    surveys = pd.read_csv(finished / "out" / "surveys.csv")
    assert surveys["count"].tolist() == [60, 60]
    assert surveys["resolution_m"].tolist() == pytest.approx([0.02, 0.02], rel=0.01)
    report = finished / "out" / "report.html"
    for words in ("Plants per plot", "Plot 1 May 2024 1 Jun 2024 A 12 12", "shifted +1.00 m east"):
        assert words in visible_text(report)
    pictured = report.read_text(encoding="utf-8").partition("Do the plots fit")[2]
    assert pictured.count("image/jpeg") == 2


def test_a_rerun_does_only_what_changed_and_keeps_edits(folder):
    os.utime(folder / "may.tif", (1e9, 1e9))
    assert batch(folder).done == {MAY: "unchanged", JUNE: "unchanged"}
    delete_a_plant(folder, "north_2024-05-01_survey")
    write_manifest(folder, 0)
    assert batch(folder).done == {MAY: "analysed", JUNE: "analysed"}
    assert pd.read_csv(folder / "out" / "surveys.csv")["count"].tolist() == [59, 60]
    assert plots(folder)["count"][2] == 12 and plots(folder)["imaged_percent"][2] < 95

    result = batch(folder, halo=32)
    assert result.done == {JUNE: "surveyed"} and "holds your edits" in result.failed[MAY]
    assert batch(folder, halo=32, overwrite=True).done == {MAY: "surveyed", JUNE: "surveyed"}


def test_a_replaced_mosaic_is_surveyed_again_and_an_archived_one_is_kept(folder):
    batch(folder, min_score=0.1)
    write_orchard(folder / "may.tif", 7, 10)
    (folder / "june.tif").unlink()
    assert batch(folder, min_score=0.1).done == {MAY: "surveyed", JUNE: "unchanged"}
    assert "june.tif is no longer there" in visible_text(folder / "out" / "report.html")


def test_one_bad_mosaic_does_not_stop_the_rest(folder):
    (folder / "bad.tif").write_bytes((folder / "may.tif").read_bytes()[:5000])
    write_manifest(folder, 1, ("bad.tif", AWKWARD, "", "", ""), ("may.tif", "<b>z", "", "", ""))
    arguments = ["batch", str(folder / "flights.csv"), "-o", str(folder / "out"), "--model", MODEL]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 1
    assert "2 unchanged, 1 surveyed, 1 failed" in result.output
    surveys = pd.read_csv(folder / "out" / "surveys.csv")
    assert surveys["error"].notna().tolist() == [False, False, True, False]
    assert surveys["site"][2] == f"'{AWKWARD}"
    text = visible_text(folder / "out" / "report.html")
    assert f"{AWKWARD} : bad.tif" in text and "<b>z" in text


def test_none_in_a_manifest_drops_what_a_settings_file_says(folder):
    (folder / "large.toml").write_text('min-size = "5m"', encoding="utf-8")
    table = pd.read_csv(folder / "flights.csv").assign(min_size=["none", ""])
    table.to_csv(folder / "flights.csv", index=False)
    batch(folder, config=folder / "large.toml")
    assert pd.read_csv(folder / "out" / "surveys.csv")["count"].tolist() == [0, 60]


def test_a_site_cannot_have_two_resolutions(folder):
    table = pd.read_csv(folder / "flights.csv").assign(resolution=["1cm", "2cm"])
    table.to_csv(folder / "flights.csv", index=False)
    assert "different resolutions" in batch(folder).failed[JUNE]


def test_other_peoples_files_and_newer_ledgers_are_left_alone(folder):
    (folder / "plots.csv").write_text("mine", encoding="utf-8")
    with pytest.raises(OrthosegError, match="would replace"):
        orthoseg.batch(folder, folder, model=MODEL)
    (folder / "out" / "batch.json").write_text(json.dumps({"format_version": 2}), encoding="utf-8")
    with pytest.raises(OrthosegError, match="upgrade"):
        batch(folder)
