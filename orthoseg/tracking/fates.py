"""Link the plants of a site's flights into tracks, and decide what became of each.

Arrays have a row for each track and a column for each flight, in the order of their dates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.measure.zones import Indices
from orthoseg.tracking.pairs import LEAST_RADIUS_SHARE, pair_plants
from orthoseg.tracking.ripening import ripened
from orthoseg.tracking.spots import Samples

Flags = NDArray[np.bool_]
_PLANT_LIKE = 0.15
"""A plant that covered less of its own spot cannot be seen to have gone."""
_USUAL_COVER = 0.7
_BARE, _BARE_THOUGH_WEAK, _BARE_THOUGH_SEEDLING = 0.3, 0.12, 0.03
"""A spot is bare below these shares of the cover that the plant gave it."""
_REPLANTED_RADIUS = 0.7
_NEIGHBOURS = 16


class Seen(IntEnum):
    """What says that a plant was there. The last three say that nothing does."""

    DETECTED = 0
    MERGED = 1
    WEAK_DETECTION = 2
    PIXELS = 3
    OTHER_DATES = 4
    TURNED_COLOUR = 5
    ASSUMED = 6
    NO_PIXELS = 7
    BARE = 8
    NOT_IMAGED = 9


class Status(IntEnum):
    PRESENT = 0
    NEW = 1
    GONE = 2
    NOT_IMAGED = 3
    NOT_YET = 4


@dataclass(frozen=True)
class Evidence:
    """What a flight holds at some spots, besides the plants that it counts."""

    imaged: Flags
    within: Indices
    """The counted plant whose outline covers the spot, or -1."""
    weak_radius_m: Floats
    """Of a detection there that does not count, or 0."""
    rejected: Flags
    """A person deleted the detection there."""


class Witness(Protocol):
    """One flight, with its counted plants on the site."""

    xy: Floats
    radius_m: Floats
    slack_m: float
    """How far a place in it may be off."""
    is_closed: bool
    """Its canopy is closed, so that its outlines are not plants."""

    def evidence(self, xy: Floats, radius_m: Floats) -> Evidence: ...
    def cover(self, xy: Floats, radius_m: Floats, is_well_found: bool) -> Floats: ...
    def surroundings(self, xy: Floats, radius_m: Floats) -> Samples: ...


@dataclass(frozen=True)
class Tracks:
    xy: Floats
    """(T, 2): where each stands."""
    plant: NDArray[np.int32]
    """Its row among the flight's plants, or -1. Merged plants have the same."""
    seen: NDArray[np.int8]
    status: NDArray[np.int8]
    share: NDArray[np.float32]
    """Its part of that plant's outline."""
    unsettled: list[int]
    """For each flight, the plants that were spared because all around them seemed to move."""


def follow(flights: Sequence[Witness]) -> Tracks:
    xy, plant = _link(flights)
    radius_m = np.full(plant.shape, np.nan, np.float32)
    for at, flight in enumerate(flights):
        radius_m[plant[:, at] >= 0, at] = flight.radius_m[plant[plant[:, at] >= 0, at]]
    seen, within = _look_again(flights, xy, radius_m)
    unsettled = [_spare_misplaced(xy, seen, at) for at in range(len(flights))]
    origin, seen = _part_replanted(seen, radius_m)
    status = _statuses(seen)
    seen[(status <= Status.NEW) & (seen > Seen.ASSUMED)] = Seen.OTHER_DATES
    plant = np.where(seen == Seen.MERGED, within[origin], plant[origin])
    plant[(status > Status.NEW) | (seen > Seen.MERGED)] = -1
    share = _shares(plant, seen, radius_m[origin])
    return Tracks(xy[origin], plant, seen, status, share, unsettled)


def _link(flights: Sequence[Witness]) -> tuple[Floats, NDArray[np.int32]]:
    """A track stands where its smaller outlines do: a large one may be several plants'."""
    xy, radius_m, weight = np.empty((0, 2)), np.empty(0), np.empty(0)
    columns = []
    for flight in flights:
        track, own = pair_plants(xy, radius_m, flight.xy, flight.radius_m, flight.slack_m)
        more = flight.radius_m[own] ** -2.0
        weight[track] += more
        xy[track] += (flight.xy[own] - xy[track]) * (more / weight[track])[:, None]
        radius_m[track] = flight.radius_m[own]
        new = np.setdiff1d(np.arange(0 if flight.is_closed and len(xy) else len(flight.xy)), own)
        columns.append(np.r_[np.full(len(xy), -1), new].astype(np.int32))
        columns[-1][track] = own
        xy, radius_m = np.r_[xy, flight.xy[new]], np.r_[radius_m, flight.radius_m[new]]
        weight = np.r_[weight, flight.radius_m[new] ** -2.0]
    padded = [np.pad(column, (0, len(xy) - len(column)), constant_values=-1) for column in columns]
    return xy, np.column_stack(padded)


