"""`orthoseg batch`: many flights, one table and one report."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from orthoseg.commands.analyze import analyze
from orthoseg.commands.photos import run_photos
from orthoseg.commands.run import run_mosaic
from orthoseg.errors import OrthosegError
from orthoseg.inputs.layers import split_layer
from orthoseg.inputs.logo import read_logo
from orthoseg.inputs.photo_folder import is_photos
from orthoseg.mosaic.flight_files import mosaics_in
from orthoseg.mosaic.reference import MosaicRef
from orthoseg.notices import Notice, collecting, notify
from orthoseg.options.settings_file import read_settings_file
from orthoseg.options.surveys import RunOptions
from orthoseg.outputs.heading import Heading
from orthoseg.outputs.publication import Publication
from orthoseg.outputs.publish import PHOTOS_FILE, check_is_no_file, folder_lock, input_files
from orthoseg.outputs.report.batch import MAX_PICTURED_FLIGHTS
from orthoseg.outputs.report.flights import Surveyed
from orthoseg.outputs.report.tracks import Section
from orthoseg.outputs.summary import SurveyResult
from orthoseg.progress import Progress, silent
from orthoseg.series import results as series
from orthoseg.series.drifts import SiteDrifts
from orthoseg.series.flights import Flight, find_flights
from orthoseg.series.inputs import check_dates
from orthoseg.series.ledger import LEDGER_FILE, Ledger
from orthoseg.series.moves import Move, Moves, with_moved_layers
from orthoseg.series.same_ground import warn_of_same_ground
from orthoseg.series.site_tracks import SiteTracks
from orthoseg.series.update import FlightUpdater, Step, Work, flight_values
from orthoseg.survey.counting import Rules
from orthoseg.survey.photos import read_photo_manifest
from orthoseg.survey.record import SURVEY_FILE, Survey
from orthoseg.text import some


@dataclass(frozen=True)
class BatchResult:
    """What became of each flight, by its title (`site, date`), or of each photo, by its name."""

    folder: Path
    done: Mapping[str, str]
    """`surveyed`, `analysed` (again, without the network) or `unchanged`."""
    failed: Mapping[str, str]
    """The reason, in one line."""
    notices: Sequence[Notice]
    photos: SurveyResult | None = None


def batch(
    source: str | Path, output: str | Path, *, progress: Progress = silent, **options: Any
) -> BatchResult:
    """Survey every mosaic of a folder or a manifest into `output`, and compare them.

    `options` are those of `orthoseg.run`, for every flight whose row does not set them. A flight
    that fails does not stop the rest, and raises nothing: look at the result's `failed`.

    A folder of photos gives what `run` gives, and a rerun searches only those that are new.
    """
    source, home = Path(source), Path(output)
    if not mosaics_in(source) and is_photos(source):
        return _photos(source, home, RunOptions.gather(options), progress)
    with collecting() as notices:
        shared, flights = RunOptions.by_field(options), find_flights(source)
        common = _check_shared(shared, flights)
        logo = read_logo(common.logo) if common.logo else None
        heading = Heading.of({"title": common.title or ""}, logo, home.resolve().name)
        values = [_readable_values(flight, shared) for flight in flights]
        check_dates(flights, values)
        _check_home(home, LEDGER_FILE)
        inputs = [split_layer(source)[0], *(path for its in values for path in input_files(its))]
        with folder_lock(home), series.publishing(home, inputs) as publication:
            work = _Batch(FlightUpdater(Ledger(home), shared), flights, publication, progress)
            for _, rows in groupby(zip(flights, values, strict=True), lambda row: row[0].site):
                work.site(*zip(*rows, strict=True))
            results = [work.results[flight.name] for flight in flights]
            series.warn_of_lgci_scales(results)
            series.warn_of_weights(results)
            warn_of_same_ground(flights, results, work.ledger.sites)
            shown = [notice.text for notice in notices if notice.concerns != "files"]
            series.write_results(publication, flights, results, work.tracked, shown, heading)
    done = {f.title: work.done[f.title] for f in flights if f.title not in work.failed}
    return BatchResult(home, done, work.failed, notices)


class _Batch:
    """A site's flights are surveyed, aligned, analysed with their layers in place, and tracked."""

    def __init__(
        self,
        updater: FlightUpdater,
        flights: Sequence[Flight],
        publication: Publication,
        progress: Progress,
    ) -> None:
        self.updater, self.ledger = updater, updater.ledger
        self.publication, self.progress = publication, progress
        self.numbers = {flight.name: number for number, flight in enumerate(flights, 1)}
        self.done: dict[str, Work] = {}
        self.failed: dict[str, str] = {}
        self.results: dict[str, Surveyed] = {}
        self.tracked: dict[str, Section] = {}
        self.ledger.save()

    def site(self, flights: Sequence[Flight], values: Sequence[Mapping[str, Any]]) -> None:
        moves = Moves(self.ledger, flights, values)
        for flight in flights:
            self.progress(f"[{self.numbers[flight.name]}/{len(self.numbers)}] {flight.title}", 0, 0)
            with self._alone(flight):
                with collecting():  # The step after the alignment says what concerns a kept survey.
                    step = self._next_step(flight, moves.before_alignment(flight))
                if step.work == "surveyed":
                    self._take(flight, step)
                else:  # A survey that cannot be read must fail here, and not fail its site.
                    Rules.of(Survey(self.ledger.folder(flight.name) / SURVEY_FILE))
        if not (flights := self._sound(flights)):
            return
        drifts = SiteDrifts(self.ledger, flights)
        drifts.align(self.progress)
        for flight in flights:
            with self._alone(flight):
                self._finish(flight, moves, drifts)
        drifts.conclude()
        aligned = [flight for flight in self._sound(drifts.aligned) if flight.day]
        if len(aligned) > 1:
            self._track(aligned, drifts)

    def _sound(self, flights: Sequence[Flight]) -> list[Flight]:
        return [flight for flight in flights if flight.title not in self.failed]

    @contextmanager
    def _alone(self, flight: Flight) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Whatever one flight does, the others must go on.
            self.failed[flight.title] = _in_one_line(error)
            self.results[flight.name] = series.failed(flight, self.failed[flight.title])
            self.progress(f"{flight.title} failed: {self.failed[flight.title]}", 0, 0)

    def _next_step(self, flight: Flight, moves: Mapping[str, Move]) -> Step:
        return self.updater.next_step(flight, self.ledger.folder(flight.name), moves)

    def _pictures(self, flight: Flight) -> Path:
        return self.ledger.path.with_name(".pictures") / f"{flight.name}.npz"

    def _take(self, flight: Flight, step: Step) -> None:
        folder = self.ledger.folder(flight.name)
        if step.work == "surveyed":
            self.updater.begin(flight)
        if step.work != "unchanged":
            self._pictures(flight).unlink(missing_ok=True)
            for notice in _survey_or_analyse(flight, folder, step, self.progress).notices:
                if notice.concerns == "files":
                    notify(notice.code, f"{folder.name}: {notice.text}")
        if own := [RunOptions.typed(name) for name in step.changes.own]:
            text = f"{flight.title} keeps what you set with analyze: {some(own)}."
            notify("batch.own_options", text)
        self.updater.record(flight, folder, step)
        self.done.setdefault(flight.title, step.work)

    def _finish(self, flight: Flight, moves: Moves, drifts: SiteDrifts) -> None:
        self._take(flight, self._next_step(flight, moves.after_alignment(flight, drifts)))
        is_pictured = self.numbers[flight.name] <= MAX_PICTURED_FLIGHTS
        pictures = self._pictures(flight) if is_pictured else None
        folder = self.ledger.folder(flight.name)
        result = series.gather(flight, folder, pictures, drifts.figures(flight))
        self.results[flight.name] = result
        self.progress(f"{flight.title}: {_count_line(result, self.done[flight.title])}", 0, 0)

    def _track(self, flights: Sequence[Flight], drifts: SiteDrifts) -> None:
        site, results = flights[0].site, [self.results[flight.name] for flight in flights]
        if not any(each.subject == "plants" and each.figures["count"] for each in results):
            return
        self.progress(f"Following the plants of {site}", 0, 0)
        try:
            tracks = SiteTracks(drifts, flights, results)
        except OrthosegError as error:
            notify("tracks.failed", f"{site} has no tracks: {_in_one_line(error)}")
            return
        is_pictured = self.numbers[flights[-1].name] <= MAX_PICTURED_FLIGHTS
        self.tracked[site] = tracks.write(self.publication, is_pictured)
        self.results |= {f.name: each for f, each in zip(flights, tracks.results, strict=True)}


