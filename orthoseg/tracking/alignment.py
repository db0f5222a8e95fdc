"""Find how a flight lies on one whose place on the site is known.

One sure fit, in the pictures or in the pattern of plants, is the seed. Ties then spread from it in
rings, each near enough to the last that no row can be skipped. Only windows are ever read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import shapely
from affine import Affine

from orthoseg.measure.results import Floats
from orthoseg.tracking.correlation import best_fit, small_offset
from orthoseg.tracking.drift import Drift, fit_drift
from orthoseg.tracking.scenes import PIXELS_PER_SPACING, Pattern, Picture, Scene

FEWEST_PLANTS = 8
_WINDOW_PX, _REACH_PX = 320, 160
_PATCH_PX, _PATCH_REACH_PX = 64, 12
_PATCHES = 100
_FARTHEST_M = 30.0
"""Flights that hardly overlap are also tried middle on middle, if those are this near."""
_LEAST_TIED = 0.25
_NEARLY_ALL = 0.8
"""Where so large a share of the plants fit, their outlines have kept their places."""
_PLENTY = 5000
"""Where nearly all of so many plants fit, reading the pictures would add nothing."""
_MOST_FITTED = 20_000


@dataclass(frozen=True)
class Flown:
    """A flight in its own coordinates, as ground metres of the site's frame."""

    plants: Pattern
    picture: Picture | None
    drift: Drift = field(default_factory=Drift)


@dataclass(frozen=True)
class Alignment:
    drift: Drift
    error_m: float | None
    """The median distance that remains between the same plants, or else patches."""
    by: str


@dataclass(frozen=True)
class _Pair:
    """One kind of scene of both flights."""

    known: Scene
    known_drift: Drift
    other: Scene
    ground: shapely.Geometry
    """Of the known flight, on the site."""
    other_ground: shapely.Geometry

    def shared(self, drift: Drift) -> shapely.Geometry:
        return self.ground.intersection(_moved(self.other_ground, drift))


def _moved(ground: shapely.Geometry, drift: Drift) -> shapely.Geometry:
    return shapely.transform(ground.convex_hull, drift.to_site).convex_hull


def align(known: Flown, other: Flown) -> Alignment | None:
    """None unless it is sure: nothing else fits nearly as well, and the two kinds agree."""
    grounds = _moved(known.plants.imaged, known.drift), other.plants.imaged.convex_hull
    by_plants = by_pictures = settled = None
    spacing_m = 0.0
    if (fewest := min(len(known.plants.xy), len(other.plants.xy))) >= FEWEST_PLANTS:
        pair = _Pair(known.plants, known.drift, other.plants, *grounds)
        spacing_m = min(known.plants.spacing_m, other.plants.spacing_m)
        step_m = spacing_m / PIXELS_PER_SPACING
        windows = _pattern_windows(pair, known.drift.to_site(known.plants.xy), step_m)
        if by_plants := _search(pair, windows, step_m):
            settled = settle(known, other, by_plants[0])
    if settled and settled[2] > _NEARLY_ALL and fewest > _PLENTY:
        return Alignment(*settled[:2], "plants")
    if known.picture and other.picture:
        pair = _Pair(known.picture, known.drift, other.picture, *grounds)
        pixel_m = max(known.picture.pixel_m, other.picture.pixel_m)
        by_pictures = _search(pair, _picture_windows(pair, pixel_m), pixel_m)
    if not by_pictures:
        return Alignment(*(settled or by_plants)[:2], "plants") if by_plants else None
    drift, error_m = by_pictures
    if by_plants and len(places := _grid(pair.shared(drift), _PATCHES)):
        apart = np.linalg.norm(drift.to_flight(places) - by_plants[0].to_flight(places), axis=1)
        if np.median(apart) > max(spacing_m / 2, 3 * (error_m + by_plants[1])):
            return None
    fits = [settled, settle(known, other, drift) if spacing_m else None]
    best = max(filter(None, fits), key=lambda one: one[2], default=None)
    # Outlines that wander, as in a closed row, would only blur what the pictures found.
    if best and (best[1] < 3 * error_m or (best[1] < spacing_m / 12 and best[2] > _NEARLY_ALL)):
        return Alignment(*best[:2], "pictures and plants")
    return Alignment(drift, error_m, "pictures")