def _nearest_date(known: Flags) -> NDArray[np.int16]:
    """For each cell, the latest `known` column up to it, or else the first."""
    columns = np.where(known, np.arange(known.shape[1], dtype=np.int16), np.int16(-1))
    latest = np.maximum.accumulate(columns, axis=1)
    return np.where(latest < 0, known.argmax(axis=1)[:, None].astype(np.int16), latest)


def _look_again(
    flights: Sequence[Witness], xy: Floats, radius_m: Any
) -> tuple[NDArray[np.int8], NDArray[np.int32]]:
    """A spot is compared with itself, on the nearest date when the plant was found."""
    found = np.isfinite(radius_m)
    source = _nearest_date(found)
    size_m = np.take_along_axis(radius_m, source, axis=1)
    needed = ~found
    needed[np.nonzero(~found)[0], source[~found]] = True
    cover = np.full((*found.shape, 2), np.nan, np.float32)
    for at, flight in enumerate(flights):
        if (some := needed[:, at]).any():
            expected = found[:, at - 1 if at else 1]
            is_well_found = not flight.is_closed and found[expected, at].sum() > expected.sum() / 2
            sizes = np.maximum(size_m[some, at], flight.slack_m).astype(float)
            cover[some, at] = flight.cover(xy[some], sizes, bool(is_well_found))

    seen, within = np.zeros(found.shape, np.int8), np.full(found.shape, -1, np.int32)
    faded = np.zeros_like(found)
    for at, flight in enumerate(flights):
        if not len(missed := np.flatnonzero(~found[:, at])):
            continue
        there = flight.evidence(xy[missed], size_m[missed, at].astype(float))
        kind = (cover[missed, source[missed, at], 0] < 2 * _PLANT_LIKE).astype(int)
        now, then = cover[missed, at, kind], cover[missed, source[missed, at], kind]
        then = np.nan_to_num(then, nan=_USUAL_COVER)
        is_earlier = source[missed, at] > at
        is_weak = there.weak_radius_m > LEAST_RADIUS_SHARE * size_m[missed, at] * ~is_earlier
        least = np.select([~is_weak, is_earlier], [_BARE, _BARE_THOUGH_SEEDLING], _BARE_THOUGH_WEAK)
        rules = [
            (~there.imaged, Seen.NOT_IMAGED),
            ((then >= _PLANT_LIKE) & (now < least * then), Seen.BARE),
            (there.within >= 0, Seen.MERGED),
            (there.rejected, Seen.BARE),
            (is_weak, Seen.WEAK_DETECTION),
            (np.isnan(now), Seen.ASSUMED if flight.is_closed else Seen.NO_PIXELS),
            (now >= _BARE * np.maximum(then, _PLANT_LIKE), Seen.PIXELS),
        ]
        seen[missed, at] = np.select([r[0] for r in rules], [r[1] for r in rules], Seen.ASSUMED)
        within[missed, at] = there.within
        faded[missed, at] = (seen[missed, at] == Seen.BARE) & ~is_earlier & ~there.rejected
    known = np.logical_or.accumulate(found, axis=1) & (seen != Seen.NOT_IMAGED)
    samplers = [flight.surroundings for flight in flights]
    seen[ripened(samplers, xy, size_m, source, known, faded)] = Seen.TURNED_COLOUR
    return seen, within


def _spare_misplaced(xy: Floats, seen: NDArray[np.int8], at: int) -> int:
    """Where most plants vanish and as many appear beside them, a mosaic is torn, not the crop."""
    if not at:
        return 0
    before, now = seen[:, at - 1], seen[:, at]
    vanished = (before == Seen.DETECTED) & (now == Seen.BARE)
    appeared = (now == Seen.DETECTED) & (before == Seen.BARE)
    either = np.flatnonzero((before == Seen.DETECTED) | (now == Seen.DETECTED))
    if min(vanished.sum(), appeared.sum()) < _NEIGHBOURS / 2:
        return 0
    odd = np.flatnonzero(vanished | appeared)
    near = either[KDTree(xy[either], balanced_tree=False).query(xy[odd], _NEIGHBOURS)[1]]
    shares = vanished[near].mean(axis=1), appeared[near].mean(axis=1)
    middle = odd[(np.minimum(*shares) > 0.25) & (np.add(*shares) > 0.7)]
    torn = odd[np.isin(near, middle).any(axis=1)]
    lost, gained = torn[vanished[torn]], torn[appeared[torn]]
    seen[lost, at:] = np.where(seen[lost, at:] == Seen.BARE, Seen.NOT_IMAGED, seen[lost, at:])
    seen[gained, :at] = np.where(seen[gained, :at] == Seen.BARE, Seen.NOT_IMAGED, seen[gained, :at])
    return len(lost)


