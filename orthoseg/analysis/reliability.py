"""The reasons to doubt a survey's count, and each plot's."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from orthoseg.analysis.canopy import sample_mosaic
from orthoseg.analysis.context import Context
from orthoseg.measure import doubts, vegetation, zones
from orthoseg.measure.results import Floats, Interval
from orthoseg.measure.vegetation import Canopy, Mask
from orthoseg.notices import notify
from orthoseg.text import some


@dataclass(frozen=True)
class Reliability:
    reasons: tuple[str, ...]
    """Against the count of the whole survey."""
    scores: pd.DataFrame
    """`judge_scores` of the plants, all false for those that a person has checked."""
    unchecked: shapely.Geometry
    footprint: shapely.Geometry


def judge_survey(
    context: Context,
    plants: pd.DataFrame,
    footprint: shapely.Geometry,
    checked: shapely.Geometry,
    true: Interval | None,
) -> Reliability:
    """Only plants are judged, not leaves, and only on ground that nobody has checked."""
    survey, mosaic = context.survey, context.mosaic
    threshold, seen = survey.manifest.model.score_threshold, survey.manifest.canopy
    scores = doubts.judge_scores(plants, threshold, context.options.min_score)
    count = int(plants["counted"].sum())
    # Ground that was marked as checked gives way to what a random sample shows.
    disagrees = partial(doubts.find_doubts, scores & False, count=count, true=true)
    if survey.subject != "plants":
        return Reliability(disagrees(), scores & False, shapely.Polygon(), footprint)
    unchecked = footprint
    if not checked.is_empty:
        shapely.prepare(checked)
        scores.loc[shapely.intersects_xy(checked, plants["x"], plants["y"])] = False
        unchecked = shapely.difference(footprint, checked)
    if unchecked.area <= (1 - doubts.CHECKED_SHARE) * footprint.area:
        return Reliability(disagrees(), scores, unchecked, footprint)
    if mosaic is not None:
        length_m = float(np.nan_to_num(plants["length_m"][plants["counted"]].median()))
        sampled = sample_mosaic(mosaic, unchecked, survey.outlines, length_m)
        seen = context.updates.manifest["canopy"] = sum(sampled, Canopy())
    closed, missed = seen.is_closed, seen.is_missed and not seen.is_closed
    found = doubts.find_doubts(scores, closed=closed, missed=missed, count=count, true=true)
    return Reliability(found, scores, unchecked, footprint)


def plot_reasons(
    whole: Reliability,
    ids: pd.Series,
    shapes: zones.Shapes,
    owner: NDArray[np.intp],
    results: pd.DataFrame,
    outlined_percent: pd.Series,
    hedged: Mask,
    sown: Floats,
) -> pd.DataFrame:
    """For each plot, whether each reason for doubt holds: its own, or the survey's.

    `owner` is each plant's plot. `outlined_percent` is the cover of all outlines, counted or not.
    """
    flags = doubts.score_flags(whole.scores.groupby(owner).sum().reindex(results.index))
    green = results.reindex(columns=["green_cover_percent"]).iloc[:, 0].astype(float) / 100
    outlined, count = outlined_percent.astype(float) / 100, results["count"].astype(float)
    # A plot drawn tightly round a few plants is full, too.
    full = (outlined > vegetation.CLOSED_SHARE) & (count >= doubts.FEWEST_TO_JUDGE)
    flags[doubts.CLOSED] = hedged | full
    leafy = green > vegetation.LEAFY_SHARE
    flags[doubts.MISSED] = leafy & (outlined < vegetation.MISSED_SHARE * green)
    flags[doubts.DISAGREES] = False
    for reason in whole.reasons:
        # Few plants may score well by chance, but a bare plot has no canopy to be wrong about.
        flags[reason] |= leafy | green.isna() if reason in (doubts.CLOSED, doubts.MISSED) else True
    flags[doubts.MISSED] &= ~flags[doubts.CLOSED]
    if not whole.unchecked.equals_exact(whole.footprint, 0):
        left, seen = (zones.share_within(shapes, at) for at in (whole.unchecked, whole.footprint))
        flags.loc[left <= (1 - doubts.CHECKED_SHARE) * seen] = False
    flags[doubts.OVER_SOWN] = doubts.exceeds_sown(count, sown)
    in_doubt = flags.any(axis=1) & count.notna()
    if in_doubt.any() and not whole.reasons:  # Else the survey's own notice covers them.
        notify(
            "plots.unreliable",
            f"Plots whose count is unreliable: {some(ids[in_doubt])}. Column count_doubt says "
            f"why. {doubts.remedy(flags[doubts.CLOSED][in_doubt].any())}",
        )
    return flags
