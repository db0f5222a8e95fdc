"""`--min-score` below the model's threshold: the weak candidates become plants while it holds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.notices import notify
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.refining import changes, history
from orthoseg.refining.pool import Pool, read_pool
from orthoseg.survey.candidates import weak_claims
from orthoseg.survey.edits import editing
from orthoseg.survey.new_layers import claims_of
from orthoseg.survey.other_plants import are_other_plants
from orthoseg.survey.record import Survey


def follow_min_score(survey: Survey, options: AnalysisOptions) -> None:
    threshold = survey.manifest.model.score_threshold
    if threshold is None or survey.subject != "plants":
        return
    least = threshold if options.min_score is None else min(options.min_score, threshold)
    if not (under := _brought_in_under(survey, least)) and least == threshold:
        return
    if not survey.manifest.settings.transform:
        notify(
            "options.min_score",
            f"--min-score {least:g} adds no plants: an earlier release made this survey, and kept "
            f"only those that scored {threshold:g} or more. Run the mosaic again to go lower.",
        )
        return
    pool = read_pool(survey)
    is_whole = pool.claims["is_free"] & ~pool.claims["is_piece"]
    if len(gone := changes.removable(pool, is_whole & pool.claims["plant_id"].isin(under))):
        with editing(survey) as edit:
            changes.withdraw(edit.database, gone)
    if least < threshold:
        _bring_in(replace(pool, claims=pool.claims.drop(gone.index)), least)


def _brought_in_under(survey: Survey, least: float) -> set[int]:
    """Not the lookalikes that the run counted, though a refinement has raised the threshold."""
    under = set(weak_claims(survey, least))
    if under and history.steps(survey):
        run = history.before(survey, 1)
        under -= set(run.claims.index[run.claims["score"] >= (run.model.score_threshold or 0)])
    return under


def _bring_in(pool: Pool, least: float) -> None:
    survey, claims, verdict = pool.survey, pool.claims, history.verdict_in_force(pool)
    is_in = claims["set_aside"].isna() | (claims["score"] >= least)
    chosen = changes.choose(pool, verdict.scores, least, is_in)
    spares = np.flatnonzero(chosen & pool.is_spare & (verdict.scores < verdict.threshold))
    new = changes.new_plants(pool, verdict, spares, [*claims["fid"][is_in], *pool.drawn.index])
    if not len(new):
        return
    if not history.steps(survey):
        claims = claims[claims["index"] >= 0]
        every = pd.concat([claims, claims_of(new.assign(plant_id=0))], ignore_index=True)
        is_other = are_other_plants(
            survey, every, pool.candidates[np.r_[claims["index"], new["candidate"]]]
        )
        new.loc[is_other[len(claims) :], "set_aside"] = OTHER_PLANT
    with editing(survey) as edit:
        changes.insert(survey, edit.database, new)
