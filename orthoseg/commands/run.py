"""`orthoseg run`: from a mosaic, or from photos, to a folder of results."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from orthoseg.commands.analyze import analyze_staged
from orthoseg.commands.photos import run_photos
from orthoseg.detect.stopwatch import Stopwatch
from orthoseg.errors import OrthosegError
from orthoseg.inputs.photo_folder import is_photos
from orthoseg.notices import collecting
from orthoseg.options.surveys import RunOptions
from orthoseg.outputs import publish
from orthoseg.outputs.publication import Publication
from orthoseg.outputs.summary import SurveyResult
from orthoseg.outputs.survey_folder import check_is_free, holds_survey, publish_new
from orthoseg.outputs.written import listed_in_summary
from orthoseg.progress import Progress, silent
from orthoseg.refining.lookalikes import count_lookalikes
from orthoseg.survey.create import SurveyMaker
from orthoseg.survey.other_plants import set_aside_others
from orthoseg.survey.photos import MANIFEST_FILE
from orthoseg.survey.plan import open_plan
from orthoseg.survey.record import SURVEY_FILE
from orthoseg.survey.searched import spared_by
from orthoseg.units import size_text


def run(
    mosaic: str | Path,
    output: str | Path | None = None,
    *,
    progress: Progress = silent,
    **options: Any,
) -> SurveyResult:
    """Find the plants in `mosaic`, and write the survey to the folder `output`.

    In place of a mosaic there may be a JPEG or PNG photo, or a folder of them. One that cannot be
    read does not stop the rest: look at `failed` in the summary.

    `options` are the fields of `RunOptions`. They win over the settings file or preset `config`.
    A model may also be a Segmenter. An interrupted run goes on when it is called again.
    """
    chosen, home = RunOptions.gather(options), survey_folder(mosaic, output)
    _check_home(home, chosen, publish.input_files(chosen.stored()))
    if is_photos(Path(mosaic)):
        return run_photos(Path(mosaic), home, chosen, progress)
    return run_mosaic(Path(mosaic), home, chosen, progress)


def run_mosaic(mosaic: Path, home: Path, options: RunOptions, progress: Progress) -> SurveyResult:
    started, work = time.perf_counter(), home / publish.WORK_FOLDER
    with collecting() as notices, open_plan(mosaic, options) as plan:
        search, maker = plan.search, SurveyMaker(plan, work, Stopwatch(), progress)
        progress(
            f"Resolution {size_text(search.view.resolution_m)} ({search.resolution_reason})", 0, 0
        )
        maker.stopwatch.add("preparing", time.perf_counter() - started)
        read = [*publish.input_files(options.stored()), *plan.mosaic.files]
        with publish.folder_lock(home), publish.staging_folder(work) as staging:
            _check_home(home, options, read)  # Another run may have finished meanwhile.
            survey = maker.make(staging / SURVEY_FILE)
            with maker.stopwatch.timing("population"):
                set_aside_others(survey, search.region)
                count_lookalikes(survey, search.region)
            maker.add_foliage(survey)
            for model in plan.models.values():
                if model.rest:
                    model.rest()
            survey.save(
                mosaic=replace(survey.manifest.mosaic, fingerprint=plan.mosaic.fingerprint),
                unsearched_wkt=spared_by(search).wkt,
                warnings=tuple(n.text for n in notices if n.concerns == "detection"),
                timings_s=maker.stopwatch.seconds,
            )
            publication = Publication(staging, home, read)
            result = analyze_staged(
                survey, plan.inputs, plan.mosaic, home, notices, progress, publication.name_for
            )
            survey.save(unedited=survey.edits_digest())
            result = publish_new(publication, result)
            maker.forget_tiles()
    return result


def survey_folder(mosaic: str | Path, output: str | Path | None) -> Path:
    source = Path(mosaic)
    name = source.resolve().name if source.is_dir() else source.stem
    return Path(f"{name}_survey" if output is None else output)


def _check_home(home: Path, options: RunOptions, inputs: Sequence[Path]) -> None:
    publish.check_is_no_file(home)
    is_foreign = (path := home / SURVEY_FILE).exists() and not holds_survey(home)
    if is_foreign and any(map(path.samefile, inputs)):
        raise OrthosegError(
            f"{path} is an input, and the survey needs that name. Give another folder with -o."
        )
    if is_foreign and not options.overwrite:
        raise OrthosegError(
            f"{path} is no survey that this orthoseg can read. Give another folder with -o, or "
            "have the file set aside with --overwrite."
        )
    if (path.exists() or MANIFEST_FILE in listed_in_summary(home)) and not options.overwrite:
        raise OrthosegError(
            f"{home} holds a finished survey, perhaps with your edits. Give another folder "
            "with -o, replace it with --overwrite, or update it with orthoseg analyze."
        )
    check_is_free(home)