def _survey_or_analyse(
    flight: Flight, folder: Path, step: Step, progress: Progress
) -> SurveyResult:
    options = step.options
    if step.work == "surveyed":
        with MosaicRef(flight.mosaic, options.bands, options.crs).open() as mosaic:
            crs = mosaic.crs
        with with_moved_layers(options, step.moves, crs, None) as moved:
            return run_mosaic(flight.mosaic, folder, moved, progress)
    survey, named = Survey(folder / SURVEY_FILE), flight.mosaic if flight.mosaic.exists() else None
    with with_moved_layers(options, step.moves, survey.crs, survey) as moved:
        return analyze(folder, progress=progress, mosaic=named, **step.changes.for_analysis(moved))


def _in_one_line(error: Exception) -> str:
    known = isinstance(error, OrthosegError | OSError)
    return " ".join((str(error) if known else repr(error)).split())


def _count_line(result: Surveyed, work: Work) -> str:
    figures = result.figures
    line = f"{figures['count']:,} {result.subject} ({work})"
    if figures["verified_count"] is not None:
        return f"{line}; verified as {figures['verified_count']:,.0f}"
    if doubt := figures["count_doubt"]:
        return f"{line}; unreliable ({doubt}): see orthoseg review"
    return f"{line}; not verified"


def _readable_values(flight: Flight, shared: Mapping[str, Any]) -> dict[str, Any]:
    """A settings file that cannot be read fails its own flights, in their turn."""
    with suppress(OrthosegError):
        return flight_values(flight, shared)
    return {}


