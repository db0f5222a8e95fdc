"""`orthoseg run`: from a mosaic to a folder of results."""

import shutil
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from pyogrio.errors import DataLayerError, DataSourceError

from orthoseg.errors import OrthosegError
from orthoseg.stitch.footprint import Footprint
from orthoseg.stitch.outline import outline, to_map
from orthoseg.stitch.sighting import Patch, Plant
from orthoseg.stitch.stitcher import Stitcher
from orthoseg.store.publish import check_unlocked, folder_lock, publish
from orthoseg.store.survey import SURVEY_FILE, PlantBatch, create_survey
from orthoseg.workflows.deriving.derive import SurveyResult, derive
from orthoseg.workflows.finding.cluster import cluster_results
from orthoseg.workflows.finding.resume import Journal, cannot_save, open_journal
from orthoseg.workflows.finding.run_options import gather_options
from orthoseg.workflows.finding.run_plan import Plan, open_plan
from orthoseg.workflows.finding.run_resolution import size_text
from orthoseg.workflows.finding.tile_work import Stopwatch, TileResult, TileWorker

Progress = Callable[[str, int, int], None]
"""Takes a stage's name, its steps done and their total. A total of 0 marks a line of news."""

_WORK_FOLDER = ".unfinished"
_BATCH_PLANTS = 10_000


def run(
    mosaic: str | Path,
    output: str | Path | None = None,
    *,
    config: str | Path | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> SurveyResult:
    """Find the plants in `mosaic`, and write the survey to the folder `output`.

    `options` are those of `orthoseg run`, with underscores: `model`, `plant_size`, `plots`,
    `overwrite` and so on. They win over the settings file or preset `config`. `model` may also be
    a Segmenter. An interrupted run goes on from its finished tiles when it is called again.
    """
    started = time.perf_counter()
    report = progress or (lambda stage, done, total: None)
    run_options, analysis = gather_options(options, config)
    home = survey_folder(mosaic, output)
    _check_home(home, run_options.overwrite)
    with open_plan(mosaic, run_options, analysis) as plan:
        report(f"Resolution {size_text(plan.view.resolution_m)} ({plan.resolution_reason})", 0, 0)
        stopwatch = Stopwatch()
        stopwatch.add("preparing", time.perf_counter() - started)
        with folder_lock(home), _staging_folder(home / _WORK_FOLDER) as staging:
            _check_home(home, run_options.overwrite)  # Another run may have finished meanwhile.
            journal_path = staging.with_name("tiles.sqlite")
            with open_journal(journal_path, plan.key()) as journal:
                _find_plants(plan, journal, staging / SURVEY_FILE, stopwatch, report)
            report("Measuring", 0, 1)
            summary = derive(
                staging, plan.inputs, home=home, mosaic=plan.mosaic, timings_s=stopwatch.seconds
            )
            publish(staging, home)
            journal_path.unlink()
    return SurveyResult(home, summary)


def survey_folder(mosaic: str | Path, output: str | Path | None) -> Path:
    return Path(f"{Path(mosaic).stem}_survey" if output is None else output)


def _check_home(home: Path, overwrite: bool) -> None:
    if home.exists() and not home.is_dir():
        raise OrthosegError(f"{home} is a file. Give a folder with -o.")
    if (home / SURVEY_FILE).exists():
        if not overwrite:
            raise OrthosegError(
                f"{home} holds a finished survey, perhaps with your edits. Give another folder "
                "with -o, replace it with --overwrite, or update it with orthoseg analyze."
            )
        check_unlocked(home)


@contextmanager
def _staging_folder(work: Path) -> Iterator[Path]:
    """An empty folder in `work`. Both go afterwards, unless `work` holds tiles to go on from."""
    staging = work / "results"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        with suppress(OSError):
            work.rmdir()


def _find_plants(
    plan: Plan, journal: Journal, path: Path, stopwatch: Stopwatch, report: Progress
) -> None:
    footprint = Footprint()

    def surveyed() -> Any:
        if (shape := footprint.shape()).is_empty:
            raise plan.no_ground()
        return to_map(shape, plan.view.transform)

    with (
        stopwatch.timing("tiles"),
        closing(_tile_results(plan, journal, stopwatch, report)) as results,
    ):
        batches = _plant_batches(plan, _stitched(plan, results, footprint, stopwatch), stopwatch)
        settings = plan.settings() | {"timings_s": stopwatch.seconds}
        try:
            create_survey(path, plan.mosaic.crs, batches, surveyed, settings)
        except (DataSourceError, DataLayerError) as error:
            raise cannot_save(path.parent, error) from error


def _tile_results(
    plan: Plan, journal: Journal, stopwatch: Stopwatch, report: Progress
) -> Generator[TileResult, None, None]:
    """Every tile's result in order: from the journal, or else from the model."""
    total = len(plan.tile_indexes)
    done = len(journal.earlier.intersection(plan.tile_indexes))
    if journal.dropped:
        report(
            "The mosaic, model or settings differ from the unfinished run's: starting anew", 0, 0
        )
    elif done:
        report(f"Going on from {done:,} finished tiles of {total:,}", 0, 0)
    report("Finding plants", done, total)
    missing = (tile for tile in plan.tiles() if tile.index not in journal.earlier)
    if plan.options.workers or plan.options.scheduler:
        fresh = cluster_results(plan, missing, stopwatch)
    else:
        fresh = TileWorker(plan.view, plan.model, stopwatch).results(missing)
    with closing(fresh):
        for tile in plan.tiles():
            if tile.index in journal.earlier:
                yield journal.load(tile)
                continue
            result = next(fresh)
            journal.save(result)
            done += 1
            report("Finding plants", done, total)
            yield result


def _stitched(
    plan: Plan, results: Iterable[TileResult], footprint: Footprint, stopwatch: Stopwatch
) -> Iterator[list[Plant]]:
    stitcher = Stitcher(plan.grid)
    for result in results:
        with stopwatch.timing("stitching"):
            if result.ground is not None:
                footprint.add(Patch(result.ground, result.tile.core))
            plants = stitcher.add(result.tile, result.instances)
        yield plants
    yield stitcher.finish()


def _plant_batches(
    plan: Plan, stitched: Iterable[list[Plant]], stopwatch: Stopwatch
) -> Iterator[PlantBatch]:
    """Outlines are made at once, as they take far less memory than masks."""
    names = [str(name) for name in plan.model.segmenter.classes]
    outlines: list[Any] = []
    classes: list[str] = []
    scores: list[float] = []
    for plants in stitched:
        with stopwatch.timing("outlining"):
            outlines.extend(
                to_map(outline([plant.patches for plant in plants]), plan.view.transform)
            )
        classes += [names[plant.label] for plant in plants]
        scores += [plant.score for plant in plants]
        if len(outlines) >= _BATCH_PLANTS:
            yield PlantBatch(np.array(outlines, object), classes, np.array(scores))
            outlines, classes, scores = [], [], []
    if outlines:
        yield PlantBatch(np.array(outlines, object), classes, np.array(scores))
