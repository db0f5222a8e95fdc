"""A drawn trial through a season, from mosaics to tracks, with flights that drift."""

import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine

import orthoseg
from orthoseg.survey.edits import editing
from orthoseg.survey.geopackage import connect
from orthoseg.survey.record import Survey
from tests.flown_fields import CRS, LEAF, MIDDLE, Day, grid
from tests.outputs.test_qgis import qgis  # noqa: F401
from tests.trial_surveys import visible_text

MODEL = "tests.labelled_fields:GreenDiscs"
SOWN = grid(8, 6, wobble_m=0.02)
DEAD, LATE, PALE = [9, 20], 30, 12
MAY = Day(np.delete(SOWN, LATE, axis=0), 0.09, (-3.2, -3.2, 3.2, 3.2))
# The model misses a plant of this yellow.
_LEAVES = np.where(np.arange(48)[:, None] == PALE, (150, 160, 40), LEAF)
JUNE = MAY.but(
    xy=np.delete(SOWN, DEAD, axis=0), leaf=np.delete(_LEAVES, DEAD, axis=0), radius_m=0.12,
    shift_m=(0.7, -0.6), turn_deg=1.5, pixel_m=0.016, soil=1,
)  # fmt: skip


def save(path, *boxes, **columns):
    shapes = [shapely.box(*np.add(box, np.tile(MIDDLE, 2))) for box in boxes]
    geopandas.GeoDataFrame(columns, geometry=shapes, crs=CRS).to_file(path)


def batch(folder, source="mosaics", **options):
    layers = {name: folder / f"{name}.gpkg" for name in ("plots", "quadrats", "boundary")}
    result = orthoseg.batch(folder / source, folder / "out", model=MODEL, **layers | options)
    assert not result.failed
    return result


def table(folder, name):
    return pd.read_csv(folder / "out" / f"{name}.csv")


def of_plant(tracks, plant, shift_m=(0, 0)):
    return tracks[
        np.linalg.norm(tracks[["x", "y"]] - (MIDDLE + SOWN[plant] + shift_m), axis=1) < 0.1
    ]


@pytest.fixture(scope="module", autouse=True)
def _no_reports_of_surveys():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orthoseg.outputs.survey_files.write_report", lambda *args: args[2].touch())
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory, _no_reports_of_surveys):
    folder = tmp_path_factory.mktemp("season")
    (folder / "mosaics").mkdir()
    MAY.write(folder / "mosaics" / "north_2024-05-01.tif")
    JUNE.write(folder / "mosaics" / "north_2024-05-31.tif", crs=3857)
    save(folder / "plots.gpkg", (-2, -1.5, 0, 1.5), (0, -1.5, 2, 1.5), plot=["A", "B"])
    save(folder / "quadrats.gpkg", (-2, 1, -1, 1.5), (1, 1, 2, 1.5), count=[2, 2])
    save(folder / "boundary.gpkg", (-2, -1.5, 2, 1.5))
    batch(folder)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_the_layers_follow_the_drift_and_the_survey_stays_where_it_is(finished):
    surveys = table(finished, "surveys")
    shifts = surveys[["shift_east_m", "shift_north_m", "turn_degrees"]].to_numpy()
    assert shifts == pytest.approx(np.array([[0, 0, 0], [0.7, -0.6, 1.5]]), abs=0.06)
    assert surveys["count"].tolist() == [47, 45] and surveys["alignment_error_m"][1] < 0.02
    assert table(finished, "plots")["count"].tolist() == [24, 23, 23, 22]
    june = finished / "out" / "north_2024-05-31_survey" / "survey.gpkg"
    quadrats = geopandas.read_file(june, layer="quadrats").to_crs(CRS)
    places = shapely.get_coordinates(quadrats.centroid) - MIDDLE
    assert places == pytest.approx(JUNE.shown(np.array([[-1.5, 1.25], [1.5, 1.25]])), abs=0.02)


def test_deaths_new_plants_and_growth_by_plant_and_plot(finished):
    tracks = table(finished, "tracks")
    assert list(tracks)[:7] == ["site", "track_id", "date", "plant_id", "status", "x", "y"]
    assert tracks["track_id"].nunique() == 48
    assert tracks["status"].value_counts().to_dict() == {"present": 92, "gone": 2, "new": 1}
    for plant in DEAD:
        assert of_plant(tracks, plant)["status"].tolist() == ["present", "gone"]
    assert set(tracks["class"]) == {"plant"}
    assert of_plant(tracks, LATE)["status"].tolist() == ["new"]
    assert of_plant(tracks, PALE)["seen_as"].tolist() == ["outline", "pixels"]
    grown = np.pi * (0.12**2 - 0.09**2) / 30
    assert tracks["area_growth_m2_per_day"].median() == pytest.approx(grown, rel=0.2)
    june = table(finished, "plots").iloc[2:]
    assert june["survival_percent"].tolist() == pytest.approx([100 * 23 / 24, 100 * 22 / 23])
    assert june[["new_plants", "gone_plants"]].to_numpy().tolist() == [[0, 1], [1, 1]]
    text = visible_text(finished / "out" / "report.html")
    for words in ("48 plants were followed: 2 have gone", "Area of a plant", "which died"):
        assert words in text


