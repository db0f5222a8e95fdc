"""Indices, plots' heights, weak plants and their use for yield, against direct calculation."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.features import geometry_mask

import orthoseg
from orthoseg.analysis import canopy, traits
from orthoseg.mosaic import source
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.progress import silent
from orthoseg.survey.edits import editing
from orthoseg.survey.record import Survey
from tests.id_fields import CENTIMETRE, UTM, write_raster
from tests.trial_surveys import visible_text

NAMES = ("red", "green", "blue", "nir", "red_edge")
SOIL, LEAF, YELLOW = (130, 105, 85, 150, 140), (50, 130, 40, 220, 140), (135, 145, 40, 170, 150)
SMALL_AT, PALE_AT = (3, 3), (5, 7)


def field(*, weak=False):
    """8 by 10 discs, 40 px apart, in five bands with noise."""
    random = np.random.default_rng(0)
    rows, cols = np.mgrid[:320, :400]
    pixels = np.full((320, 400, 5), SOIL, float)
    for at in np.ndindex(8, 10):
        radius = 6 if weak and at == SMALL_AT else random.uniform(12, 14)
        disc = np.hypot(rows - 40 * at[0] - 20, cols - 40 * at[1] - 20) < radius
        colour = YELLOW if weak and at == PALE_AT else LEAF
        pixels[disc] = colour * random.uniform(0.95, 1.05, 5)
    return (pixels + random.normal(0, 2, pixels.shape)).round()


def place(at):
    return CENTIMETRE @ (40 * at[1] + 20, 40 * at[0] + 20)


def write(path, pixels, scale=1.0, offset=0.0, names=NAMES, **profile):
    write_raster(path, pixels, **profile)
    with rasterio.open(path, "r+") as raster:
        raster.descriptions = names[: raster.count]
        raster.scales, raster.offsets = [scale] * raster.count, [offset] * raster.count
    return path


def write_plots(path, transform=CENTIMETRE, crs=UTM):
    boxes = [shapely.box(*transform @ (x, 280), *transform @ (x + 160, 40)) for x in (40, 200)]
    geopandas.GeoDataFrame({"plot": ["A", "B"]}, geometry=boxes, crs=crs).to_file(path)
    return path


def run(mosaic, **options):
    return orthoseg.run(mosaic, mosaic.with_name("survey"), model="greenness", **options)


def layer(result, name):
    return geopandas.read_file(result.folder / "survey.gpkg", layer=name, fid_as_index=True)


def direct(values):
    red, green, blue, nir, edge = np.moveaxis(values, -1, 0)
    return {
        "exg": (2 * green - red - blue) / (red + green + blue),
        "vari": (green - red) / (green + red - blue),
        "ndvi": (nir - red) / (nir + red),
        "ndre": (nir - edge) / (nir + edge),
        "gndvi": (nir - green) / (nir + green),
    }


def assert_direct(features, values, names, transform=CENTIMETRE):
    indices = direct(values)
    assert len(features) and [name for name in indices if name in features] == list(names)
    for _, feature in features.iterrows():
        inside = geometry_mask([feature.geometry], values.shape[:2], transform, invert=True)
        for name in names:
            assert feature[name] == pytest.approx(np.nanmean(indices[name][inside]), abs=0.005)


@pytest.mark.parametrize("form", ["photo", "scaled", "band files", "no blue", "degrees"])
def test_indices_are_those_of_the_files_own_values(tmp_path, form):
    values, path, names = field(), tmp_path / "field.tif", list(direct(field()))
    where = {"transform": CENTIMETRE, "crs": UTM}
    if form == "degrees":
        where = {"transform": Affine(1e-7, 0, 9, 0, -1e-7, 45), "crs": 4326}
    if form in ("photo", "degrees"):
        write(path, values[..., :3].astype(np.uint8), **where)
        names = names[:2]
    elif form == "scaled":
        write(path, (values * 100 + 1000).astype(np.uint16), scale=2e-5, offset=-0.02)
    elif form == "band files":
        for at, name in enumerate(NAMES):
            gain = 50 if name == "nir" else 100
            band = (values[..., at, None] * gain).astype(np.uint16)
            path = write(tmp_path / f"field_{name}.tif", band, 0.002 / gain, names=[name])
    else:
        values[100:180, :, 3] = np.nan
        stored = np.nan_to_num(values[..., [0, 1, 3]] / 500, nan=-1).astype(np.float32)
        write(path, stored, names=("red", "green", "nir"), nodata=-1)
        names = ["ndvi", "gndvi"]
    result = run(path, plots=write_plots(tmp_path / "plots.gpkg", **where))
    assert result.count == 80
    assert any("nir=" in note for note in result.summary["inputs_read"]) == ("ndvi" in names)
    plants = layer(result, "plants").dropna(subset=names)
    assert len(plants) == (70 if form == "no blue" else 80)
    for features in (plants, layer(result, "plots")):
        assert_direct(features, values, names, where["transform"])
    assert {path.name for path in result.folder.glob("*_map.tif")} == {
        f"{n}_map.tif" for n in names
    }
    with rasterio.open(result.folder / f"{names[-1]}_map.tif") as raster:
        mapped, right = raster.read(1), direct(values)[names[-1]]
    if form == "degrees":  # Its map is in square cells.
        mapped, right = np.median(mapped), np.median(right)
    np.testing.assert_allclose(mapped, right, atol=0.005)
    assert f"./{names[0]}_map.tif" in (result.folder / "survey.qgs").read_text(encoding="utf-8")


def test_a_photograph_is_not_read_again_for_its_indices(tmp_path, monkeypatch):
    monkeypatch.delattr(source.Spectrum, "read")
    mosaic = write(tmp_path / "field.tif", field()[..., :3].astype(np.uint8))
    result = run(mosaic, plots=write_plots(tmp_path / "plots.gpkg"))
    assert layer(result, "plants")["vari"].notna().all()


def test_indices_follow_an_edit_and_outlast_the_mosaic(tmp_path):
    values = field()
    mosaic = write(tmp_path / "field.tif", (values / 500).astype(np.float32))
    result = run(mosaic, plots=write_plots(tmp_path / "plots.gpkg"))
    names, before = list(direct(values)), layer(result, "plants")
    with editing(Survey(result.folder / "survey.gpkg")) as edit:
        edit.reshape("plants", 15, before.geometry[15].buffer(0.05))
    plants, plots = layer(orthoseg.analyze(result.folder), "plants"), layer(result, "plots")
    assert plants["ndvi"][15] < before["ndvi"][15] - 0.1
    assert_direct(plants.loc[[15]], values, names)

    mosaic.unlink()
    with editing(Survey(result.folder / "survey.gpkg")) as edit:
        edit.reshape("plants", 16, before.geometry[16].buffer(0.01))
    plants.loc[16, names] = np.nan
    assert layer(orthoseg.analyze(result.folder), "plants")[names].equals(plants[names])
    assert layer(result, "plots")[names].equals(plots[names])
    assert (result.folder / "ndvi_map.tif").is_file()


def test_a_large_patchy_plot_is_sampled_until_its_mean_is_sure(tmp_path, monkeypatch):
    monkeypatch.setattr(canopy, "_BLOCK_PX", 20)
    values = np.where(np.arange(400)[:, None] < 170, LEAF, SOIL) + np.zeros((320, 1, 1))
    with open_mosaic(write(tmp_path / "a.tif", values[..., :3].astype(np.uint8))) as mosaic:
        table, _ = canopy.measure_plots(mosaic, np.array([mosaic.extent]), silent)
    assert table["exg"][0] == pytest.approx(direct(values)["exg"].mean(), abs=0.005)


def write_models(folder, height):
    """On a slope."""
    ground = 100 + 0.001 * np.arange(400) + np.zeros((320, 1))
    grids = {"dsm": ground + height, "dtm": ground}
    return {n: write_raster(folder / f"{n}.tif", grid[..., None]) for n, grid in grids.items()}


@pytest.mark.parametrize("models", [("dsm", "dtm"), ("dsm",)])
def test_plots_have_the_heights_of_their_pixels(tmp_path, models):
    height = np.zeros((320, 400))
    height[40:280, 40:200], height[40:280, 200:264] = 0.3, 0.8
    files = {name: path for name, path in write_models(tmp_path, height).items() if name in models}
    mosaic = write(tmp_path / "field.tif", field()[..., :3].astype(np.uint8))
    result = run(mosaic, plots=write_plots(tmp_path / "plots.gpkg"), **files)
    names = ["height_p50_m", "height_p75_m", "height_p95_m", "canopy_volume_m3"]
    right = np.array([[0.3, 0.3, 0.3, 0.3 * 3.84], [0, 0.8, 0.8, 0.8 * 1.536]])
    assert layer(result, "plots")[names].to_numpy() == pytest.approx(right, abs=0.03)
    files["dsm"].unlink()
    kept = layer(orthoseg.analyze(result.folder), "plots")[names].to_numpy()
    assert kept == pytest.approx(right, abs=0.03)


@pytest.mark.parametrize("bands", [3, 5])
def test_the_small_plant_and_the_yellow_one_are_weak(tmp_path, bands):
    mosaic = write(tmp_path / "field.tif", field(weak=True)[..., :bands].astype(np.uint8))
    result = run(mosaic, count_all=True)
    weak = layer(result, "weak_plants").set_index("weak_because")
    assert sorted(weak.index) == ["pale", "small"] and result.summary["weak_plants"] == 2
    for why, at in (("small", SMALL_AT), ("pale", PALE_AT)):
        assert weak.geometry[why].distance(shapely.Point(place(at))) < 0.02
    plants = layer(result, "plants")
    assert plants["vigour_rank"][plants["weak"]].tolist() == [0, 0]
    assert plants["vigour_rank"].max() == 100
    assert len(pd.read_csv(result.folder / "weak_plants.csv")) == 2
    assert "2 are weak" in visible_text(result.folder / "report.html")


def test_an_even_stand_has_no_weak_plant_though_the_edge_cuts_some(tmp_path):
    result = run(write(tmp_path / "a.tif", field()[:, :378, :3].astype(np.uint8)), count_all=True)
    assert result.summary["weak_plants"] == 0
    assert layer(result, "plants")["vigour_rank"].isna().sum() == 8
    assert "None is weak" in visible_text(result.folder / "report.html")


@pytest.mark.parametrize("predictor", ["volume", "ndvi", "area-ndvi"])
def test_weight_is_fitted_to_height_or_an_index_and_saved(tmp_path, predictor):
    values = field()
    height = (values[..., 0] < 90) * (0.2 + np.arange(400) // 40 * 0.05)
    files = write_models(tmp_path, height)
    mosaic = write(tmp_path / "field.tif", (values / 500).astype(np.float32))
    plants = layer(first := run(mosaic, **files), "plants")
    weight = {
        "volume": 900 * plants["area_m2"] * plants["height_m"],
        "ndvi": 300 * plants["ndvi"] - 100,
        "area-ndvi": 900 * plants["area_m2"] * plants["ndvi"],
    }[predictor]
    centres = plants.centroid
    harvest = pd.DataFrame({"x": centres.x, "y": centres.y, "dry_weight_g": weight})
    harvest[::3].to_csv(tmp_path / "harvest.csv", index=False)
    orthoseg.analyze(first.folder, harvest=tmp_path / "harvest.csv", predictor=predictor)
    assert layer(first, "plants")["dry_weight_g"].tolist() == pytest.approx(weight.tolist(), 1e-3)
    again = orthoseg.run(mosaic, tmp_path / "again", model="greenness", fit=first.folder, **files)
    total_kg = again.summary["yield_kg"]["by_regression"]["estimate"]
    assert total_kg == pytest.approx(weight.sum() / 1000, 1e-3)

    photo = write(tmp_path / "photo.tif", values[..., :3].astype(np.uint8))
    with pytest.raises(orthoseg.OrthosegError, match="--dsm" if predictor == "volume" else "nir"):
        orthoseg.run(photo, tmp_path / "refused", model="greenness", fit=first.folder)
    assert not (tmp_path / "refused" / "survey.gpkg").exists()


def test_indices_across_seams_come_from_the_pixels_that_the_run_holds(tmp_path, monkeypatch):
    """In 16 bits, and in pixels that are not square."""
    measure_again, again = traits._colours, []
    monkeypatch.setattr(traits, "_colours", lambda m, o: again.extend(o) or measure_again(m, o))
    values, transform = np.tile(field(), (2, 2, 1)), Affine(1e-7, 0, 9, 0, -1e-7, 45)
    stored = (values[..., :3] * 100).astype(np.uint16)
    mosaic = write(tmp_path / "field.tif", stored, transform=transform, crs=4326)
    plants = layer(run(mosaic, tile_size=512), "plants")
    assert len(plants) == 320 and not again
    assert_direct(plants[::7], values, ["exg", "vari"], transform)
