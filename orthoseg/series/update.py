"""The least work that brings a flight's survey up to date, never at the cost of edits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from orthoseg import __version__
from orthoseg.errors import OrthosegError
from orthoseg.inputs.survey_inputs import LAYERS
from orthoseg.mosaic.reference import MosaicRef
from orthoseg.notices import collecting, notify
from orthoseg.options.definition import Kind
from orthoseg.options.settings_file import read_settings_file
from orthoseg.options.surveys import RunOptions
from orthoseg.outputs.survey_folder import holds_survey
from orthoseg.outputs.written import SUMMARY_FILE
from orthoseg.series.fingerprints import Fingerprints
from orthoseg.series.flights import Flight
from orthoseg.series.inputs import Changes, given_earlier
from orthoseg.series.ledger import Entry, Ledger, digest, stamp
from orthoseg.series.moves import Move
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.record import SURVEY_FILE, Survey

Work = Literal["surveyed", "analysed", "unchanged"]
# A run snaps a resolution to the mosaic's own pixels when it is this near to them.
_SAME_RESOLUTION = 0.01
_DIGESTED_IN_ORDER = ("tile_size", "halo", "bands", "crs", "boundary")
"""The ledger's format digests these by position. Any other option joins them once it is set."""


@dataclass(frozen=True)
class Step:
    """What a flight needs, and what the ledger will say of it once that is done."""

    work: Work
    options: RunOptions
    entry: Entry
    changes: Changes
    moves: Mapping[str, Move]
    """Of the layers that the survey will be given."""
    scale: str = ""
    """For a flight to survey: what chose its site's resolution."""


class FlightUpdater:
    """`shared` are the batch's keywords, for all that a flight does not set."""

    def __init__(self, ledger: Ledger, shared: Mapping[str, Any]) -> None:
        self.ledger, self._shared = ledger, shared
        self._models = Fingerprints(ledger)
        self._first_of_site: dict[str, RunOptions] = {}
        self._surveyed: set[str] = set()

    def next_step(self, flight: Flight, folder: Path, moves: Mapping[str, Move]) -> Step:
        with collecting():  # An option for harvests need not apply to every flight.
            options = RunOptions.of({}, flight_values(flight, self._shared))
        if flight.name in self._surveyed:
            options = options.changed(overwrite=False)
        survey, entry = self._earlier(flight, folder, options)
        scale, resolution_m = self._scale(flight.site, options)
        contents = self._contents(options.stored())
        # The date is in the survey's name, so it never changes.
        analysis = digest({n: v for n, v in contents.items() if n != "flight_date"}, flight.shift_m)
        pixels = self._pixels(flight, options, entry)
        asked = {n: digest(v, flight.shift_m if n == "plots" else ()) for n, v in contents.items()}
        changes = Changes(asked, {}, {})
        if survey and entry:
            in_force, same = survey.manifest.analysis, asked if entry.analysis == analysis else None
            changes = Changes(asked, given_earlier(self.ledger, entry, in_force, same), in_force)
            if (
                not options.overwrite
                and (entry.pixels, entry.detection) == (pixels, self._detection(options, survey))
                and abs(resolution_m / entry.resolution_m - 1) < _SAME_RESOLUTION
            ):
                moved = _to_move(flight, survey, entry, changes, moves)
                changes = replace(changes, moved=moved)
                is_done = entry.analysis == analysis and _is_as_left(survey, entry) and not moved
                # Two releases' figures may not compare, but only the mosaic can give pictures anew.
                is_done &= entry.version == __version__ or not flight.mosaic.exists()
                entry = replace(entry, mosaic=str(flight.mosaic), analysis=analysis, begun=False)
                given = changes.changed | moved
                moves = {name: move for name, move in moves.items() if name in given}
                kept = {name: how for name, how in entry.moved.items() if name not in given}
                entry = replace(entry, moved=kept | _digests(moves))
                return Step("unchanged" if is_done else "analysed", options, entry, changes, moves)
            unedited = survey.manifest.unedited or entry.unedited
            if not options.overwrite and survey.edits_digest() != unedited:
                raise OrthosegError(
                    f"The mosaic, model or settings changed, but {folder} holds your edits. Move "
                    "that folder away to survey the flight again, or undo the change."
                )
        fresh = Entry(str(flight.mosaic), pixels, self._detection(options), analysis=analysis)
        moves = {name: move for name, move in moves.items() if name not in changes.own}
        fresh = replace(fresh, moved=_digests(moves))
        options = changes.for_run(options, folder).changed(overwrite=True)
        if resolution_m:
            options = options.changed(resolution=resolution_m, plant_size=None)
        return Step("surveyed", options, fresh, changes, moves, scale)

    def _earlier(
        self, flight: Flight, folder: Path, options: RunOptions
    ) -> tuple[Survey | None, Entry | None]:
        """The flight's survey, if the batch made one, and what the ledger knows of it."""
        entry, path = self.ledger.surveys.get(flight.name), folder / SURVEY_FILE
        if not path.is_file() or (options.overwrite and not (entry and holds_survey(folder))):
            return None, None
        if entry is None:
            raise OrthosegError(
                f"{folder} holds a survey that this batch did not make. Move it away."
            )
        survey = Survey(path)
        if entry.begun and survey.manifest.unedited not in ("", entry.unedited):
            # The batch was stopped after it had written the survey, and before it noted that.
            entry = Entry(given=entry.given)
        return survey, entry

    def begin(self, flight: Flight) -> None:
        """Before the flight is surveyed."""
        entry = self.ledger.surveys.get(flight.name, Entry())
        self.ledger.surveys[flight.name] = replace(entry, begun=True)
        self.ledger.save()

    def record(self, flight: Flight, folder: Path, step: Step) -> None:
        """Once the step is done."""
        manifest = Survey(folder / SURVEY_FILE).manifest
        given = step.changes.given(manifest.analysis)
        entry = replace(step.entry, stamp=stamp(folder / SURVEY_FILE), given=given)
        entry = replace(entry, unedited=manifest.unedited or entry.unedited)
        if step.work != "unchanged":
            entry = replace(entry, version=__version__)
        if step.scale:
            self._surveyed.add(flight.name)
            used_m = manifest.settings.resolution_m
            entry = replace(entry, resolution_m=used_m)
            self.ledger.scales.setdefault(flight.site, {}).setdefault(step.scale, used_m)
        self.ledger.surveys[flight.name] = entry
        self.ledger.save()

    def _contents(self, values: Mapping[str, Any], *, as_at_first: bool = False) -> dict[str, Any]:
        content = partial(self.ledger.input_content, as_at_first=as_at_first)
        return {n: content(v) if RunOptions.kind(n) is Kind.FILE else v for n, v in values.items()}

    def _detection(self, options: RunOptions, survey: Survey | None = None) -> str:
        """With a `survey`, a bundled model is taken to have the weights that it had then."""
        given = self._contents(options.given("tiles", "region"), as_at_first=True)
        ordered = [given.pop(name, getattr(options, name)) for name in _DIGESTED_IN_ORDER]
        later = [
            (layer, self._models.as_in(survey, model))
            for layer, model in options.later_models.items()
        ]
        first = self._models.as_in(survey, options.model)
        return digest(first, *ordered, *later, *sorted(given.items()))

    def _scale(self, site: str, options: RunOptions) -> tuple[str, float]:
        """What chooses the site's resolution, and the resolution if a flight has set it."""
        if site not in self._first_of_site:
            self._models.now(options.model)  # A flight whose model does not load sets nothing.
            if options.overwrite:
                self.ledger.scales.pop(site, None)
        first = self._first_of_site.setdefault(site, options)
        asked = [
            (o.resolution_m or o.resolution, o.plant_size_m or o.plant_size)
            for o in (first, options)
        ]
        if asked[0] != asked[1]:
            raise OrthosegError(
                f"Flights of {site} ask for different resolutions or plant sizes, and could not be "
                "compared. Give the site one."
            )
        scales = self.ledger.scales.get(site, {})
        chosen_by = digest(asked[0], self._models.now(first.model))
        if scales and chosen_by not in scales:
            for weights in self._models.earlier(first.model):
                if resolution_m := scales.get(digest(asked[0], weights)):
                    scales[chosen_by] = resolution_m
        return chosen_by, scales.get(chosen_by, 0.0)

    def _pixels(self, flight: Flight, options: RunOptions, entry: Entry | None) -> str:
        """A digest of the mosaic. One that was archived after its survey counts as unchanged."""
        if entry and entry.mosaic == str(flight.mosaic) and not flight.mosaic.exists():
            return entry.pixels
        with MosaicRef(flight.mosaic, options.bands, options.crs).open() as mosaic:
            # QGIS writes overviews beside a mosaic that it has only shown.
            files = [path for path in mosaic.files if path.suffix != ".ovr"]
            return digest(*map(self.ledger.content, files), mosaic.transform[:6])