def _part_replanted(seen: NDArray[np.int8], radius_m: Any) -> tuple[Indices, NDArray[np.int8]]:
    """A plant on a spot that was bare twice, or a smaller one after once, is another plant.

    But where most plants come back together, no smaller, they had only shed their leaves.
    Returns the row that each track comes from, and what was seen of it.
    """
    origin = np.arange(len(seen))
    bare, last_m = np.zeros(len(seen), int), np.full(len(seen), np.nan)
    for at in range(seen.shape[1]):
        found, now_m = seen[:, at] == Seen.DETECTED, radius_m[origin, at]
        is_smaller = now_m < _REPLANTED_RADIUS * last_m
        again = found & np.isfinite(last_m)
        woke = again & (bare > 0) & ~is_smaller
        woke &= woke.sum() > max(again.sum() / 2, _NEIGHBOURS / 2)
        other = np.flatnonzero(again & ~woke & (bare + is_smaller >= 2))
        later = seen[other]
        later[:, :at], seen[other, at:] = Seen.BARE, Seen.BARE
        bare = np.r_[np.where(found, 0, bare + (seen[:, at] == Seen.BARE)), 0 * other]
        last_m = np.r_[np.where(found, now_m, last_m), now_m[other]]
        seen, origin = np.r_[seen, later], np.r_[origin, origin[other]]
    return origin, seen


def _statuses(seen: NDArray[np.int8]) -> NDArray[np.int8]:
    """A plant lives from before its first detection to after its last, until its spot is bare."""
    found, bare, blind = (seen == kind for kind in (Seen.DETECTED, Seen.BARE, Seen.NO_PIXELS))
    after = ~np.logical_or.accumulate(found[:, ::-1], axis=1)[:, ::-1]
    before = ~np.logical_or.accumulate(found, axis=1)
    # With no pixels to look at, it takes a second date to be sure.
    missed_again = np.pad((bare | blind)[:, 1:], ((0, 0), (0, 1)))
    gone = np.logical_or.accumulate(after & (bare | (blind & missed_again)), axis=1)
    not_yet = np.logical_or.accumulate((before & (bare | blind))[:, ::-1], axis=1)[:, ::-1]
    seen[after & blind & ~gone] = Seen.ASSUMED
    unseen = seen == Seen.NOT_IMAGED
    not_yet |= not_yet[:, :1] & np.logical_and.accumulate(not_yet | unseen, axis=1)
    new = ~not_yet & np.pad(not_yet[:, :-1], ((0, 0), (1, 0)))
    kinds = [Status.GONE, Status.NOT_YET, Status.NOT_IMAGED, Status.NEW]
    return np.select([gone, not_yet, unseen, new], kinds, Status.PRESENT).astype(np.int8)


def _shares(plant: NDArray[np.int32], seen: NDArray[np.int8], radius_m: Any) -> NDArray[np.float32]:
    """Merged plants divide their outline as their sizes were when they stood apart."""
    for column, how in zip(plant.T, seen.T, strict=True):
        how[np.isin(column, column[how == Seen.MERGED]) & (column >= 0)] = Seen.MERGED
    apart = (seen == Seen.DETECTED) & (plant >= 0)
    sizes = np.square(np.take_along_axis(radius_m, _nearest_date(apart), axis=1))
    is_known, share = apart.any(axis=1), np.ones(plant.shape, np.float32)
    for at in range(plant.shape[1]):
        some = np.flatnonzero((seen[:, at] == Seen.MERGED) & (plant[:, at] >= 0))
        group, known = np.unique(plant[some, at], return_inverse=True)[1], is_known[some]
        size = np.where(known, sizes[some, at], 0)
        mean = np.bincount(group, size) / np.bincount(group, known).clip(1)
        size = np.where(known, size, mean[group]) + 1e-12
        share[some, at] = size / np.bincount(group, size)[group]
    return share
