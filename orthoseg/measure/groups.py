"""Means of a trial's groups of plots, with intervals over the replicates."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from orthoseg.measure.indices import INDICES
from orthoseg.measure.plots import endings_among
from orthoseg.text import free_name

STATISTICS = ("rank", "plots", "mean", "low", "high", "sd", "left_out", "reliable")
_OF_PLANTS = (
    *("dry_weight_g_per_m2", "emergence_percent", "survival_percent", "count", "density_per_m2"),
    *("dry_weight_g", "missing_plants", "cover_percent", "mean_area_m2", "mean_length_m"),
    *("mean_width_m", "mean_height_m", "leaves_per_plant", "leaf_count", "leaf_area_m2", "lgci"),
    *("diseased_percent", "lesion_count"),
)
_OF_PIXELS = ("green_cover_percent", *INDICES, "height_p50_m", "height_p95_m", "canopy_volume_m3")
"""These hold where the count does not."""
_TOTALS = (
    *("count", "dry_weight_g", "missing_plants", "leaf_count", "leaf_area_m2", "lesion_count"),
    "canopy_volume_m3",
)
# How much of a plot must be imaged, in percent, for its totals and for its other traits.
_FOR_TOTALS, _FOR_RATES = 95, 50
_SAME_SIZE = 1.05
_TIED = 0.02
"""Plots that differ by this share of the trial's usual deviation are equal but for their areas."""


@dataclass(frozen=True)
class Groups:
    table: pd.DataFrame
    """A row for each trait and group: the group's name, `trait` and the `STATISTICS`.

    The most telling trait comes first, and within a trait the highest mean.
    """

    @property
    def by(self) -> str:
        return str(self.table.columns[0])

    @property
    def traits(self) -> list[str]:
        return list(self.table["trait"].unique())

    @property
    def leading(self) -> str:
        return self.traits[0]

    def ranked(self, trait: str) -> pd.DataFrame:
        """One trait's `group` and `STATISTICS`."""
        rows = self.table.loc[self.table["trait"] == trait, [self.by, *STATISTICS]]
        return rows.set_axis(["group", *STATISTICS], axis=1).reset_index(drop=True)


def compare_groups(plots: pd.DataFrame, group: pd.Series) -> Groups | None:
    """`group` names each plot's, or is NaN. None if no plot of any group has a value."""
    plots, group = plots[group.notna()], group.dropna()
    imaged, is_sound = plots["imaged_percent"], plots["count_reliable"].fillna(False).astype(bool)
    tables = {}
    for trait, kind in _traits(plots).items():
        values = plots[trait].astype(float)
        values = values.where(imaged >= (_FOR_TOTALS if kind in _TOTALS else _FOR_RATES))
        if values.notna().any():
            table = group_means(values, group, is_sound | (kind in _OF_PIXELS))
            least = -np.inf if kind in INDICES else 0
            most = 100 if kind.endswith("_percent") else np.inf
            table[["low", "high"]] = table[["low", "high"]].clip(least, most)
            tables[trait] = table.assign(trait=trait)
    if not tables:
        return None
    leading = _leading(tables, plots["plot_area_m2"])
    table = pd.concat([tables.pop(leading), *tables.values()])[["trait", *STATISTICS]]
    by = free_name(str(group.name), table.columns, "group")
    return Groups(table.rename_axis(by).reset_index())


def group_means(values: pd.Series, group: pd.Series, is_sound: pd.Series) -> pd.DataFrame:
    """The `STATISTICS` of each group, the highest mean first.

    The interval is Student's, from the group's own plots, since a vigorous entry varies more than
    a weak one. Plots that are not sound are left out. A group with no others keeps its mean, but
    has no interval and no rank.
    """
    is_sound = is_sound & values.notna()
    reliable = is_sound.groupby(group).any()
    used = values.where(is_sound | ~group.map(reliable).astype(bool)).groupby(group)
    mean, sd, plots = used.mean(), used.std(), used.count()
    freedom = (plots - 1).where(reliable & (plots > 1))
    # Two or three counts are often equal by chance, which does not make their mean exact.
    pooled = np.sqrt((sd**2 * freedom).sum() / max(freedom.sum(), 1))
    margin = stdtrit(freedom, 0.975) * sd.mask(sd <= _TIED * pooled, pooled) / np.sqrt(plots)
    table = pd.DataFrame(
        {
            "rank": mean.where(reliable).rank(method="min", ascending=False),
            "plots": plots,
            "mean": mean,
            "low": mean - margin,
            "high": mean + margin,
            "sd": sd,
            "left_out": used.size() - plots,
            "reliable": reliable,
        }
    )
    table = table.loc[sorted(table.index, key=_natural)].astype({"rank": "Int64"})
    return table.sort_values(["reliable", "mean"], ascending=False, kind="stable")


def _natural(name: str) -> str:
    """So that entry 2 comes before entry 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())


def _traits(plots: pd.DataFrame) -> dict[str, str]:
    """The columns to compare, each with the trait that it is, or is one class's part of."""
    kinds = (*_OF_PLANTS, *_OF_PIXELS)
    traits = {kind: kind for kind in kinds if kind in plots}
    parts = {f"{kind}_{end}": kind for end in endings_among(plots.columns) for kind in traits}
    return traits | {
        name: kind
        for name, kind in parts.items()
        if name in plots and not plots[name].equals(plots[kind])  # As where one class is counted.
    }


def _leading(tables: dict[str, pd.DataFrame], area_m2: pd.Series) -> str:
    """Yield, else the stand, else green cover: the first that ranks the most groups."""
    stand = ["count"] if area_m2.max() <= _SAME_SIZE * area_m2.min() else []
    preferred = [
        *("dry_weight_g_per_m2", "diseased_percent", "emergence_percent", "survival_percent"),
        *(*stand, "density_per_m2", "green_cover_percent"),
    ]
    traits = [trait for trait in preferred if trait in tables] or list(tables)
    return max(traits, key=lambda trait: tables[trait]["rank"].count())
