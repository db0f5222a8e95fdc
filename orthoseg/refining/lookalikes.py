"""A new survey refines itself, with no labels: weak candidates that are like its plants count."""

from dataclasses import replace

import numpy as np
import shapely

from orthoseg.measure.lookalikes import LEAST_CHANCE, Field, chances
from orthoseg.measure.results import Floats
from orthoseg.measure.zones import Indices
from orthoseg.refining import changes, history
from orthoseg.refining.pool import Pool, read_pool
from orthoseg.segment.boxes import ALWAYS_SPARE
from orthoseg.survey.edits import editing
from orthoseg.survey.other_plants import is_general
from orthoseg.survey.record import Survey


def count_lookalikes(survey: Survey, boundary: shapely.Geometry | None) -> None:
    """Once, after other plants are set aside. Each side of the `boundary` is judged on its own.

    A lookalike gets the model's threshold as its score, so that a lower `--min-score` only adds
    plants and any higher one drops the lookalikes first. Its candidate keeps the model's own score.
    """
    if survey.subject != "plants" or not is_general(survey):
        return
    pool = read_pool(survey)
    verdict, every = history.verdict_in_force(pool), np.ones(len(pool.claims), bool)
    is_weak = changes.choose(pool, verdict.scores, ALWAYS_SPARE * verdict.threshold, every)
    has_say = is_weak | pool.where(pool.claims["set_aside"].isna())
    is_inside, chance = shapely.intersects_xy(boundary, *pool.xy.T), np.zeros(len(is_weak))
    for side in (is_inside, ~is_inside):
        index = np.flatnonzero(has_say & side)
        index = index[np.lexsort(pool.xy[index].T)]  # The tiles' order must not matter.
        chance[index[is_weak[index]]] = _chances(pool, index, verdict.threshold)
    if len(alike := np.flatnonzero(chance >= LEAST_CHANCE)):
        verdict = replace(verdict, scores=np.full(len(chance), verdict.threshold))
        new = changes.new_plants(pool, verdict, alike, pool.claims["fid"])
        with editing(survey) as edit:
            changes.insert(survey, edit.database, new)


def _chances(pool: Pool, index: Indices, threshold: float) -> Floats:
    own = pool.candidates[index]
    xy, area, score, colour = (own[n].astype(float) for n in ("centre", "area", "score", "colour"))
    overlap = own["neighbours"][:, 0].astype(float)
    return chances(Field(xy, area, score, colour, overlap, own["is_found"]), threshold)
