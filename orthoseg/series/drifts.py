"""How each flight of a site lies, found once and then kept in the ledger.

The site's frame is that of the flight that was first when it was first aligned: its anchor. A
flight that is added later, even an earlier one, therefore moves no other's plots.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import shapely

from orthoseg import __version__
from orthoseg.ground import GroundFrame
from orthoseg.measure.results import Floats
from orthoseg.notices import notify
from orthoseg.progress import Progress
from orthoseg.series.flights import Flight
from orthoseg.series.flown import FlightOnSite
from orthoseg.series.ledger import Ledger, Placed, Site, digest, stamp
from orthoseg.survey.record import SURVEY_FILE, Survey
from orthoseg.text import some
from orthoseg.tracking.alignment import FEWEST_PLANTS, Alignment, Flown, align, settle
from orthoseg.tracking.drift import Drift

_TRIES = 3
"""A flight is tried on so many of the aligned ones, the nearest in time first."""
_GIVEN = "your shift"


class SiteDrifts:
    """`flights` are those of one site that have a survey, by date."""

    def __init__(self, ledger: Ledger, flights: Sequence[Flight]) -> None:
        self.ledger, self.flights = ledger, flights
        self.site = ledger.sites.setdefault(flights[0].site, Site())
        self._flown: dict[str, FlightOnSite] = {}
        self._by_name = {flight.name: flight for flight in flights}
        for flight in flights:
            placed = self.site.flights.get(flight.name)
            if placed and placed.made_from != self._made_from(flight):
                del self.site.flights[flight.name]
        if not self.aligned:
            self._anchor(flights[0])
        self.frame = GroundFrame(self.site.crs, *self.site.origin)

    @property
    def aligned(self) -> list[Flight]:
        return [flight for flight in self.flights if flight.name in self.site.flights]

    def drift(self, name: str) -> Drift | None:
        placed = self.site.flights.get(name)
        return Drift.read(placed.drift) if placed else None

    def _given_m(self, flight: Flight) -> complex | None:
        """How far the manifest says that it lies from the anchor."""
        if not flight.has_shift or flight.name == self.site.anchor:
            return None
        anchor = self._by_name.get(self.site.anchor)
        return complex(*flight.shift_m) - (complex(*anchor.shift_m) if anchor else 0)

    def _made_from(self, flight: Flight) -> str:
        return digest(self.ledger.surveys[flight.name].pixels, self._given_m(flight))

    def _anchor(self, flight: Flight) -> None:
        survey = Survey(self.ledger.folder(flight.name) / SURVEY_FILE)
        centre = survey.features("footprint", "polygons").union_all().envelope.centroid
        site = self.site
        site.tried = ""
        site.anchor, site.crs, site.origin = flight.name, survey.crs.to_wkt(), [centre.x, centre.y]
        site.flights = {flight.name: Placed(self._made_from(flight), Drift().stored())}
        self.frame, self._flown = GroundFrame(site.crs, *site.origin), {}

    def align(self, progress: Progress) -> None:
        """Those that are not yet aligned. One that failed is tried again once anything changes."""
        if len(self.aligned) < len(self.flights) and self._state() != self.site.tried:
            self._align_all(progress)
            # A first flight over bare ground must not keep the later ones from each other.
            if len(self.aligned) == 1 and len(self.flights) > 2:
                first = self.aligned[0]
                self._anchor(next(flight for flight in self.flights if flight is not first))
                self._align_all(progress)
                if len(self.aligned) == 1:
                    self._anchor(first)
        self._flown = {}
        self.ledger.save()

    def _state(self) -> str:
        inputs = [(self._made_from(flight), flight.mosaic.exists()) for flight in self.flights]
        files = [stamp(self.ledger.folder(f.name) / SURVEY_FILE) for f in self.flights]
        return digest(files, inputs, __version__)

    def _align_all(self, progress: Progress) -> None:
        tried: set[tuple[str, str]] = set()
        for _ in range(2):  # Again, for a flight that fits only one which comes after it.
            for flight in (each for each in self.flights if not self.drift(each.name)):
                progress(f"Aligning {flight.title}", 0, 0)
                day = flight.day or date.min
                nearest = sorted(self.aligned, key=lambda f: abs((f.day or date.min) - day))
                for known in (f for f in nearest[:_TRIES] if (f.name, flight.name) not in tried):
                    tried.add((known.name, flight.name))
                    try:
                        placed = self._place(known, flight)
                    except Exception as error:  # It keeps its survey, and the others go on.
                        notify("alignment.failed", f"{flight.title} could not be aligned: {error}")
                        break
                    if placed:
                        self.site.flights[flight.name] = placed
                        break

    def _on_site(self, flight: Flight) -> FlightOnSite:
        if flight.name not in self._flown:
            self._flown = dict(list(self._flown.items())[-1:])
            folder = self.ledger.folder(flight.name)
            self._flown[flight.name] = FlightOnSite(flight, folder, self.frame)
        return self._flown[flight.name]

    def _place(self, known: Flight, flight: Flight) -> Placed | None:
        one, other, remark = self._on_site(known), self._on_site(flight), ""
        with one.picture() as picture, other.picture() as other_picture:
            first = Flown(one.pattern, picture, self.drift(known.name) or Drift())
            second = Flown(other.pattern, other_picture)
            found = align(first, second)
        if (given_m := self._given_m(flight)) is not None:
            base = self.drift(self.site.anchor) or Drift()
            given = replace(base, shift=base.shift + given_m)
            found, remark = _with_given(first, second, given, found, other.survey.pixel_m)
        if found is None:
            return None
        stored = found.drift.stored()
        return Placed(self._made_from(flight), stored, found.error_m, found.by, remark)

    def between(self, source: str, target: str) -> Callable[[Floats], Floats] | None:
        """From where one flight shows a place to where another does, if both are aligned."""
        one, other = self.drift(source), self.drift(target)
        return None if not (one and other) else lambda xy: other.to_flight(one.to_site(xy))

    def figures(self, flight: Flight) -> dict[str, Any]:
        """For the table of surveys: how it lies from the first, at the middle of the site."""
        first, placed = self.aligned[0], self.site.flights.get(flight.name)
        shift_m: Sequence[float | None] = (None, None)
        turn = None
        if (way := self.between(first.name, flight.name)) and placed:
            shift_m = (way(np.zeros((1, 2)))[0].round(4) + first.shift_m).tolist()
            own, base = (complex(*self.site.flights[f.name].drift["turn"]) for f in (flight, first))
            turn = round(float(np.angle(own / base, deg=True)), 3)
        if flight is first or flight.has_shift:
            shift_m = flight.shift_m
        # The anchor is as well aligned to an earlier flight as that is to it.
        if flight.name == self.site.anchor and flight is not first:
            placed = self.site.flights[first.name]
        return {
            "shift_east_m": shift_m[0],
            "shift_north_m": shift_m[1],
            "turn_degrees": turn,
            "alignment_error_m": placed.error_m if placed and flight is not first else None,
            "aligned_by": "reference" if flight is first else placed.by if placed else "nothing",
        }

    def conclude(self) -> None:
        """Once the surveys are up to date: note what was tried, and say what is unsure."""
        self.site.tried = self._state()
        self.ledger.save()
        first = self.aligned[0]
        if lost := [str(f.day or "undated") for f in self.flights if f not in self.aligned]:
            notify(
                "alignment.unsure",
                f"{first.site}, {some(lost)}: no reliable alignment with the flight of "
                f"{first.day or 'no date'} was found, so there are no tracks there, and the plots "
                "were not moved. Give that flight shift_east_m and shift_north_m in a manifest: "
                "0 if it has not drifted.",
            )
        for flight in self.aligned:
            if remark := self.site.flights[flight.name].remark:
                notify("alignment.given", f"{flight.title}: {remark}")


def _with_given(
    known: Flown, other: Flown, given: Drift, found: Alignment | None, pixel_m: float
) -> tuple[Alignment, str]:
    """A typed shift has no turn or bend, so the tracks take those from what agrees with it."""
    has_plants = min(len(known.plants.xy), len(other.plants.xy)) >= FEWEST_PLANTS
    middle = given.to_site(shapely.get_coordinates(other.plants.imaged.centroid))

    def beyond(drift: Drift) -> complex:
        return complex(*(drift.to_flight(middle) - given.to_flight(middle))[0])

    near_m = max(3 * pixel_m, other.plants.spacing_m / 2 if has_plants else 10 * pixel_m)
    if found and abs(beyond(found.drift)) < near_m:
        return replace(found, by=f"{_GIVEN}, then {found.by}"), ""
    remark = ""
    if found:
        remark = (
            f"it seems to lie a further {beyond(found.drift).real:+.2f} m east and "
            f"{beyond(found.drift).imag:+.2f} m north than your shift says. Check the shift, or "
            "empty its cells."
        )
    settled = settle(known, other, given) if has_plants else None
    # Any shift is near some row of a grid. One that overrules a sure fit must be right on it.
    if settled and (not found or abs(beyond(settled[0])) < other.plants.spacing_m / 8):
        return Alignment(*settled[:2], f"{_GIVEN}, then plants"), remark
    if found:
        return found, f"{remark} The plots follow your shift, and the tracks what was found."
    if has_plants:
        remark = "with your shift, few of its plants lie on those of other dates. Check its tracks."
    return Alignment(given, None, _GIVEN), remark
