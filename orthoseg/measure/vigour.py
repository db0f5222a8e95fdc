"""How each plant compares with its neighbours, in size and in greenness."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.measure.spread import MAD_TO_SD
from orthoseg.measure.zones import Indices

NEIGHBOURS = 20
FEWEST_NEIGHBOURS = 6
SMALL, PALE = "small", "pale"
COLUMNS = ["vigour_rank", "relative_size", "weak", "weak_because"]

# A weak plant must be both unusual in its field and clearly behind: the first alone would pick on
# some plant of an even stand, and the second alone on a quarter of a wild one.
_UNUSUAL_DEVIATIONS = 3
_CLEARLY_BEHIND = np.array([np.log(2), 0.1])
"""In the logarithm of the area, and in the index."""
_LEAST_DEVIATION = np.array([0.05, 0.01])
_GROUPS_APART_M = 1e8
_PLANTS_AT_ONCE = 50_000


def compare(xy_m: Floats, group: Indices, area_m2: Floats, index: Floats) -> pd.DataFrame:
    """`COLUMNS` of plants, each against its nearest in the same `group`. `index` may be NaN."""
    count = len(group)
    # A third coordinate keeps the groups apart in one tree.
    places = np.column_stack([xy_m, group * _GROUPS_APART_M])
    tree, near = KDTree(places), np.empty((count, NEIGHBOURS), np.int32)
    chunks = [slice(start, start + _PLANTS_AT_ONCE) for start in range(0, count, _PLANTS_AT_ONCE)]
    for some in chunks:
        found = tree.query(places[some], NEIGHBOURS + 1, distance_upper_bound=_GROUPS_APART_M / 2)
        near[some] = found[1][:, 1:]
    # The tree numbers a missing neighbour as one past the last plant.
    traits = np.vstack([np.column_stack([np.log(area_m2), index]), [np.nan, np.nan]])
    lead = np.full((count, 2), np.nan)
    for some in chunks:
        lead[some] = traits[:-1][some] - _median(traits[near[some]])
    spread = np.fmax(_deviation(lead, group), _LEAST_DEVIATION)
    behind = lead < -_CLEARLY_BEHIND
    weak = (behind & (lead < -_UNUSUAL_DEVIATIONS * spread)).any(axis=1)
    small, pale = behind.T & weak
    ranked, rank = np.isfinite(lead[:, 0]), np.full(count, np.nan)
    for some in chunks:
        ahead = (traits[:-1][some, None] - traits[near[some]]) / spread[some, None]
        outdoes = np.sign(np.nansum(ahead, axis=2)).sum(axis=1)
        rank[some] = 50 + 50 * outdoes / np.maximum((near[some] < count).sum(axis=1), 1)
    why = np.array([None, SMALL, PALE, f"{SMALL} and {PALE}"], object)[small + 2 * pale]
    return pd.DataFrame(
        {
            "vigour_rank": pd.Series(rank.round(), dtype="Int64").where(ranked),
            "relative_size": np.exp(lead[:, 0]).round(3),
            "weak": pd.Series(weak, dtype="boolean").where(ranked),
            "weak_because": pd.Series(why, dtype=object),
        }
    )


def _median(values: Floats) -> Floats:
    """(N, 2) of (N, neighbours, 2), or NaN of too few. numpy's nanmedian is far slower."""
    ordered, known = np.sort(values, axis=1), np.isfinite(values).sum(axis=1, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, 1) for at in ((known - 1) // 2, known // 2))
    return np.where(known >= FEWEST_NEIGHBOURS, (low + high) / 2, np.nan)[:, 0]


def _deviation(lead: Floats, group: Indices) -> NDArray[np.float64]:
    """For each plant, how much those of its group usually differ, whatever a few of them do.

    A plot has few plants to tell that by, so it is never taken to be more even than most are.
    """
    own = pd.DataFrame(np.abs(lead)).groupby(group).transform("median")
    return np.asarray(MAD_TO_SD * own.clip(lower=own.median(), axis=1), np.float64)