def flight_values(flight: Flight, shared: Mapping[str, Any]) -> dict[str, Any]:
    """The manifest's cells, then the batch's options, then a settings file."""
    saved = read_settings_file({**shared, **flight.options}.get("config"), RunOptions)
    own = {**flight.options, "flight_date": flight.day} if flight.day else flight.options
    return RunOptions.overlaid(RunOptions.overlaid(saved, shared), own)


def _is_as_left(survey: Survey, entry: Entry) -> bool:
    # Edits that QGIS has saved lie in the WAL file until it closes the survey.
    saved = survey.path.with_name(f"{SURVEY_FILE}-wal")
    is_edited = entry.stamp != stamp(survey.path) or (saved.exists() and saved.stat().st_size)
    return not is_edited and all((survey.home / n).is_file() for n in (SUMMARY_FILE, "report.html"))


def _digests(moves: Mapping[str, Move]) -> dict[str, str]:
    return {name: move.digest for name, move in moves.items() if move.digest}


def _to_move(
    flight: Flight, survey: Survey, entry: Entry, changes: Changes, moves: Mapping[str, Move]
) -> frozenset[str]:
    """Not a layer that a person gave to this flight alone, or edited in its survey."""
    ours = (changes.asked.keys() & LAYERS) - changes.own.keys() - changes.changed
    astray = {name for name in ours if _digests(moves).get(name) != entry.moved.get(name)}
    for name in (edited := sorted(name for name in astray if _is_edited(survey, name))):
        notify(
            "alignment.edited",
            f"{flight.title}: layer {name} holds your edits, and so was not moved with the flight.",
        )
    return frozenset(astray.difference(edited))


def _is_edited(survey: Survey, layer: str) -> bool:
    if not survey.has(layer):
        return True
    with gpkg.connect(survey.path) as database:
        now = gpkg.digest(database, layer, survey.derived_columns(layer))
    return now != survey.manifest.derived.layers.get(layer)