def _photos(source: Path, home: Path, options: RunOptions, progress: Progress) -> BatchResult:
    _check_home(home, PHOTOS_FILE)
    result = run_photos(source, home, options, progress)
    done = dict.fromkeys(read_photo_manifest(home).photos, "analysed")
    done |= dict.fromkeys(result.summary["searched"], "surveyed")
    return BatchResult(home, done, result.summary["failed"], result.notices, result)


def _check_shared(shared: Mapping[str, Any], flights: Sequence[Flight]) -> RunOptions:
    """The options of all flights. A mistake in them is reported once, and so is an idle one."""
    anywhere = {name for flight in flights for name, value in flight.options.items() if value}
    saved = read_settings_file(shared.get("config"), RunOptions)
    if "config" not in anywhere:  # A flight's own settings file may name anything.
        RunOptions.check_needs(shared, {*shared, *saved, *anywhere})
    with collecting():
        common = RunOptions.of({}, RunOptions.overlaid(saved, shared))
    common.check_mosaic()
    if common.flight_date and any(flight.day for flight in flights):
        raise OrthosegError(
            "These flights have dates of their own, so drop --flight-date. A manifest's column "
            "date sets each flight's."
        )
    return common


def _check_home(home: Path, own_mark: str) -> None:
    check_is_no_file(home)
    for name in (series.REPORT_FILE, series.SURVEYS_FILE, series.PLOTS_FILE):
        if (home / name).exists() and not (home / own_mark).exists():
            raise OrthosegError(
                f"{home} holds a {name} that the batch would replace. Give another folder with -o."
            )
