"""`orthoseg refine`: a survey learns from the ground that a person checked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orthoseg.commands.analyze import revising
from orthoseg.errors import OrthosegError
from orthoseg.options.surveys import RefineOptions
from orthoseg.outputs.summary import SurveyResult
from orthoseg.progress import Progress, silent
from orthoseg.refining import refinement, report, saved_model
from orthoseg.refining.refinement import Changed


@dataclass(frozen=True, kw_only=True)
class RefineResult(SurveyResult):
    message: str
    """What was learned and changed, a sentence to a line."""
    plants: Changed
    needs_training: bool = False
    """Many of the person's plants are not among the candidates."""
    model: Path | None = None
    """Where the refined model was saved, if it was asked for."""

    @property
    def changed(self) -> bool:
        return self.plants != Changed()


def refine(
    folder: str | Path,
    output: str | Path | None = None,
    *,
    progress: Progress = silent,
    **options: Any,
) -> RefineResult:
    """Learn from `checked_areas` which candidates are plants, and update the whole survey.

    The network is not run, and nothing that a person edited or checked is changed. `output` is a
    folder in which to save the result as a model. `options` are the fields of `RefineOptions`.
    """
    chosen, target = RefineOptions.of(options), None if output is None else Path(output)
    if chosen.undo and target:
        raise OrthosegError("--undo leaves no model to save. Drop -o.")
    if target and target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise OrthosegError(f"{target} is there already. Give -o a new folder.")
    with revising(folder, progress=progress) as revision:
        progress("Undoing" if chosen.undo else "Learning from the checked ground", 0, 1)
        if chosen.undo:
            changed = refinement.undo(revision.survey)
            message = f"The last refinement is undone. {report.changes_in_words(changed)}"
            return RefineResult(**vars(revision.publish()), message=message, plants=changed)
        learned = refinement.learn(revision.survey)
        if target:
            saved_model.network_folder(learned.model)
        changed = refinement.apply(learned)
        message, result = report.in_words(learned, changed), revision.publish()
    if target:
        if learned.plants and learned.plants.parts.max() > 1:
            message += "\nThe saved model splits no outlines. Refine each flight for that."
        target.mkdir(parents=True, exist_ok=True)
        saved_model.write_model(learned, target, message)
        message += f"\nSaved for other flights: orthoseg run MOSAIC --model {target}"
    return RefineResult(
        **vars(result),
        message=message,
        plants=changed,
        needs_training=report.needs_training(learned),
        model=target,
    )
