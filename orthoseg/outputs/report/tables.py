"""The tables of a report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas import DataFrame, Series

from orthoseg.analysis.results import Results
from orthoseg.measure.indices import TITLES, leading_index
from orthoseg.measure.results import Interval
from orthoseg.outputs.report.numbers import (
    AREA,
    LENGTH,
    MASS,
    MISSING,
    decimals,
    fixed,
    quantity,
    unit_for,
)

MAX_ROWS = 2_000
MAX_OWN_COLUMNS = 3
MAX_CELL_LETTERS = 60


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[str]
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    """`left_out` rows did not fit."""

    columns: Sequence[Column]
    left_out: int = 0

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def cut(value: Any) -> str:
    """A user's name or cell, short enough for a table or a sentence."""
    if pd.isna(value) is True:
        return ""
    whole = f"{value:.12g}" if isinstance(value, float) else str(value)
    return whole if len(whole) <= MAX_CELL_LETTERS else whole[: MAX_CELL_LETTERS - 1] + "…"


def text_column(title: str, values: Series) -> Column:
    return Column(cut(title), [cut(value) for value in values], numeric=False)


def number_column(title: str, values: Series, places: int | None = None) -> Column:
    """Numbers to one decimal place throughout: by default, what suits the largest."""
    if places is None:
        largest = values.abs().max()
        places = decimals(float(largest)) if pd.notna(largest) and np.isfinite(largest) else 0
    return Column(title, [fixed(value, places) for value in values])


def trait_title(name: str) -> str:
    """`box_width_px` as `Box width (px)`."""
    stem, _, unit = name.rpartition("_")
    words = {"tertile1": "lower tertile", "tertile2": "upper tertile"}
    if unit in ("m", "m2", "px", "px2"):
        name = f"{stem} ({unit.replace('2', '²')})"
    elif unit in words:
        name = f"{stem} {words[unit]}"
    return name.replace("_", " ").capitalize()


def plot_table(plots: DataFrame, subject: str = "plants", weight_name: str = "dry weight") -> Table:
    """The plots' names, the first of the user's own columns, and the main results."""
    shown = plots.iloc[:MAX_ROWS]
    columns = [text_column("Plot", shown["plot_id"])]
    own = [
        column
        for name in plots.columns[: list(plots.columns).index("count")]
        if name != "geometry"
        and (column := text_column(name, shown[name])).cells != columns[0].cells
        and any(column.cells)
    ]
    columns += own[:MAX_OWN_COLUMNS]
    columns += count_columns(subject.capitalize(), shown)
    measures = {
        "density_per_m2": (f"{subject.capitalize()} per m²", None),
        "emergence_percent": ("Emergence (%)", 0),
        "survival_percent": ("Survival (%)", 0),
        "missing_plants": ("Missing", 0),
        "cover_percent": ("Canopy cover (%)", 1),
        "green_cover_percent": ("Green cover (%)", 1),
        **{name: (TITLES[name], 3) for name in (leading_index(plots.columns), "ndre") if name},
        "height_p95_m": ("Canopy height (m)", 2),
        "canopy_volume_m3": ("Canopy volume (m³)", None),
        "leaf_count": ("Leaves", 0),
        "lgci": ("LGCI", 3),
        "diseased_percent": ("Diseased (%)", 1),
    }
    if subject == "leaves":
        del measures["leaf_count"]
    if has_values(shown, "survival_percent"):
        del measures["emergence_percent"]
    if (shown["imaged_percent"] < 99.5).any():
        measures["imaged_percent"] = ("Imaged (%)", 0)
    columns += [
        number_column(title, shown[name], places)
        for name, (title, places) in measures.items()
        if has_values(shown, name)
    ]
    if has_values(shown, "dry_weight_g"):
        columns += _weight_columns(shown, weight_name.capitalize())
    return Table(columns, len(plots) - len(shown))


def has_values(table: DataFrame, column: str) -> bool:
    return column in table and bool(table[column].notna().any())


