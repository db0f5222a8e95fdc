"""What becomes of plants, with flights drawn in memory."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.spatial.distance import cdist

from orthoseg.tracking.fates import Evidence, Seen, Status, follow
from orthoseg.tracking.identity import Marked, inherit_ids
from orthoseg.tracking.rates import Tally, measures_by_date, names_of
from orthoseg.tracking.scenes import Pattern
from orthoseg.tracking.spots import plant_cover, sample_discs
from tests.flown_fields import LEAF, Day, grid

FIELD = Day(grid(8, 8, (0.6, 0.6)), bounds=(-3, -3, 3, 3))


@dataclass
class Flight:
    """`day` is what was there, and `xy` and `radius_m` are what a model found."""

    day: Day
    xy: np.ndarray
    radius_m: np.ndarray
    has_pixels: bool = True
    is_closed: bool = False
    slack_m = 0.02

    def evidence(self, xy, radius_m):
        inside = np.c_[cdist(xy, self.xy) < self.radius_m, np.ones(len(xy), bool)].argmax(axis=1)
        within = np.where(inside < len(self.xy), inside, -1)
        imaged = shapely.contains_xy(shapely.box(*self.day.bounds), *xy.T)
        return Evidence(imaged, within, np.zeros(len(xy)), np.zeros(len(xy), bool))

    def surroundings(self, xy, radius_m):
        return sample_discs(self.day.flown().picture, xy, radius_m)

    def cover(self, xy, radius_m, is_well_found):
        if not self.has_pixels:
            return np.full((len(xy), 2), np.nan)
        picture, plants = self.day.flown().picture, Pattern(self.xy, self.radius_m, None)
        return plant_cover(
            lambda *discs: sample_discs(picture, *discs), plants, xy, radius_m, is_well_found
        )


def flight(day=FIELD, absent=(), missed=(), **facts):
    rows = np.arange(len(day.xy))
    there = ~np.isin(rows, absent)
    found = there & ~np.isin(rows, missed) & (day.xy[:, 0] < day.bounds[2])
    radii, leaf = (
        np.broadcast_to(day.radius_m, len(rows)),
        np.broadcast_to(day.leaf, (len(rows), 3)),
    )
    shown = day.but(xy=day.xy[there], radius_m=radii[there], leaf=leaf[there])
    return Flight(shown, day.xy[found], radii[found], **facts)


def stories(tracks, plant):
    rows = np.linalg.norm(tracks.xy - FIELD.xy[plant], axis=1) < 0.1
    return [", ".join(story) for story in names_of(Status, tracks.status[rows])]


@pytest.mark.parametrize(
    "look", [{}, {"leaf": (110, 30, 60)}, {"leaf": (25, 70, 30), "ground": (110, 160, 70)}],
    ids=["green", "red", "on grass"],
)  # fmt: skip
def test_a_miss_is_no_death_and_no_birth(look):
    day = FIELD.but(**look)
    later = flight(day.but(radius_m=0.12, light=0.8), absent=[1], missed=[2])
    tracks = follow([flight(day, absent=[3], missed=[4]), later])
    assert len(tracks.xy) == 64
    assert [stories(tracks, plant) for plant in (1, 2, 3, 4)] == [
        ["present, gone"], ["present, present"], ["not yet, new"], ["present, present"],
    ]  # fmt: skip


def test_a_red_variety_among_green_ones_can_die_and_a_ripe_crop_does_not():
    mixed = FIELD.but(leaf=np.where(np.arange(64)[:, None] < 8, (110, 30, 60), LEAF))
    tracks = follow([flight(mixed), flight(mixed, absent=[1], missed=[2])])
    assert np.flatnonzero(tracks.status[:, 1] == Status.GONE).tolist() == [1]
    tracks = follow([flight(), flight(FIELD.but(leaf=(200, 90, 20)), absent=[1], missed=[2])])
    assert np.flatnonzero(tracks.status[:, 1] == Status.GONE).tolist() == [1]


STRAW, GOLD = (170, 125, 80), (210, 170, 40)


def coloured(plants, colour):
    return FIELD.but(leaf=np.where(np.isin(np.arange(64), plants)[:, None], colour, LEAF))


def gone(tracks, at=-1):
    return np.flatnonzero(tracks.status[:, at] == Status.GONE).tolist()


def test_a_crop_that_ripens_unseen_lives_on_but_for_its_gaps():
    ripe = flight(FIELD.but(leaf=STRAW), absent=[1, 30], missed=range(64))
    tracks = follow([flight(), ripe, flight(absent=range(64))])
    assert gone(tracks, 1) == gone(tracks, 2) == [1, 30]
    assert (tracks.seen[:, 1] == Seen.TURNED_COLOUR).sum() == 62


def test_an_early_variety_ripens_but_a_cleared_patch_and_a_lone_brown_plant_are_gone():
    early, cleared = list(range(16)), list(range(52, 56)) + list(range(60, 64)) + [45, 46, 47]
    later = flight(coloured([*early, 41], STRAW), absent=cleared, missed=[*early, 41])
    assert gone(follow([flight(), later])) == sorted([41, *cleared])


def test_a_field_that_was_cleared_is_gone():
    assert len(gone(follow([flight(), flight(absent=range(64))]))) == 64


@pytest.mark.parametrize("day", [coloured([2], GOLD), FIELD.but(leaf=(135, 125, 115))])
def test_a_yellow_plant_or_one_in_a_haze_is_not_gone(day):
    assert gone(follow([flight(), flight(day, absent=[1], missed=[2])])) == [1]


def test_trees_that_shed_their_leaves_are_not_replanted():
    winter = flight(absent=range(64))
    tracks = follow([flight(), winter, winter, flight(absent=[7])])
    assert len(tracks.xy) == 64 and gone(tracks) == [7]


def test_a_clod_that_was_once_counted_does_not_die():
    first = flight(absent=[5])
    first.xy, first.radius_m = FIELD.xy, np.full(64, 0.1)
    tracks = follow([first, flight(absent=[5])])
    assert not (tracks.status == Status.GONE).any() and tracks.seen[5, 1] == Seen.ASSUMED


def test_the_dates_around_tell_a_hidden_plant_from_a_replanted_one():
    small = FIELD.but(radius_m=np.where(np.arange(64) == 3, 0.05, 0.1))
    days = [flight(), flight(absent=[1, 2, 3]), flight(small, absent=[2]), flight()]
    tracks = follow(days)
    assert stories(tracks, 1) == ["present, present, present, present"]
    assert stories(tracks, 2) == ["present, gone, gone, gone", "not yet, not yet, not yet, new"]
    assert stories(tracks, 3) == ["present, gone, gone, gone", "not yet, not yet, new, present"]


def test_without_pixels_a_death_takes_two_dates():
    days = [flight(absent=gone, has_pixels=False) for gone in ([], [1], [1, 2])]
    assert [stories(follow(days), n) for n in (1, 2)] == [
        ["present, gone, gone"], ["present, present, present"],
    ]  # fmt: skip


def test_plants_that_merge_share_their_outline_and_a_closed_canopy_kills_none():
    first = flight(FIELD.but(radius_m=np.where(np.arange(64) == 0, 0.2, 0.1)))
    merged = flight(FIELD.but(radius_m=0.25), missed=[1])
    merged.xy[0], merged.radius_m[0] = FIELD.xy[:2].mean(axis=0), 0.4
    invented = np.random.default_rng(0).uniform(-2, 2, (20, 2))
    closed = Flight(FIELD.but(ground=LEAF), invented, np.full(20, 0.05), is_closed=True)
    tracks = follow([first, merged, closed])
    assert len(tracks.xy) == 64 and (tracks.status == Status.PRESENT).all()
    assert tracks.plant[:2, 1].tolist() == [0, 0] and (tracks.seen[:2, 1] == Seen.MERGED).all()
    assert tracks.share[:2, 1] == pytest.approx([0.8, 0.2])


def test_a_torn_mosaic_is_no_die_off():
    torn = FIELD.but(xy=FIELD.xy + (FIELD.xy[:, :1] > 0) * 0.3)
    tracks = follow([flight(), flight(torn)])
    assert not np.isin(tracks.status, [Status.GONE, Status.NEW]).any()


def test_survival_and_growth_leave_out_ground_that_was_not_imaged():
    west = FIELD.but(bounds=(-3, -3, 0, 3), radius_m=0.15)
    days = [flight(), flight(west, absent=range(0, 64, 8)), flight(absent=range(0, 64, 8))]
    tracks = follow(days)
    assert stories(tracks, 7) == ["present, not imaged, present"]
    plants = [pd.DataFrame({"area_m2": np.pi * day.radius_m**2}) for day in days]
    tally = Tally(tracks.status, (tracks.xy[:, 0] > 0).astype(int), 2)
    tables = [tally.add(*each) for each in enumerate(measures_by_date(tracks, plants, [0, 10, 30]))]
    assert tables[1].loc[0, ["gone_plants", "survival_percent"]].tolist() == [8, 75]
    assert tables[1].loc[0, "relative_growth_per_day"] == pytest.approx(np.log(2.25) / 10)
    assert tables[1].loc[1].isna().all()
    assert tables[2]["survival_percent"].tolist() == [75, 100]


def test_a_plant_that_an_edge_cuts_has_not_shrunk():
    tracks = follow([flight()] * 3)
    plants = [
        pd.DataFrame({"area_m2": area, "is_cut": area < 1}, range(64)) for area in (1, 0.5, 3)
    ]
    rates = [t["area_growth_m2_per_day"][0] for t in measures_by_date(tracks, plants, [0, 10, 20])]
    assert rates == pytest.approx([np.nan, np.nan, 0.1], nan_ok=True)


def test_ids_follow_their_plants_and_are_never_given_again():
    sizes = np.full(3, 0.1)
    then = Marked(FIELD.xy[:3], sizes, np.array([7, 8, 9]))
    now = Marked(FIELD.xy[[2, 5, 0]] + 0.02, sizes, np.arange(3))
    assert inherit_ids(3, [(then, now)], 12).tolist() == [9, 13, 7]


def test_a_plant_that_leans_off_its_spot_is_the_same_plant():
    leaning = FIELD.but(xy=FIELD.xy + (np.arange(64) == 9)[:, None] * [0.17, 0])
    tracks = follow([flight(), flight(leaning)])
    assert len(tracks.xy) == 64 and (tracks.status == Status.PRESENT).all()
