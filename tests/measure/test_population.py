import numpy as np
import pytest

from orthoseg.measure.population import other_plants

GREEN, SOIL = (60, 130, 50), (130, 110, 90)
MID_ROW = np.array([0, 0.375])


def group(rng, xy, area, score, colour=GREEN):
    """Rows of x, y, area, score, red, green and blue."""
    count = len(xy)
    areas, scores = area * rng.lognormal(0, 0.2, count), score + rng.normal(0, 0.04, count)
    return np.column_stack([xy, areas, scores, rng.normal(colour, 3, (count, 3))])


def sites(rng, rows=12, along=30, step=0.4, spacing=0.75):
    grid = np.indices((along, rows)).reshape(2, -1).T * (step, spacing)
    return grid + rng.normal(0, 0.015, grid.shape)


def shares_set_aside(*groups, turn_deg=25):
    every = np.concatenate(groups)
    turned = (every[:, 0] + 1j * every[:, 1]) * np.exp(1j * np.radians(turn_deg))
    xy = np.column_stack([turned.real + 500_000, turned.imag + 5_000_000])
    other = other_plants(xy, every[:, 2], every[:, 3], every[:, 4:])
    return [part.mean() for part in np.split(other, np.cumsum(list(map(len, groups)))[:-1])]


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.mark.parametrize("weed_count", [60, 400, 1500])
def test_weeds_all_over_a_crop_are_set_aside(rng, weed_count):
    weeds = group(rng, rng.uniform(0, (11.6, 8.3), (weed_count, 2)), 0.002, 0.55)
    crop, weeds = shares_set_aside(group(rng, sites(rng), 0.05, 0.7), weeds)
    assert crop == 0 and weeds > 0.9


@pytest.mark.parametrize("late_share", [0.1, 0.5, 0.85])
def test_late_seedlings_in_a_row_count_though_weeds_look_the_same(rng, late_share):
    places = sites(rng)
    late = rng.random(len(places)) < late_share
    between = sites(rng, rows=11)[::3] + MID_ROW + rng.uniform(-0.2, 0.2, (110, 2))
    crop, seedlings, weeds = shares_set_aside(
        group(rng, places[~late], 0.05, 0.7),
        group(rng, places[late], 0.003, 0.5),
        group(rng, between, 0.003, 0.5),
    )
    assert crop == 0 and seedlings < 0.06 and weeds > 0.85


@pytest.mark.parametrize(
    "is_young",
    [
        lambda x, y: abs(y - 30) < 1,
        lambda x, y: y > 25,
        lambda x, y: x > 60,
        lambda x, y: (x + 3 * y) % 40 < 8,
    ],
    ids=["a row", "a block beside", "a block at the end", "replanted"],
)
def test_young_trees_in_an_orchard_count(rng, is_young):
    places = sites(rng, 14, 30, 4, 6) + rng.normal(0, 0.15, (420, 2))
    young = is_young(*places.T)
    old, young = shares_set_aside(
        group(rng, places[~young], 9, 0.75), group(rng, places[young], 0.5, 0.5)
    )
    assert old == 0 and young < 0.03


def test_a_large_weed_between_the_rows_goes_by_its_colour(rng):
    between = sites(rng, rows=11)[::20] + MID_ROW
    crop, weeds = shares_set_aside(
        group(rng, sites(rng), 0.05, 0.7), group(rng, between, 0.05, 0.7, (110, 70, 100))
    )
    assert crop == 0 and weeds == 1


@pytest.mark.parametrize("skew", [1, 2], ids=["as many of each size", "mostly young"])
def test_a_wild_population_of_all_sizes_counts_whole(rng, skew):
    rank = rng.random(400) ** skew
    area, score = 0.001 * 75**rank, 0.5 + 0.15 * rank + rng.normal(0, 0.07, 400)
    assert shares_set_aside(group(rng, rng.uniform(0, 20, (400, 2)), area, score))[0] <= 0.03


