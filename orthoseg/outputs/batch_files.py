"""A batch's tables, each with the rows of all its flights."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from orthoseg.outputs.exports import write_csv
from orthoseg.outputs.sheets import group_sheets
from orthoseg.outputs.weight_names import exported_name, with_trait_names, with_weight_names
from orthoseg.outputs.workbook import WORKBOOK_FILE, Sheet, write_workbook
from orthoseg.text import free_name

Figures = Mapping[str, Any]
"""A flight's row in the table of surveys."""


def flight_row(figures: Figures) -> Figures:
    """Its columns named for what its harvest weighed."""
    kind = figures.get("weight_kind", "")
    return {exported_name(name, kind): value for name, value in figures.items()}


def plot_table(flights: Sequence[tuple[Figures, pd.DataFrame | None]]) -> pd.DataFrame | None:
    """One row per plot and date."""
    frames = []
    for figures, plots in flights:
        if plots is not None:
            table = pd.DataFrame(plots).drop(columns="geometry")
            table.insert(0, "plot_id", table.pop("plot_id"))
            frames.append(_dated(with_weight_names(table, figures["weight_kind"]), figures))
    return pd.concat(frames, ignore_index=True) if frames else None


def group_table(flights: Sequence[tuple[Figures, pd.DataFrame | None]]) -> pd.DataFrame | None:
    """One row per trait, group and date. Sites may spell the groups' column differently."""
    frames = [
        _dated(with_trait_names(groups, figures["weight_kind"]), figures)
        for figures, groups in flights
        if groups is not None
    ]
    if not frames:
        return None
    site, date, by, *others = frames[0].columns
    if len({frame.columns[2].casefold() for frame in frames}) > 1:
        by = "group"
    names = [site, date, by, *others]
    return pd.concat([frame.set_axis(names, axis=1) for frame in frames], ignore_index=True)


def _dated(table: pd.DataFrame, figures: Figures) -> pd.DataFrame:
    taken = ["site", "date", *table.columns]
    clashes = [name for name in table if name.casefold() in ("site", "date")]
    table = table.rename(columns={name: free_name(name, taken, "input") for name in clashes})
    for name in ("date", "site"):
        table.insert(0, name, figures[name])
    return table


def write_batch_tables(
    tables: Mapping[str, pd.DataFrame | None], folder: Path, *, as_workbook: bool
) -> None:
    """`surveys`, `groups` and `plots`, each as CSV where it is not None."""
    sheets: list[Sheet] = []
    for name, table in tables.items():
        if table is not None:
            write_csv(table, folder / f"{name}.csv")
            sheets += group_sheets(table) if name == "groups" else [Sheet(name, [table], name, 2)]
    if as_workbook:
        write_workbook(sheets, folder / WORKBOOK_FILE)