def settle(known: Flown, other: Flown, drift: Drift) -> tuple[Drift, float, float] | None:
    """A drift that is nearly right, fitted to the plants themselves; None if they do not fit.

    Also the remaining error, and the share of the plants that have a partner very near.
    """
    site, plants = known.drift.to_site(known.plants.xy), other.plants
    spacing_m = min(known.plants.spacing_m, plants.spacing_m)
    some = np.random.default_rng(0).permutation(site)[:_MOST_FITTED]
    for reach in (0.45, 0.35, 0.3):
        distance, nearest = plants.tree.query(
            drift.to_flight(some), distance_upper_bound=reach * spacing_m
        )
        if (paired := np.isfinite(distance)).sum() < FEWEST_PLANTS / 2:
            return None
        drift, error_m = fit_drift(some[paired], plants.xy[nearest[paired]], drift)
    there = drift.to_flight(site)
    back = known.drift.to_flight(drift.to_site(plants.xy))
    shared = min(
        shapely.contains_xy(plants.imaged, *there.T).sum(),
        shapely.contains_xy(known.plants.imaged, *back.T).sum(),
    )
    close = np.isfinite(plants.tree.query(there, distance_upper_bound=0.2 * spacing_m)[0]).sum()
    # By chance a tenth would be this close.
    return (drift, error_m, close / shared) if shared and close > 0.4 * shared else None


_Window = tuple[Floats, float, Drift]
"""Its middle on the site, the size of its pixels, and a guess of the drift."""


def _guesses(pair: _Pair) -> Iterator[tuple[Drift, shapely.Geometry]]:
    """With the ground that the flights would then share."""
    middles = shapely.get_coordinates(shapely.centroid([pair.ground, pair.other_ground]))
    apart = complex(*(middles[1] - middles[0]))
    if (shared := pair.shared(Drift())).area:
        yield Drift(), shared
    hardly_overlap = shared.area < 0.6 * min(pair.ground.area, pair.other_ground.area)
    if hardly_overlap and abs(apart) < _FARTHEST_M:
        yield Drift(apart), pair.shared(Drift(apart))


def _picture_windows(pair: _Pair, pixel_m: float) -> Iterator[_Window]:
    """The whole field, and then ever closer."""
    for guess, shared in _guesses(pair):
        low, high = np.reshape(shared.bounds, (2, 2))
        middle, step_m = (low + high) / 2, max((high - low).max() / _WINDOW_PX, pixel_m)
        yield middle, step_m, guess
        while step_m > 1.2 * pixel_m:
            step_m = max(step_m / 2, pixel_m)
            yield middle, step_m, guess
            if (high - low).max() > 3 * _WINDOW_PX * step_m:
                yield from ((middle + way * (high - low) / 4, step_m, guess) for way in (-1, 1))


def _pattern_windows(pair: _Pair, xy: Floats, step_m: float) -> Iterator[_Window]:
    """The middle, and then the corners, where even a perfect grid ends."""
    for guess, shared in _guesses(pair):
        if not len(within := xy[shapely.contains_xy(shared, *xy.T)]):
            continue
        middle = (within.min(axis=0) + within.max(axis=0)) / 2
        if np.ptp(within, axis=0).max() < _WINDOW_PX * step_m:
            yield middle, step_m, guess
            continue
        yield within[np.linalg.norm(within - middle, axis=1).argmin()], step_m, guess
        for way in ((1, 1), (-1, -1), (1, -1), (-1, 1)):
            yield within[(within @ way).argmax()], step_m, guess


def window(middle: Floats, step_m: float, side_px: int, drift: Drift) -> Affine:
    """From the pixels of a square on the site, north up, to where a flight shows them."""
    half = side_px / 2
    steps = np.array([[0, 0], [1, 0], [-1, 0], [0, -1], [0, 1]]) * half * step_m
    centre, right, left, below, above = drift.to_flight(middle + steps)
    (a, d), (b, e) = (right - left) / side_px, (below - above) / side_px
    return Affine(a, b, centre[0], d, e, centre[1]) @ Affine.translation(-half, -half)


