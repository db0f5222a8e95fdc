"""`orthoseg study`: models against data sets, folds, seeds and scales."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from orthoseg import __version__
from orthoseg.errors import OrthosegError
from orthoseg.json_file import write_json
from orthoseg.labels.read import is_layer, read_labels
from orthoseg.options.labels import StudyOptions
from orthoseg.outputs.exports import write_csv
from orthoseg.outputs.publish import check_is_no_file, folder_lock
from orthoseg.outputs.report.study import write_study_report
from orthoseg.progress import Progress, silent
from orthoseg.studies.design import Settings, read_design
from orthoseg.studies.division import check_fits_a_tile
from orthoseg.studies.summary import summarise
from orthoseg.studies.trials import Trial, plan_trials

FORMAT_VERSION = 1


@dataclass(frozen=True)
class StudyResult:
    """`summary` and `trials` are as in `study.json`."""

    folder: Path
    summary: list[dict[str, Any]]
    trials: list[dict[str, Any]]
    warnings: list[str]


def study(
    file: str | Path,
    output: str | Path,
    *,
    progress: Progress = silent,
    **options: Any,
) -> StudyResult:
    """Train and score what the TOML `file` describes, into the folder `output`.

    `model` adds ready models, and may name a plug-in or a YOLO checkpoint, as the file may not.
    `minutes` replaces the length of every training. Called again, it does only what is unfinished,
    new or changed.
    """
    path, home, chosen = Path(file), Path(output), StudyOptions.of(options)
    check_is_no_file(home)
    settings, contenders = read_design(path, chosen.model, chosen.minutes)
    trials = list(plan_trials(settings, contenders, home, chosen.device))
    left = [trial for trial in trials if len(trial.rows()) < len(trial.tests)]
    for trial in {trial.contender.name: trial for trial in left}.values():
        trial.check()
    for test in settings.test if left else ():
        labels = read_labels(test.images, test.labels, test.options())
        if any(trial.input_px for trial in left):
            if is_layer(test.labels):
                raise OrthosegError(
                    f"input_sizes are for images, and {test.name} is a mosaic: use scales."
                )
            check_fits_a_tile(labels, test.name)
    with folder_lock(home):
        if len(left) < len(trials):
            progress(
                f"Going on from {len(trials) - len(left)} finished trials of {len(trials)}", 0, 0
            )
        for number, trial in enumerate(left, len(trials) - len(left) + 1):
            progress(f"Trial {number} of {len(trials)}: {trial.title}", 0, 0)
            trial.run(progress)
            if trial is not left[-1]:
                _write(path.stem, settings, trials, home)
        return _write(path.stem, settings, trials, home)


def _write(name: str, settings: Settings, trials: Sequence[Trial], home: Path) -> StudyResult:
    rows = [row for trial in trials for row in trial.rows()]
    warnings = [
        f"{row['model']} on {row['data']}: {line}" for row in rows for line in row["warnings"]
    ]
    result = StudyResult(home, summarise(rows), rows, list(dict.fromkeys(warnings)))
    document = {
        "format_version": FORMAT_VERSION,
        "orthoseg_version": __version__,
        "name": name,
        "folds": settings.folds,
        "split": settings.split,
        "unfinished_trials": sum(len(trial.rows()) < len(trial.tests) for trial in trials),
        "warnings": result.warnings,
        "summary": result.summary,
        "trials": rows,
    }
    write_json(document, home / "study.json")
    write_study_report(document, home / "study.html")
    write_csv(pd.DataFrame(result.summary), home / "summary.csv")
    write_csv(pd.DataFrame(rows).drop(columns=["intervals", "warnings"]), home / "trials.csv")
    return result
