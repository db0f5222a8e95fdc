"""Give leaves their LGCI, and plants their leaves' totals. Surveys and photos share this."""

import numpy as np
import pandas as pd

from orthoseg.measure import lgci
from orthoseg.measure.foliage import LEAST_PLANT_PX, leaf_totals
from orthoseg.measure.results import LgciScale
from orthoseg.measure.traits import COLOURS, TRAITS
from orthoseg.notices import notify
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.units import sized

_FEWEST_FOR_A_SCALE = 10
_MOST_BEYOND = 0.1


def grade(
    leaves: pd.DataFrame,
    good: pd.DataFrame,
    options: AnalysisOptions,
    saved: LgciScale | None,
    pixel_m: float | None,
) -> LgciScale | None:
    """Add `lgci` and `lgci_rank` to a table with the traits and `counted`.

    `good` has the colours of the leaves marked as good. With no `pixel_m`, sizes are in pixels.
    Returns the scale in use.
    """
    column, least = options.leaf_size_limit(pixel_m)
    measured = leaves[[sized(leaves, name) for name in TRAITS]].notna().all(axis=1)
    scored = leaves[leaves["counted"] & measured & (leaves[column] >= least)]
    good, scale = good.dropna(subset=list(COLOURS)), saved
    leaves["lgci"] = np.nan
    if len(scored):
        entropy = options.lgci_weights == "entropy"
        scale = saved or lgci.fit_scale(
            scored, "m" if pixel_m else "px", entropy=entropy, good=good
        )
        result = lgci.score(scored, scale)
        leaves.loc[scored.index, "lgci"] = result.lgci.round(6)
        if saved and len(good):
            notify("lgci.good_unused", "Leaves marked as good have no effect beside --lgci-scale.")
        if entropy and scale.weighting != "entropy":
            notify(
                "lgci.all_alike", "The leaves are alike, so the published LGCI weights are used."
            )
        if not saved and len(scored) < _FEWEST_FOR_A_SCALE:
            notify(
                "lgci.few",
                f"LGCI compares leaves with each other, and means little for only {len(scored)}. "
                "Give the scale of a larger set with --lgci-scale.",
            )
        if result.beyond > _MOST_BEYOND:
            notify(
                "lgci.beyond_scale",
                f"{result.beyond:.0%} of the leaves are larger than any that set the saved LGCI "
                "scale, so their sizes count alike. Save the scale of the latest flight instead.",
            )
    elif (leaves["counted"] & measured).any():
        notify("lgci.too_small", "No leaf is large enough for an LGCI. Lower --min-leaf-size.")
    leaves["lgci_rank"] = leaves["lgci"].rank(method="first", ascending=False).astype("Int64")
    return scale


def add_leaf_totals(plants: pd.DataFrame, leaves: pd.DataFrame, pixel_m: float | None) -> None:
    """A plant whose leaves were never looked for, being small or a person's, has no leaf count.

    `plant` gives each leaf's position in `plants`.
    """
    totals = leaf_totals(leaves, leaves["plant"].to_numpy(), len(plants))
    bare = (totals["leaf_count"] == 0).astype(bool)
    length = plants[sized(plants, "length_m")]
    small = bare & (length < LEAST_PLANT_PX * (pixel_m or 1) * (1 - 1e-6))
    plants[list(totals)] = totals.mask(small | (bare & plants["score"].isna()), axis=0)
    if not (lengths := length[small & plants["counted"]]).size:
        return
    needed = lengths.quantile(0.1) / LEAST_PLANT_PX
    remedy = f"Nine in ten of them would do at {1 / needed:.2g} times the resolution."
    if pixel_m:
        remedy = (
            f"The resolution is {1000 * pixel_m:.3g} mm, and 90% of those plants would be large "
            f"enough at {1000 * needed:.3g} mm. Fly lower, or export at full resolution."
        )
    notify(
        "leaves.small_plants",
        f"{lengths.size:,} of {plants['counted'].sum():,} plants have too few pixels for leaves, "
        f"being under {LEAST_PLANT_PX} px long. {remedy}",
    )
