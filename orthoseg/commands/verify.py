"""`orthoseg verify`: a count whose interval holds, from random patches that a person checks."""

from pathlib import Path
from typing import Any

from orthoseg.commands.analyze import revising
from orthoseg.options.verify import VerifyOptions
from orthoseg.outputs.summary import SurveyResult
from orthoseg.progress import Progress, silent
from orthoseg.survey import verification


def verify(folder: str | Path, *, progress: Progress = silent, **options: Any) -> SurveyResult:
    """Draw or extend a survey's random sample, and analyse the survey with what is ticked so far.

    `options` are the fields of `VerifyOptions`.
    """
    asked = VerifyOptions.of(options)
    with revising(folder, progress=progress) as revision:
        verification.draw(revision.survey, asked.patches, anew=asked.anew, progress=progress)
        return revision.publish()
