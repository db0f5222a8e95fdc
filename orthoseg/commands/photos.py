"""`run`, `batch` and `analyze` on photos."""

import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orthoseg.analysis.photo_tables import Rules
from orthoseg.analysis.photos import analyze_photos
from orthoseg.detect.models import load_models
from orthoseg.detect.resolution import asked_scale
from orthoseg.errors import OrthosegError
from orthoseg.inputs.good_leaves import has_marks
from orthoseg.inputs.logo import read_logo
from orthoseg.inputs.photo_folder import find_photos
from orthoseg.notices import Notice, collecting, notify
from orthoseg.options.surveys import AnalyzeOptions, RunOptions
from orthoseg.outputs.photo_files import write_photo_files
from orthoseg.outputs.publication import Publication
from orthoseg.outputs.publish import (
    WORK_FOLDER,
    complete_summary,
    folder_lock,
    input_files,
    path_from,
    staging_folder,
)
from orthoseg.outputs.summary import SurveyResult
from orthoseg.progress import Progress
from orthoseg.segment.boxes import LEAST_SPARE
from orthoseg.segment.loading import load_model
from orthoseg.segment.model import Model
from orthoseg.survey.manifest import ModelRecord
from orthoseg.survey.photo_search import PhotoSearcher
from orthoseg.survey.photos import PhotoManifest, PhotoSurvey, read_photo_manifest
from orthoseg.survey.record import SURVEY_FILE
from orthoseg.text import free_name

_LEAVES_FILE = "leaves.csv"


def run_photos(source: Path, home: Path, options: RunOptions, progress: Progress) -> SurveyResult:
    """Search the photos that `home` holds nothing of yet, and write the results of all."""
    started = time.perf_counter()
    options.check_photos()
    if (home / SURVEY_FILE).exists():
        raise OrthosegError(f"{home} holds a mosaic's survey. Give another folder with -o.")
    models, pixel_m = load_models(options), options.pixel_size_m
    records = {layer: ModelRecord.of(model) for layer, model in models.items()}
    rules, stale = Rules.read(records, options, pixel_m), set[str]()
    asked_scale(pixel_m, first := next(iter(models.values())), options)  # Errors before any work.
    lenient, logo = _lenient(first, options), read_logo(options.logo) if options.logo else None
    with folder_lock(home), collecting() as notices:
        with suppress(OrthosegError):
            stale = read_photo_manifest(home).files if options.overwrite else stale
        searcher, paths = PhotoSearcher(home, models, options, stale, lenient), find_photos(source)
        searcher.search(paths, progress)
        manifest = PhotoManifest(
            *(str(source.resolve()), records, searcher.records, searcher.failed, pixel_m),
            scale_options=options.given("scale"),
            analysis=options.stored(),
            warnings=tuple(notice.text for notice in notices),
            least_score=lenient.score_threshold if lenient else None,
            logo=logo,
        )
        table = home / _LEAVES_FILE
        if not options.good_leaves and table.is_file() and has_marks(table):
            name = free_name(table.stem, (path.stem for path in home.iterdir()), "marked")
            kept = Path(shutil.copy(table, table.with_stem(name))).name
            notify(
                "leaves.marks", f"The marks in {table.name} are kept in {kept}, for --good-leaves."
            )
        survey = PhotoSurvey(home, manifest, paths)
        return _finish(
            survey,
            rules,
            input_files(options.stored()),
            searcher.searched,
            notices,
            started,
            progress,
        )


def _below_threshold(min_score: float | None, threshold: float | None) -> float | None:
    """How far to search for a `--min-score` under the threshold. A mosaic has the same floor."""
    if min_score is None or threshold is None or min_score >= threshold:
        return None
    return max(min_score, LEAST_SPARE * threshold)


def _lenient(model: Model, options: RunOptions) -> Model | None:
    if (least := _below_threshold(options.min_score, model.score_threshold)) is None:
        return None
    lenient = load_model(options.model, options.device, score_threshold=least)
    return replace(lenient, subject=model.subject)


def analyze_again(home: Path, keywords: Mapping[str, Any], progress: Progress) -> SurveyResult:
    """Leaves that are marked in the folder's own table are the good ones, as ticks in QGIS are."""
    started = time.perf_counter()
    with folder_lock(home):
        manifest = read_photo_manifest(home)
        options = AnalyzeOptions.over(manifest.analysis, keywords)
        options.check_photos()
        options.check_layers(manifest.models)
        marked = home / _LEAVES_FILE
        if not keywords.get("good_leaves") and marked.is_file() and has_marks(marked):
            options = options.changed(good_leaves=marked)
        places = [home / (manifest.source_from_results or manifest.source), Path(manifest.source)]
        source = Path(options.mosaic or next(filter(Path.exists, places), manifest.source))
        logo = read_logo(keywords["logo"]) if keywords.get("logo") else manifest.logo
        manifest = replace(
            manifest,
            source=str(source.resolve()),
            analysis=options.stored(),
            logo=logo if options.logo else None,
        )
        with collecting():
            survey = PhotoSurvey(home, manifest, find_photos(source))
        survey.check_photos()
        given = input_files(options.stored(), AnalyzeOptions.by_field(keywords))
        threshold, notices = manifest.models[manifest.subject].score_threshold, []
        searched = manifest.least_score or threshold
        if searched and (_below_threshold(options.min_score, threshold) or 1) < searched:
            text = (
                f"These photos were searched down to a score of {searched:.2f}, so --min-score "
                f"{options.min_score:g} adds no more. Give it to orthoseg run, with --overwrite."
            )
            notices.append(Notice("options.min_score", text))
        if manifest.least_score and options.min_score is None:
            options = options.changed(min_score=threshold)
        rules = Rules.read(manifest.models, options, manifest.pixel_size_m)
        return _finish(survey, rules, given, [], notices, started, progress)


def _finish(
    survey: PhotoSurvey,
    rules: Rules,
    inputs: Sequence[Path],
    searched: Sequence[str],
    notices: Sequence[Notice],
    started: float,
    progress: Progress,
) -> SurveyResult:
    relative = path_from(survey.home, Path(survey.manifest.source))
    survey = replace(survey, manifest=replace(survey.manifest, source_from_results=relative))
    results = analyze_photos(survey, rules, progress)
    told = {notice.text for notice in notices}  # The manifest repeats those of the search.
    derived = (notice for notice in results.notices if notice.text not in told)
    results = replace(results, notices=(*derived, *notices))
    with staging_folder(survey.home / WORK_FOLDER) as staging:
        summary = write_photo_files(survey, results, searched, staging, started, progress)
        # The table of leaves is meant to be marked, and its successor carries the marks on.
        marked = (survey.home / _LEAVES_FILE).resolve()
        others = [path for path in inputs if path.resolve() != marked]
        publication = Publication(staging, survey.home, others)
        result = SurveyResult(survey.home, summary, results.notices)
        result = complete_summary(publication, result, publication.set_aside())
        publication.replace()
    survey.forget_unused()
    return result
