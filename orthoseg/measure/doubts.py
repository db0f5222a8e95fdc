"""When a count should not be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from orthoseg.measure.results import Interval, VerifiedCount
from orthoseg.notices import notify

LOW_CONFIDENCE, SWINGS = "low confidence", "swings with threshold"
CLOSED, MISSED = "closed canopy", "foliage missed"
DISAGREES, OVER_SOWN = "sample disagrees", "more than sown"
REASONS = (LOW_CONFIDENCE, SWINGS, CLOSED, MISSED, DISAGREES, OVER_SOWN)
CHECKED_SHARE = 0.9
"""A survey or plot is beyond doubt once a person has checked this much of its ground."""
FEWEST_TO_JUDGE = 10

_EVEN_ODDS = 0.5
_NEAR_THRESHOLD = 0.1
_MOST_DOUBTFUL_SHARE = 0.3
_TOLERANCE = 0.1
"""A count that is shown to be within this share of the truth is not in doubt."""


def judge_scores(
    plants: pd.DataFrame, threshold: float | None, min_score: float | None
) -> pd.DataFrame:
    """Whether each plant is `judged` by its score, and if so `weak` or `doubtful`.

    A weak plant is at less than even odds. A slightly stricter threshold would drop a doubtful
    one. Scores mean nothing from a model with no `threshold`, unless a person cut them at
    `min_score`, nor where all are the same. Plants that a person added have none, and a lookalike,
    which counts on other evidence, has only the threshold in its place.
    """
    scores = plants["score"].astype(float)
    has_meaning = (threshold is not None or min_score is not None) and scores.max() > scores.min()
    judged = plants["counted"] & scores.notna() & (scores != threshold) & bool(has_meaning)
    cut = max(threshold or 0, min_score or 0)
    # A plug-in's scores rank its plants, but need not be probabilities.
    weak = judged & (scores < _EVEN_ODDS) & (threshold is not None)
    doubtful = judged & (scores < cut + _NEAR_THRESHOLD)
    return pd.DataFrame({"judged": judged, "weak": weak, "doubtful": doubtful})


def score_flags(tallies: pd.DataFrame) -> pd.DataFrame:
    """For each row of sums of `judge_scores`, whether each of the two reasons holds."""
    judged = tallies["judged"].where(tallies["judged"] >= FEWEST_TO_JUDGE)
    return pd.DataFrame(
        {
            LOW_CONFIDENCE: tallies["weak"] / judged > 0.5,
            SWINGS: tallies["doubtful"] / judged > _MOST_DOUBTFUL_SHARE,
        }
    )


def exceeds_sown(count: Any, sown: Any) -> Any:
    """Beyond what a few double seeds or weeds explain. For numbers or arrays."""
    return count > sown + np.maximum(_TOLERANCE * sown, 2)


def is_confirmed(count: int, true: Interval | None) -> bool:
    return true is not None and all(
        abs(count - end) <= _TOLERANCE * end for end in (true.low, true.high)
    )


def is_refuted(count: int, true: Interval | None) -> bool:
    return (
        true is not None
        and not true.low <= count <= true.high
        and abs(count - true.estimate) > _TOLERANCE * true.estimate
    )


def find_doubts(
    scores: pd.DataFrame,
    *,
    closed: bool = False,
    missed: bool = False,
    count: int = 0,
    true: Interval | None = None,
    of_photos: bool = False,
) -> tuple[str, ...]:
    """The `REASONS` against a whole count, from `judge_scores` and the canopy. Gives a notice.

    A `true` count, from patches or quadrats, overrules these signs either way.
    """
    tally = scores.sum()
    holds = {**score_flags(tally.to_frame().T).iloc[0], CLOSED: closed, MISSED: missed}
    holds[DISAGREES] = is_refuted(count, true)
    reasons = tuple(reason for reason in REASONS if holds.get(reason))
    if not reasons or is_confirmed(count, true):
        return ()
    share = tally / max(tally["judged"], 1)
    clauses = {
        LOW_CONFIDENCE: f"{share['weak']:.0%} of the model's plants score under {_EVEN_ODDS}",
        SWINGS: f"a score threshold {_NEAR_THRESHOLD} higher would drop at least "
        f"{share['doubtful']:.0%} of the model's plants",
        CLOSED: "the canopy has closed, so plants cannot be told apart",
        MISSED: "nearly all of the foliage lies outside the outlines",
        DISAGREES: f"its {count:,} plants are far from the count that the sample gives",
    }
    why = "; ".join(clauses[reason] for reason in reasons)
    advice = remedy(closed, of_photos=of_photos)
    if isinstance(true, VerifiedCount):
        text = (
            f"The verified count holds, but the map of plants is unreliable: {why}. Plots, sizes "
            f"and weights come from that map. {advice}"
        )
        notify("plants.unreliable", text)
    else:
        notify("count.unreliable", f"The count is unreliable: {why}. {advice}", "doubt")
    return reasons


def remedy(closed: bool, *, of_photos: bool = False) -> str:
    if of_photos:
        return "Label some of your plants and teach a model with orthoseg train."
    start = "Compare plots by green cover, or correct" if closed else "Correct"
    return (
        f"{start} a few patches with orthoseg review, and run orthoseg refine. If that is not "
        "enough, teach a model with orthoseg train."
    )


def in_words(reasons: Sequence[str]) -> str | None:
    """As a table's cell."""
    return "; ".join(reasons) or None


def doubt_columns(flags: pd.DataFrame) -> pd.DataFrame:
    """`count_reliable` and `count_doubt`, from a true or false column for each reason."""
    names = np.array([reason for reason in REASONS if reason in flags])
    words = [in_words(names[row].tolist()) for row in flags[names].to_numpy(bool)]
    return pd.DataFrame(
        {
            "count_reliable": (~flags.any(axis=1)).astype("boolean"),
            "count_doubt": pd.array(words, "string"),
        }
    )
