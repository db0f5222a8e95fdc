"""A trial's groups of plots, ranked and drawn."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from orthoseg.measure.groups import Groups
from orthoseg.outputs.report.chart import Axis
from orthoseg.outputs.report.numbers import MISSING, decimals, fixed, number
from orthoseg.outputs.report.tables import Column, Table, number_column, text_column
from orthoseg.survey.column_titles import title_and_unit

MAX_GROUPS = 300
_MAX_OTHER_TRAITS = 7
_TITLES = {
    "count": "Plants per plot",
    "cover_percent": "Canopy cover",
    "diseased_percent": "Diseased area",
    "height_p50_m": "Median canopy height",
    "height_p95_m": "Canopy height",
}
_WORTH_LISTING = (
    *("dry_weight_g_per_m2", "count", "emergence_percent", "survival_percent", "diseased_percent"),
    *("green_cover_percent", "height_p95_m", "ndvi", "ndre", "mean_length_m", "lgci", "vari"),
)


@dataclass(frozen=True)
class Trait:
    title: str
    unit: str

    @classmethod
    def named(cls, column: str, weight_name: str) -> "Trait":
        title, unit = title_and_unit(column)
        return cls(_TITLES.get(column, title).replace("Dry weight", weight_name.capitalize()), unit)

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def words(self) -> str:
        """As it stands within a sentence."""
        if self.title == _TITLES["count"]:
            return "number of plants per plot"
        return self.title if self.title[:2].isupper() else self.title.lower()

    def with_unit(self, value: float) -> str:
        return f"{number(value)}{'' if self.unit == '%' else ' '}{self.unit}".strip()


@dataclass(frozen=True)
class Bar:
    """One group. `mean`, `low` and `high` are in percent of the axis, or None."""

    rank: str
    name: str
    plots: int
    value: str
    interval: str
    reliable: bool
    mean: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Ranking:
    by: str
    trait: Trait
    bars: list[Bar]
    ticks: list[tuple[float, str]]
    left_out: int
    others: Table | None
    """The groups' means of the other traits."""


def ranking(groups: Groups, weight_name: str) -> Ranking:
    ranked = groups.ranked(groups.leading)
    shown = ranked[:MAX_GROUPS]
    values = shown[["mean", "low", "high"]].to_numpy(float, na_value=np.nan)
    axis = Axis.covering("", values)
    places = decimals(float(np.nan_to_num(np.abs(values[:, 0])).max()))

    def along(value: float) -> float | None:
        share = (value - axis.low) / (axis.high - axis.low)
        return None if np.isnan(value) else round(100 * share, 1)

    names = text_column("", shown["group"]).cells
    bars = [
        Bar(
            *(fixed(row.rank), name, row.plots, fixed(mean, places)),
            MISSING if np.isnan(low) else f"{fixed(low, places)} to {fixed(high, places)}",
            *(bool(row.reliable), along(mean), along(low), along(high)),
        )
        for row, name, (mean, low, high) in zip(shown.itertuples(), names, values, strict=True)
    ]
    return Ranking(
        groups.by,
        Trait.named(groups.leading, weight_name),
        bars,
        [(along(at) or 0, text) for at, text in axis.ticks],
        len(ranked) - len(shown),
        _other_traits(groups, shown["group"], weight_name),
    )


def _other_traits(groups: Groups, names: pd.Series, weight_name: str) -> Table | None:
    columns: list[Column] = []
    for trait in (t for t in _WORTH_LISTING if t in groups.traits and t != groups.leading):
        rows = groups.ranked(trait).set_index("group").reindex(names)
        means = rows["mean"].where(rows["reliable"].astype(bool))
        if means.notna().any():
            columns.append(number_column(Trait.named(trait, weight_name).heading, means))
    return Table([text_column(groups.by, names), *columns[:_MAX_OTHER_TRAITS]]) if columns else None
