"""Tables as one Excel workbook, with a sheet that explains their columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from orthoseg.outputs.column_notes import column_notes

WORKBOOK_FILE = "results.xlsx"


@dataclass(frozen=True)
class Sheet:
    name: str
    chunks: Iterable[pd.DataFrame]
    """At least one, all with the same columns."""
    layer: str | None
    """Whose columns these are. None for a sheet that needs no explaining."""
    frozen_columns: int = 1


def write_workbook(sheets: Iterable[Sheet], path: Path) -> None:
    # Most runs write no workbook, and these are slow to import.
    from openpyxl import Workbook

    from orthoseg.outputs.excel import add_table

    book, notes = Workbook(write_only=True), []
    for sheet in sheets:
        title = sheet.name.replace("_", " ").capitalize()
        names = add_table(book, title, sheet.chunks, sheet.frozen_columns)
        if sheet.layer:
            notes += [(title, *note) for note in column_notes(names, sheet.layer)]
    headers = ["sheet", "column", "title", "unit", "meaning"]
    add_table(book, "Columns", [pd.DataFrame(notes, columns=headers)], 2)
    book.save(path)