def test_growth_in_height_and_weight(folder):
    def heights(name, day, plant_m):
        is_plant = day.pixels()[..., 1] > day.pixels()[..., 0]
        profile = {"count": 1, "dtype": "float32", "crs": CRS}
        profile |= dict.fromkeys(["width", "height"], len(is_plant))
        profile["transform"] = Affine.translation(*MIDDLE) @ day.transform
        with rasterio.open(folder / name, "w", **profile) as dsm:
            dsm.write(np.float32(100 + plant_m * is_plant), 1)
        return name

    def harvest(name, grams):
        weights = {"Fresh weight (g)": grams + np.tile([-1, 1], 6)}
        areas = {"Area (m2)": np.linspace(0.02, 0.05, 12)}
        pd.DataFrame(areas | weights).to_csv(folder / name, index=False)
        return name

    rows = {
        "mosaic": sorted((folder / "mosaics").iterdir()),
        "dsm": [heights("may.tif", MAY, 0.1), heights("june.tif", JUNE, 0.4)],
        "harvest": [harvest("may.csv", 100), harvest("june.csv", 250)],
    }
    pd.DataFrame(rows).to_csv(folder / "flights.csv", index=False)
    batch(folder, "flights.csv", weight_column="Fresh weight (g)")
    rates = ["height_growth_m_per_day", "weight_growth_g_per_day"]
    tracks, expected = table(folder, "tracks"), pytest.approx([0.3 / 30, 150 / 30], rel=0.05)
    assert of_plant(tracks, 0)[rates].iloc[1].tolist() == expected
    assert of_plant(tracks, 0)["fresh_weight_g"].tolist() == pytest.approx([100, 250], abs=2)
    assert table(folder, "plots")[rates].iloc[-1].tolist() == expected
    text = visible_text(folder / "out" / "report.html")
    assert "Height of a plant" in text and "Weight of a plant" in text


def test_flights_that_their_names_make_two_sites_are_pointed_out(tmp_path):
    for name in ("north_May", "north_June"):
        MAY.write(tmp_path / f"{name}.tif")
    notices = orthoseg.batch(tmp_path, tmp_path / "out", model=MODEL, resolution="2cm").notices
    (text,) = (notice.text for notice in notices if notice.code == "batch.same_ground")
    assert "north_May.tif" in text and "north_June.tif" in text


def test_the_sites_project_opens_in_qgis(folder, qgis):  # noqa: F811
    home = folder / "out"
    shutil.copy(home / "north_tracks.qgs", home / "survey.qgs")
    shutil.copy(home / "north_tracks.gpkg", home / "survey.gpkg")
    found = qgis("look", home)
    assert all(layer["valid"] for layer in found["project"].values()) and not found["messages"]
    assert len(found["project"]) == 3
    assert found["project"]["tracks"]["matches"] == found["dragged"]["tracks"]["matches"]
    assert found["project"]["tracks"]["matches"] == [2, 1, 45, 0]


def test_a_rerun_changes_nothing_even_once_the_mosaics_are_archived(folder):
    paths = sorted((folder / "mosaics").iterdir())
    pd.DataFrame({"mosaic": paths}).to_csv(folder / "flights.csv", index=False)
    before = table(folder, "tracks")
    batch(folder, "flights.csv")
    shutil.rmtree(folder / "mosaics")
    result = batch(folder, "flights.csv")
    assert set(result.done.values()) == {"unchanged"} and not result.notices[1:]
    pd.testing.assert_frame_equal(table(folder, "tracks"), before)