def _search(pair: _Pair, windows: Iterator[_Window], finest_m: float) -> tuple[Drift, float] | None:
    for middle, step_m, guess in windows:
        wide = _WINDOW_PX + 2 * _REACH_PX
        fit = best_fit(
            pair.known.detail(window(middle, step_m, _WINDOW_PX, pair.known_drift), _WINDOW_PX),
            pair.other.detail(window(middle, step_m, wide, guess), wide),
        )
        if fit and fit.lead >= 1:
            turn, centre = complex(np.exp(1j * np.radians(fit.turn_deg))), complex(*middle)
            shift = guess.shift + fit.offset_px.conjugate() * step_m + centre * (1 - turn)
            if spread := _spread(pair, Drift(shift, turn), middle, step_m, finest_m):
                return spread
    return None


def _spread(
    pair: _Pair, drift: Drift, middle: Floats, step_m: float, finest_m: float
) -> tuple[Drift, float] | None:
    """The drift all over the shared ground, and its error. None if too few patches bear it out."""
    shared, error_m = pair.shared(drift), step_m
    farthest = np.linalg.norm(shapely.get_coordinates(shared) - middle, axis=1).max(initial=0)
    ties, radius = np.empty((0, 4)), _WINDOW_PX * step_m / 2
    while radius < farthest / 1.5:
        near = shared.intersection(shapely.Point(middle).buffer(radius))
        ties = np.r_[ties, _ties(pair, drift, _grid(near, _PATCHES // 4), step_m)[0]]
        if len(ties):
            drift = fit_drift(ties[:, :2], ties[:, 2:], drift)[0]
        radius *= 1.8
    # Then all over: twice, to follow a bend outwards, and closer for as long as patches match.
    scales = [step_m, step_m]
    while scales[-1] > 2.5 * finest_m:
        scales.append(scales[-1] / 2.5)
    for number, scale_m in enumerate(scales):
        count = min(_PATCHES, shared.area / (_PATCH_PX * scale_m / 2) ** 2)
        ties, tried = _ties(pair, drift, _grid(shared, count), scale_m)
        if len(ties) < max(1, (_LEAST_TIED if number < 2 else 0.6) * tried):
            return (drift, error_m) if number or tried < 4 else None
        fitted, remaining_m = fit_drift(ties[:, :2], ties[:, 2:], drift)
        if remaining_m > 2 * scale_m:
            return (drift, error_m) if number else None
        drift, error_m = fitted, remaining_m
    return drift, error_m


def _grid(ground: shapely.Geometry, count: float) -> Floats:
    """About so many places, evenly over it."""
    if not ground.area:
        return np.empty((0, 2))
    low, high = np.reshape(ground.bounds, (2, 2))
    cells = np.maximum(1, np.rint((high - low) / np.sqrt(ground.area / max(count, 1))))
    x, y = ((np.arange(n) + 0.5) / n for n in cells)
    xy: Floats = low + np.dstack(np.meshgrid(x, y)).reshape(-1, 2) * (high - low)
    return xy[shapely.contains_xy(ground, *xy.T)]


def _ties(pair: _Pair, drift: Drift, places: Floats, step_m: float) -> tuple[Floats, int]:
    """(N, 4) places on the site and in the other flight, and how many had anything to match."""
    ties, tried, wide = [], 0, _PATCH_PX + 2 * _PATCH_REACH_PX
    for place in places:
        known = pair.known.detail(window(place, step_m, _PATCH_PX, pair.known_drift), _PATCH_PX)
        if known.samples < 8:
            continue
        to_ground = window(place, step_m, wide, drift)
        other = pair.other.detail(to_ground, wide)
        tried += min(known.valid.mean(), other.valid.mean()) >= 0.4 and other.samples >= 8
        if (offset := small_offset(known, other)) is not None:
            ties.append([*place, *(to_ground @ (wide / 2 + offset.real, wide / 2 + offset.imag))])
    return np.reshape(ties, (-1, 4)), int(tried)
