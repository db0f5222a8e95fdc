import numpy as np
import pytest

from orthoseg.measure.lookalikes import LEAST_CHANCE, Field, chances

THRESHOLD = 0.39
GREEN = np.array([0.28, 0.45, 5.4, 0.05, -0.08, 0.12, -0.4, 0.02])
CLOD = np.array([0.37, 0.33, 5.6, 0.05, 0.0, 0.0, -0.2, 0.02])
SITES = np.indices((30, 12)).reshape(2, -1).T * (40.0, 75.0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def group(rng, xy, score, area=500, colour=GREEN):
    """Rows of x, y, area, score and the eight colours."""
    count, noise = len(xy), [0.01, 0.01, 0.08, 0.01] * 2
    areas, scores = area * rng.lognormal(0, 0.25, count), score + rng.uniform(-0.04, 0.04, count)
    return np.c_[
        xy + rng.normal(0, 2, xy.shape), areas, scores, rng.normal(colour, noise, (count, 8))
    ]


def shares_counted(plants, *weak):
    rows = np.concatenate([plants, *weak])
    is_counted = np.arange(len(rows)) < len(plants)
    field = Field(rows[:, :2], rows[:, 2], rows[:, 3], rows[:, 4:], 0 * rows[:, 0], is_counted)
    passes = chances(field, THRESHOLD) >= LEAST_CHANCE
    return [part.mean() for part in np.split(passes, np.cumsum(list(map(len, weak)))[:-1])]


def test_in_rows_only_what_is_like_the_crop_counts(rng):
    sure, faint, empty = np.split(rng.permutation(SITES), [240, 300])
    plants, clods, specks = shares_counted(
        group(rng, sure, 0.6),
        group(rng, faint, 0.34),
        group(rng, empty, 0.34, colour=CLOD),
        group(rng, rng.uniform(0, 800, (60, 2)), 0.34, area=25),
    )
    assert plants > 0.9 and clods == 0 and specks < 0.05


def test_a_piece_of_a_counted_plant_does_not_count_again(rng):
    pieces = group(rng, SITES[::5] + np.array([12, 0]), 0.34, area=250)
    assert shares_counted(group(rng, SITES, 0.6), pieces)[0] < 0.1


@pytest.mark.parametrize("false_plants", [0, 5, 40])
def test_a_few_false_plants_on_empty_ground_vouch_for_nothing(rng, false_plants):
    false, weak = (
        group(rng, rng.uniform(0, 4000, (count, 2)), score)
        for count, score in ((false_plants, 0.44), (300, 0.34))
    )
    assert shares_counted(false, weak) == [0]


def test_whether_marginal_plants_passed_hardly_changes_the_rest(rng):
    sure, marginal, faint = np.split(rng.permutation(SITES), [200, 240])
    sure, marginal = group(rng, sure, 0.6), group(rng, marginal, THRESHOLD, area=300)
    faint = group(rng, faint, 0.33, area=130)
    passed, failed = (
        shares_counted(np.r_[sure, marginal], faint),
        shares_counted(sure, faint, marginal),
    )
    assert 0.2 < passed[0] < 0.95 and passed[0] == pytest.approx(failed[0], abs=0.15)