def unreliable_counts(plots: DataFrame) -> Series:
    """Which plots have a count that is in doubt."""
    if "count_reliable" not in plots:
        return Series(False, plots.index)
    return (plots["count_reliable"].astype("Float64") == 0).fillna(False) & plots["count"].notna()


def mostly_unreliable(plots: DataFrame) -> bool:
    """Such plots are better compared by their pixels than by their counts."""
    return bool(unreliable_counts(plots).mean() > 0.5)


def starred(column: Column, marks: Iterable[bool]) -> Column:
    cells = zip(column.cells, marks, strict=True)
    return Column(column.title, [("* " if marked else "") + cell for cell, marked in cells])


def count_columns(title: str, table: DataFrame) -> list[Column]:
    """The counts of plots or photos, with a star and the reasons where they are unreliable."""
    columns = [starred(number_column(title, table["count"], 0), unreliable_counts(table))]
    if has_values(table, "count_doubt"):
        columns.append(Column("Unreliable", table["count_doubt"].fillna("").tolist(), False))
    return columns


def _weight_columns(plots: DataFrame, title: str) -> list[Column]:
    size, unit = unit_for(plots["dry_weight_g"].median() / 1000, MASS)
    weight, low, high = (plots[f"dry_weight{end}_g"] / 1000 / size for end in ("", "_low", "_high"))
    places = decimals(weight.median())
    spans = [
        MISSING if pd.isna(start) else f"{fixed(start, places)} to {fixed(end, places)}"
        for start, end in zip(low, high, strict=True)
    ]
    return [number_column(f"{title} ({unit})", weight, places), Column("95% interval", spans)]


def size_table(counted: DataFrame) -> Table:
    """The spread of each measure among the counted plants that have it."""
    measures = {
        "length_m": ("Length", LENGTH),
        "width_m": ("Width", LENGTH),
        "area_m2": ("Area", AREA),
        "height_m": ("Height", LENGTH),
        "slope_area_m2": ("Area on the slope", AREA),
    }
    names = [name for name in measures if has_values(counted, name)]
    titles = ["Small (1 in 10 is under)", "Typical (median)", "Large (1 in 10 is over)", "Mean"]
    rows = []
    for name in names:
        values, (title, units) = counted[name], measures[name]
        size, unit = unit_for(values.median(), units)
        statistics = [*values.quantile([0.1, 0.5, 0.9]), values.mean()]
        places = decimals(values.median() / size)
        rows.append([f"{title} ({unit})", *(fixed(value / size, places) for value in statistics)])
    cells = [[row[at] for row in rows] for at in range(len(titles) + 1)]
    return Table([Column("", cells[0], numeric=False), *map(Column, titles, cells[1:])])


def class_table(results: Results) -> Table | None:
    """Only where there are several classes."""
    counts = Series(results.count_by_class, dtype=int).sort_values(ascending=False)
    if len(counts) < 2:
        return None
    shown = counts.iloc[:MAX_ROWS]
    things, best = results.subject.capitalize(), shown
    columns = [text_column("Class", shown.index.to_series())]
    if results.verified:
        totals = [results.verified.by_class.get(name, Interval(0, 0, 0)) for name in shown.index]
        best = Series([total.estimate for total in totals])
        spans = [f"{fixed(total.low)} to {fixed(total.high)}" for total in totals]
        columns += [number_column("Verified", best, 0), Column("95% interval", spans)]
    columns += [
        number_column("On the map" if results.verified else things, shown, 0),
        number_column(f"{things} per hectare", best * 1e4 / results.surveyed_area_m2),
    ]
    if results.dry_weight:
        weights = [results.dry_weight.by_class_kg.get(name) for name in shown.index]
        ends = {results.weight_name.capitalize(): "estimate", "95% low": "low", "95% high": "high"}
        columns += [
            Column(title, [quantity(getattr(weight, end, None), MASS) for weight in weights])
            for title, end in ends.items()
        ]
    return Table(columns, len(counts) - len(shown))
