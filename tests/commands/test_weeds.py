"""Weed maps and spray zones of a drawn field, with a mat of green that no model outlined."""

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely

import orthoseg
from orthoseg.measure.weeds import spray_zones
from orthoseg.units import WeedLevel
from tests.surveyed_field import CRS, WEEDS, box, make_survey, point, write_features

MAT_M2 = 0.8 * 0.4


def zones(home):
    return pyogrio.read_dataframe(home / "spray_zones.shp").to_crs(CRS).union_all()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The mat lies between two rows, from (2.1, 1.8) to (2.9, 2.2)."""
    folder = tmp_path_factory.mktemp("weeds")
    make_survey(folder, paint=np.s_[190:210, 105:145])
    return folder / "survey"


def test_a_plain_run_sprays_what_the_model_did_not_outline(home):
    weeds = pyogrio.read_dataframe(home / "spray_zones.shp")
    assert weeds.crs == "EPSG:4326" and weeds["rate"].tolist() == [100]
    assert zones(home).symmetric_difference(box(1.75, 0.75, 3.25, 3.25)).area < 0.01
    with rasterio.open(home / "weed_cover.tif") as cover:
        assert cover.read(1)[:6, :8].sum() / 100 == pytest.approx(MAT_M2 + WEEDS * 0.0028, rel=0.02)
    with rasterio.open(home / "weed_density.tif") as density:
        assert density.read(1)[:6, :8].sum() == pytest.approx(WEEDS, rel=0.01)


def test_a_level_of_density_within_a_field_that_is_not_all_imaged(home, tmp_path):
    field = write_features(tmp_path / "field.gpkg", [box(-2, 0, 4, 6)])
    result = orthoseg.analyze(home, weed_level="0.5/m2", boundary=field)
    weeds, sprayed = result.summary["weeds"], zones(home)
    assert weeds["plants"] == 5 and sprayed.contains(point(0.4, 0.95))
    assert sprayed.contains(point(2.5, 2)) and box(0, 0, 4, 6).buffer(0.01).contains(sprayed)
    assert weeds["treat_m2"] == pytest.approx(sprayed.area, rel=0.01)
    assert weeds["saved_percent"] == pytest.approx(100 - 100 * sprayed.area / 24, abs=0.5)
    assert weeds["unseen_m2"] == pytest.approx(12, rel=0.01)
    assert "weeds.unseen" in {notice.code for notice in result.notices}

    mosaic = (home.parent / "mosaic.tif").rename(tmp_path / "away")
    orthoseg.analyze(home)
    mosaic.rename(home.parent / "mosaic.tif")
    assert zones(home).equals(sprayed) and (home / "weed_cover.tif").exists()

    weeds = orthoseg.analyze(home, weed_level=50).summary["weeds"]
    assert weeds["saved_percent"] == 100 and not (home / "spray_zones.shp").exists()


def test_grass_between_the_plants_is_not_mapped_unasked(tmp_path):
    _, summary = make_survey(tmp_path, paint=np.s_[:, :])
    assert "weeds" not in summary


def test_zones_bridge_narrow_gaps_and_spare_holes_but_not_pinholes():
    cells = shapely.box([0, 2, 8], 0, [1, 3, 9], 1)
    imaged = shapely.box(0, -5, 20, 5) - shapely.box(0.5, 0.5, 0.6, 0.6) - shapely.box(8, 0, 9, 1)
    joined, ring = spray_zones(cells, imaged, None)
    assert joined.area == pytest.approx(3.25 * 1.5) and ring.area == pytest.approx(1.25)
    assert not len(spray_zones(cells[:0], imaged, None))


def test_levels_as_people_type_them():
    assert {WeedLevel.of(typed) for typed in (2.5, "2,5 %", "2.5")} == {WeedLevel(2.5, False)}
    assert {WeedLevel.of(typed) for typed in ("3/m²", "3 plants per m2")} == {WeedLevel(3, True)}
    for typed in ("100%", "-1", "5cm", ""):
        with pytest.raises(orthoseg.OrthosegError, match="--weed-level"):
            WeedLevel.of(typed)
