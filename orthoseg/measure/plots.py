"""Results per plot and class."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from orthoseg.measure.results import Floats
from orthoseg.measure.weight_totals import Weighed, totals_g
from orthoseg.measure.zones import Indices

_SIZE_STATISTICS = {
    "mean_area_m2": ("area_m2", "mean"),
    "median_area_m2": ("area_m2", "median"),
    "sd_area_m2": ("area_m2", "std"),
    "mean_length_m": ("length_m", "mean"),
    "mean_width_m": ("width_m", "mean"),
    "mean_height_m": ("height_m", "mean"),
}
_PER_CLASS = ("count", "density_per_m2", "cover_percent", "mean_area_m2", "dry_weight_g")
_MOST_CLASS_COLUMNS = 40


def plot_results(
    plants: pd.DataFrame,
    plot: Indices,
    overlaps: pd.DataFrame,
    imaged_m2: Floats,
    weighed: Sequence[Weighed],
    chosen: pd.Series,
) -> pd.DataFrame:
    """One row per plot, of the `chosen` plants. A plot with no imaged ground has no values.

    `plot` is each plant's plot or -1. Cover comes from `overlaps` (`plant`, `plot`, `share`): a
    canopy covers the ground beneath it, whichever plot the plant belongs to.
    """
    plots, chosen = len(imaged_m2), chosen.to_numpy()
    plot = np.where(chosen, plot, -1)
    count = np.bincount(plot + 1, minlength=plots + 1)[1:]
    covering = overlaps["plant"].to_numpy()
    covered = overlaps["share"].to_numpy() * (np.nan_to_num(plants["area_m2"]) * chosen)[covering]
    canopy_m2 = np.bincount(overlaps["plot"], covered, plots).astype(float)
    ground_m2 = np.where(imaged_m2 > 0, imaged_m2, np.nan)
    table = pd.DataFrame(
        {
            "count": pd.array(count, "Int64"),
            "density_per_m2": count / ground_m2,
            "canopy_area_m2": canopy_m2,
            "cover_percent": np.minimum(100 * canopy_m2 / ground_m2, 100),
        }
    )
    for name, (column, statistic) in _SIZE_STATISTICS.items():
        if column in plants:
            table[name] = plants[column][plot >= 0].groupby(plot[plot >= 0]).agg(statistic)
    if weighed:
        names = ["dry_weight_g", "dry_weight_low_g", "dry_weight_high_g"]
        table[names] = totals_g(weighed, plot, plots, of_plots=True)
        table["dry_weight_g_per_m2"] = table["dry_weight_g"] / ground_m2
        if chosen.any() and not any(chosen[group.index].any() for group in weighed):
            table[[*names, "dry_weight_g_per_m2"]] = np.nan
    return table.where(pd.Series(imaged_m2 > 0), axis=0)


def class_endings(classes: Sequence[str]) -> dict[str, str]:
    """Distinct endings for the names of the first classes' columns."""
    endings: dict[str, str] = {}
    for number, name in enumerate(classes[:_MOST_CLASS_COLUMNS], 1):
        ending = re.sub(r"\W+", "_", name.casefold()).strip("_")
        if not ending or ending in (*endings.values(), "reliable", "doubt", "per_m2"):
            ending += f"_{number}"
        endings[name] = ending
    return endings


def class_columns(by_class: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The main results of each class side by side: `count_weed` and so on."""
    return pd.DataFrame(
        {
            f"{column}_{ending}": by_class[name][column]
            for name, ending in class_endings(list(by_class)).items()
            for column in _PER_CLASS
            if column in by_class[name]
        }
    )


def endings_among(names: Collection[str]) -> list[str]:
    """The classes' endings, from the columns of a table of plots."""
    # Two columns must agree, since a user's own may be named `count_2023`.
    pairs = ("count_", "density_per_m2_"), ("lesion_count_", "diseased_percent_")
    return [
        name.removeprefix(one)
        for one, other in pairs
        for name in names
        if name.startswith(one) and other + name.removeprefix(one) in names
    ]
