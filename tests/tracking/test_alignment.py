"""A wrong alignment is worse than none. The soil changes between days unless a case says not."""

import numpy as np
import pytest

from orthoseg.tracking.alignment import align
from orthoseg.tracking.drift import Drift, fit_drift
from tests.flown_fields import Day, grid

PERFECT = Day(grid(12, 12))
ENDLESS = Day(grid(30, 30))
SOWN = Day(grid(40, 14, (0.25, 0.75), 0.03), 0.07, (-6, -6, 6, 6))
LARGE = Day(grid(160, 160, wobble_m=0.04), 0.1, (-42, -42, 42, 42), pixel_m=0.04)


def thinned(day, share=0.12):
    return day.but(xy=day.xy[np.random.default_rng(1).random(len(day.xy)) > share])


def error_m(first, later, **scenes):
    """At the worst of the plants that both show."""
    if (found := align(first.flown(**scenes), later.flown(**scenes))) is None:
        return None
    true = later.shown(first.xy)
    both = np.ones(len(true), bool)
    for day, xy in ((first, first.xy), (later, true)):
        both &= ((xy > day.bounds[:2]) & (xy < day.bounds[2:])).all(axis=1)
    return np.linalg.norm(found.drift.to_flight(first.xy) - true, axis=1)[both].max()


@pytest.mark.parametrize("scenes", [{}, {"picture": False}], ids=["both", "plants"])
def test_a_perfect_grid_is_told_by_its_ends(scenes):
    later = thinned(PERFECT).but(shift_m=(0.65, -0.55), turn_deg=1, radius_m=0.12, soil=1)
    assert error_m(PERFECT, later, **scenes) < 0.03


def test_a_perfect_grid_without_ends_is_told_by_its_soil_or_not_at_all():
    later = thinned(ENDLESS).but(shift_m=(0.65, -0.55), radius_m=0.12, light=0.7)
    assert error_m(ENDLESS, later) < 0.03
    assert error_m(ENDLESS, later.but(soil=1)) is None


def test_rows_turned_bent_and_half_imaged_in_other_pixels():
    later = thinned(SOWN).but(
        shift_m=(-2.3, 1.6), turn_deg=-3, bend_m=0.1, pixel_m=0.027, bounds=(-2, -6, 9, 8), soil=1
    )
    assert error_m(SOWN, later.but(radius_m=0.11)) < 0.07


def test_a_bend_of_several_spacings_is_followed_across_a_large_field():
    later = thinned(LARGE).but(shift_m=(2.2, 3.1), turn_deg=2, bend_m=0.8, soil=1)
    assert error_m(LARGE, later, picture=False) < 0.12


def test_bare_ground_is_aligned_by_its_soil_only():
    bare, later = SOWN.but(xy=SOWN.xy[:0]), SOWN.but(shift_m=(1.1, 0.4), turn_deg=0.5)
    found = align(bare.flown(), later.flown())
    assert found.by == "pictures" and abs(found.drift.shift - (1.1 + 0.4j)) < 0.03
    assert align(bare.flown(), later.but(soil=1).flown()) is None


def test_a_few_outlines_that_wander_do_not_move_what_the_soil_shows():
    first = Day(grid(5, 5, (1.5, 1.5), 0.1))
    # As a crop ripens, half of what is still green lies a little aside, and half anywhere.
    aside = np.where(np.arange(25)[:, None] % 2, (0.6, 0.6), (0.15, 0))
    noise = np.random.default_rng(0).normal(0, 0.05, (25, 2))
    later = first.but(xy=first.xy + aside + noise, shift_m=(0.4, -0.3))
    assert error_m(first, later) < 0.03


def test_rows_that_have_closed_into_hedges_give_no_place_along_them():
    hedges = Day(grid(400, 30, (0.04, 0.75)), 0.2)
    assert error_m(hedges, hedges.but(shift_m=(0.9, 0.85), soil=1), plants=False) is None


def test_another_field_sown_alike_is_not_this_one():
    first, other = (Day(grid(60, 20, (0.25, 0.75), 0.03, n), 0.07, soil=n) for n in (1, 2))
    assert error_m(thinned(first), other) is None


def test_a_drift_is_stored_undone_and_not_led_by_wrong_ties():
    site = grid(20, 20)
    true = PERFECT.but(shift_m=(3, -1), turn_deg=2, bend_m=0.2).shown(site)
    seen = true + np.random.default_rng(0).normal(0, 0.01, site.shape)
    seen[::17] += 0.5
    drift, error = fit_drift(site, seen, Drift())
    drift = Drift.read(drift.stored())
    assert error < 0.02 and np.abs(drift.to_flight(site) - true).max() < 0.06
    assert drift.to_site(drift.to_flight(site)) == pytest.approx(site, abs=1e-4)