def test_flights_added_before_and_between_keep_the_ids_and_the_plots(folder):
    before = table(folder, "tracks")
    early = MAY.but(xy=MAY.xy[3:], radius_m=0.07, shift_m=(-0.6, 0.3), soil=2)
    early.write(folder / "mosaics" / "north_2024-04-20.tif")
    between = MAY.but(radius_m=0.1, shift_m=(0.2, 0.9), bounds=(-3, -3, 1.2, 3.2), soil=3)
    between.write(folder / "mosaics" / "north_2024-05-15.tif")
    work = list(batch(folder).done.values())
    assert work[::2] == ["surveyed"] * 2 and "surveyed" not in work[1::2]
    tracks, keys = table(folder, "tracks"), ["date", "track_id", "plant_id"]
    assert len(before[keys].merge(tracks[keys])) == len(before)
    shifts = table(folder, "surveys")[["shift_east_m", "shift_north_m"]].to_numpy()
    assert shifts == pytest.approx(
        np.array([[0, 0], [0.6, -0.3], [0.8, 0.6], [1.3, -0.9]]), abs=0.03
    )
    assert table(folder, "plots")["count"].tolist()[:4] == [21, 23, 24, 23]
    assert of_plant(tracks, 7, early.shift_m)["status"].tolist()[2] == "not imaged"
    assert of_plant(tracks, 0, early.shift_m)["status"].tolist() == ["new", "present", "present"]


def test_corrections_carry_through(folder):
    before = table(folder, "tracks")
    wrong = int(of_plant(before, 0)["plant_id"].iloc[1])
    june = folder / "out" / "north_2024-05-31_survey"
    spot = geopandas.GeoSeries(shapely.points(JUNE.shown(SOWN[DEAD[:1]]) + MIDDLE), crs=CRS)
    with editing(Survey(june / "survey.gpkg")) as edit:
        edit.delete("plants", [wrong])
        edit.add(spot.to_crs(3857)[0])
    batch(folder)
    tracks = table(folder, "tracks")
    assert of_plant(tracks, 0)["status"].tolist() == ["present", "gone"]
    assert of_plant(tracks, DEAD[0])["seen_as"].tolist() == ["outline", "point"]
    assert tracks["track_id"].tolist() == before["track_id"].tolist()


def test_a_given_shift_wins_but_moves_no_plots_that_a_person_edited(folder):
    with connect(folder / "out" / "north_2024-05-31_survey" / "survey.gpkg") as database:
        database.execute("UPDATE quadrats SET count = 3")
    paths = sorted((folder / "mosaics").iterdir())
    rows = {"mosaic": paths, "shift_east_m": ["", 0.3], "shift_north_m": ["", -0.3]}
    pd.DataFrame(rows).to_csv(folder / "flights.csv", index=False)
    codes = {notice.code for notice in batch(folder, "flights.csv").notices}
    assert {"alignment.given", "alignment.edited"} <= codes
    assert table(folder, "surveys")["shift_east_m"].tolist() == [0, 0.3]
    assert table(folder, "plots")["count"].tolist()[2:] != [23, 22]
    assert (table(folder, "tracks")["status"] == "gone").sum() == 2


def test_a_flight_that_cannot_be_aligned_has_no_tracks_and_spoils_no_others(tmp_path):
    (tmp_path / "mosaics").mkdir()
    MAY.but(xy=SOWN[:0], soil=5).write(tmp_path / "mosaics" / "north_2024-04-01.tif")
    MAY.write(tmp_path / "mosaics" / "north_2024-05-01.tif")
    plain = {"plots": None, "quadrats": None, "boundary": None, "resolution": "2cm"}
    assert "alignment.unsure" in {notice.code for notice in batch(tmp_path, **plain).notices}
    assert not (tmp_path / "out" / "tracks.csv").exists()
    assert table(tmp_path, "surveys")["shift_east_m"].isna().tolist() == [False, True]
    JUNE.write(tmp_path / "mosaics" / "north_2024-05-31.tif")
    batch(tmp_path, **plain)
    assert table(tmp_path, "surveys")["aligned_by"].tolist()[:2] == ["nothing", "reference"]
    assert set(table(tmp_path, "tracks")["date"]) == {"2024-05-01", "2024-05-31"}


def test_a_real_trial_that_drifted_by_more_than_a_plant_keeps_its_plots(shared_data, tmp_path):
    trial = shared_data / "evaluation" / "lettuce-trial"
    for day in ("01", "08"):
        shutil.copyfile(trial / "mosaic.tif", tmp_path / f"trial_2024-05-{day}.tif")
    with rasterio.open(tmp_path / "trial_2024-05-08.tif", "r+") as later:
        later.transform = Affine.translation(0.3, 0) @ later.transform
    orthoseg.batch(tmp_path, tmp_path / "out", plots=trial / "plots.gpkg")
    first, second = np.reshape(table(tmp_path, "plots")["count"], (2, 6))
    assert np.abs(first - second).max() <= 1
    assert table(tmp_path, "surveys")["shift_east_m"][1] == pytest.approx(0.3, abs=0.01)
    assert set(table(tmp_path, "tracks")["status"]) == {"present"}