@pytest.mark.parametrize(("count", "colour"), [(30, GREEN), (150, SOIL), (900, GREEN)])
def test_specks_among_scattered_plants_are_set_aside(rng, count, colour):
    plants, specks = shares_set_aside(
        group(rng, rng.uniform(0, 20, (200, 2)), 0.05, 0.65),
        group(rng, rng.uniform(0, 20, (count, 2)), 0.002, 0.42, colour),
    )
    assert plants == 0 and specks > 0.95


def test_a_few_trees_beside_a_field_do_not_make_weeds_of_its_crop(rng):
    trees = group(rng, rng.uniform((20, 0), (60, 40), (5, 2)), 30, 0.8)
    assert shares_set_aside(group(rng, sites(rng), 0.01, 0.55), trees)[0] == 0


def test_neither_order_nor_added_plants_change_the_answer(rng):
    weeds = group(rng, rng.uniform(0, 9, (200, 2)), 0.004, 0.5)
    every = np.concatenate([group(rng, sites(rng), 0.05, 0.7), weeds])
    added = np.column_stack([rng.uniform(0, 9, (20, 2)), np.full((20, 5), np.nan)])
    order = rng.permutation(len(every))
    first, second = (
        other_plants(rows[:, :2], rows[:, 2], rows[:, 3], rows[:, 4:])
        for rows in (every, np.concatenate([every[order], added]))
    )
    assert first.any() and second.tolist() == [*first[order], *[False] * 20]


@pytest.mark.parametrize("count", [0, 1, 12, 40])
def test_plants_that_are_all_alike_and_colourless_all_count(count):
    xy, ones = np.column_stack([np.arange(count), np.zeros(count)]), np.ones(count)
    assert not other_plants(xy, ones, ones, np.full((count, 3), np.nan)).any()


@pytest.mark.parametrize("count", [3, 40])
def test_weak_detections_count_only_near_sure_ones_or_in_rows(rng, count):
    def weak(xy):
        return group(rng, xy, 0.05, 0.25)

    scattered = rng.uniform(0, 8, (count, 2))
    sure = group(rng, rng.uniform(0, 8, (60, 2)), 0.05, 0.7)
    assert shares_set_aside(weak(scattered)) == [1]
    assert shares_set_aside(sure, weak(scattered), weak(scattered + 50)) == [0, 0, 1]
    assert shares_set_aside(weak(sites(rng))) == [0]


def test_a_small_weedy_plot_keeps_its_count_when_the_pixels_change_a_little(rng):
    places = sites(rng, 4, 14)[rng.random(56) < 0.7]
    rank, weeds = rng.random(len(places)), rng.uniform(0, (5.2, 2.3), (70, 2))
    crop = group(rng, places, 0.006 * 12**rank, 0.6 + 0.15 * rank)
    every = np.concatenate([crop, group(rng, weeds, 0.002 * 4 ** rng.random(70), 0.52)])
    counts = []
    for _ in range(6):
        seen = every + rng.normal(0, (0.003, 0.003, 0, 0.02, 1, 1, 1), every.shape)
        area = seen[:, 2] * rng.lognormal(0, 0.06, len(seen))
        counts.append(np.count_nonzero(~other_plants(seen[:, :2], area, seen[:, 3], seen[:, 4:])))
    assert np.ptp(counts) <= 3 and np.mean(counts) == pytest.approx(len(crop), rel=0.15)


def test_rows_of_smaller_plants_beside_a_few_large_ones_count(rng):
    large = group(rng, rng.uniform((30, 0), (60, 40), (7, 2)), 0.05, 0.7)
    rows = group(rng, sites(rng, 5, 30), 0.01, 0.6)
    large[:, 2], rows[:, 2] = [0.05, *[0.252] * 6], 0.01
    assert shares_set_aside(large, rows) == [0, 0]
