import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree

from orthoseg.measure.gaps import describe_stand, number_sites
from orthoseg.measure.rows import find_rows
from orthoseg.measure.sites import MISSING, OUTSIDE, XY_M, find_sites
from tests.measure.planting import GROUND, planting, turn

EVERYWHERE = shapely.box(-999, -999, 999, 999)


def stand_of(xy, ground=EVERYWHERE, spacing_m=None):
    found = find_sites(find_rows(xy, np.ones(len(xy))), ground, spacing_m)
    found.empty.loc[~shapely.intersects_xy(ground, *found.empty[XY_M].values.T), "state"] = OUTSIDE
    sites = number_sites(found)
    stand = describe_stand(found, sites, GROUND, ground, spacing_inferred=spacing_m is None)
    return stand, sites.loc[sites["state"] == MISSING, XY_M].to_numpy()


def found_and_false(found, missing, step_m=0.25):
    return (
        np.mean(KDTree(found).query(missing)[0] < step_m / 2),
        np.mean(KDTree(missing).query(found)[0] > step_m / 2),
    )


@pytest.mark.parametrize("emergence", [0.95, 0.7, 0.4])
@pytest.mark.parametrize("degrees, aligned", [(0, True), (37, False), (90, False), (151, True)])
def test_missing_plants_are_found_at_any_angle(emergence, degrees, aligned):
    sown, up = planting(degrees, emergence=emergence, aligned=aligned)
    sown = turn(sown, degrees)
    stand, places = stand_of(sown[up])
    found, false = found_and_false(places, sown[~up])
    assert found >= 0.95 and false <= 0.05
    assert len(stand.rows) == 20
    assert stand.gaps["missing"].sum() == stand.missing_plants == len(places)
    assert abs((stand.bearing_deg - 90 + degrees + 90) % 180 - 90) < 0.5
    assert stand.row_spacing_m == pytest.approx(0.75, rel=0.02)
    assert stand.spacing_m == pytest.approx(0.25, rel=0.03) and stand.spacing_inferred


@pytest.mark.parametrize("emergence", [0.9, 0.4])
def test_alleys_and_unimaged_ground_are_not_gaps(emergence):
    sown, up = planting(1, sites=120, emergence=emergence)
    hole = shapely.Point(20, 7).buffer(2)
    there = (sown[:, 0] % 7.5 < 6.5) & ~shapely.contains_xy(hole, *sown.T)
    _, places = stand_of(sown[there & up], EVERYWHERE.difference(hole), spacing_m=0.25)
    found, false = found_and_false(places, sown[there & ~up])
    assert found >= 0.95 and false <= 0.05


def test_plants_missing_beside_a_narrow_alley_are_found():
    sown, up = planting(7, sites=48, step_m=0.48, emergence=0.75, aligned=True)
    sown[:, 0] += np.arange(len(sown)) % 48 // 6 * 0.6
    found, false = found_and_false(stand_of(sown[up], spacing_m=0.48)[1], sown[~up], 0.48)
    assert found >= 0.95 and false <= 0.05


def test_a_slanting_edge_is_no_gap():
    sown, _ = planting(8)
    assert stand_of(sown[sown[:, 0] > 0.6 * sown[:, 1]])[0].missing_plants <= 2


def test_a_long_gap_does_not_break_its_row():
    sown, up = planting(2, sites=200, emergence=1)
    up[1030:1110] = False
    stand, _ = stand_of(sown[up])
    assert len(stand.rows) == 20
    assert stand.gaps["missing"].max() == pytest.approx(80, abs=1)


def test_bent_rows_are_followed():
    sown, up = planting(3, sites=300, bend_m=2.0)
    stand, places = stand_of(sown[up])
    found, false = found_and_false(places, sown[~up])
    assert len(stand.rows) == 20 and found >= 0.95 and false <= 0.05


def test_blocks_may_run_in_different_directions():
    first, second = planting(4)[0], turn(planting(5, rows=12)[0], 60) + np.array([40, 0])
    xy = np.concatenate([first, second])
    blocks = find_rows(xy, np.ones(len(xy)))
    assert [len(block.rows) for block in blocks] == [20, 12]
    assert [round(block.bearing_deg) for block in blocks] == [90, 30]


def test_small_weeds_between_rows_are_in_no_row():
    sown, up = planting(6, emergence=0.6)
    weeds = np.random.default_rng(0).random((1500, 2)) * [20, 15]
    areas = np.repeat([0.02, 0.001], [up.sum(), len(weeds)])
    (block,) = find_rows(np.concatenate([sown[up], weeds]), areas)
    assert np.sum(block.plants < up.sum()) >= 0.99 * up.sum()
    assert np.sum(block.plants >= up.sum()) <= 0.3 * len(weeds)


@pytest.mark.parametrize("count", [0, 5, 15, 40, 150, 2000])
def test_scattered_and_clumped_plants_have_no_rows(count):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        scattered = rng.random((count, 2)) * 30
        clumped = rng.choice(rng.random((8, 2)) * 30, count) + rng.normal(0, 0.6, (count, 2))
        assert find_rows(scattered, rng.lognormal(size=count)) == []
        assert find_rows(clumped, np.ones(count)) == []


ORCHARD = {"rows": 20, "sites": 30, "row_m": 6, "step_m": 4, "aligned": True}


def assert_found(sown, up, planted=True, step_m=0.25, **given):
    found, false = found_and_false(
        stand_of(sown[planted & up], **given)[1], sown[planted & ~up], step_m
    )
    assert found >= 0.95 and false <= 0.05


def test_empty_rows_are_missing_but_not_beds_tramlines_or_lanes():
    sown, up = planting(1, rows=50, sites=40)
    row, sown = np.arange(len(sown)) // 40, turn(sown, 33)
    assert_found(sown, up & ~np.isin(row, [7, 12, 13]))
    assert_found(sown, up & (row != 11), row % 5 != 4)
    assert_found(sown, up, ~np.isin(row % 16, [6, 8]))
    assert_found(sown, up, (row < 20) | (row > 25))


def test_an_empty_row_of_a_square_grid_may_run_either_way():
    sown, up = planting(2, **ORCHARD | {"row_m": 4})
    for line in np.divmod(np.arange(len(sown)), 30):
        assert_found(sown, up & (line != 7), step_m=4)


def test_a_slanting_road_and_a_winding_gully_are_no_gaps_but_a_dead_patch_is():
    sown, up = planting(4, rows=30, sites=160)
    x, y = (sown - [20, 11]).T
    assert_found(sown, up, np.abs(x + y) > 2)
    assert_found(sown, up, np.abs(x - 3 * np.sin(y / 6)) > 1.2)
    assert_found(sown, up & (np.hypot(x, y) > 4))


@pytest.mark.parametrize("spacing_m", [None, 4])
@pytest.mark.parametrize("offset", [(0, 120), (132, 0)])
def test_each_part_of_an_orchard_keeps_its_own_spacing(offset, spacing_m):
    (wide, up), (close, also_up) = planting(5, **ORCHARD), planting(6, **ORCHARD | {"step_m": 2.5})
    assert_found(np.r_[wide, close + offset], np.r_[up, also_up], step_m=3, spacing_m=spacing_m)


@pytest.mark.parametrize("degrees", [88, 92])
def test_rows_that_run_about_north_are_numbered_from_the_south(degrees):
    xy = turn(planting(7, rows=6, sites=20)[0], degrees)
    (block,) = find_rows(xy, np.ones(len(xy)))
    assert all((np.diff(xy[row.plants, 1]) > 0).all() for row in block.rows)
