"""A table as sheets of an Excel workbook, written a row at a time."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from itertools import chain, count, islice
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font, PatternFill
from openpyxl.utils import get_column_letter

from orthoseg.templating import NOT_XML

MOST_ROWS = 1_048_575
"""Below a sheet's header. Excel opens no more, so a longer table goes on in further sheets."""
_MOST_DIGITS = 15
_EXCEL_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")
_NARROWEST, _WIDEST = 9, 70
_COORDINATES = {
    "x": "0.00#####",
    "y": "0.00#####",
    "longitude": "0.0000000",
    "latitude": "0.0000000",
}


def add_table(book: Workbook, title: str, chunks: Iterable[pd.DataFrame], frozen: int) -> list[str]:
    """Returns the names of its columns."""
    tables = (pd.DataFrame(chunk).drop(columns="geometry", errors="ignore") for chunk in chunks)
    first = next(tables)
    formats = [_number_format(first[name]) for name in first]
    rows = chain.from_iterable(map(_rows, chain([first], tables)))
    ahead = list(islice(rows, 1))
    for number in count(1):
        sheet = _new_sheet(book, title if number == 1 else f"{title} {number}", first, frozen)
        length = 0
        for row in islice(chain(ahead, rows), MOST_ROWS):
            sheet.append([_cell(sheet, *each) for each in zip(row, formats, strict=True)])
            length += 1
        sheet.auto_filter.ref = f"A1:{get_column_letter(first.shape[1])}{length + 1}"
        if not (ahead := list(islice(rows, 1))):
            break
    return list(first.columns)


def _rows(table: pd.DataFrame) -> Iterator[Sequence[Any]]:
    return iter(table.astype(object).where(table.notna(), None).to_numpy().tolist())


def _new_sheet(book: Any, title: str, table: pd.DataFrame, frozen: int) -> Any:
    sheet = book.create_sheet(title)
    sheet.freeze_panes = f"{get_column_letter(frozen + 1)}2"
    for column, (name, cells) in enumerate(table.head(200).items(), 1):
        texts = [cell for cell in cells if isinstance(cell, str)]
        # The header shares its cell with the filter's button.
        width = max(len(name) + 4, *(len(text) + 2 for text in texts), _NARROWEST)
        sheet.column_dimensions[get_column_letter(column)].width = min(
            width + 3 * (name in _COORDINATES), _WIDEST
        )
    headers = [_text(sheet, name) for name in table]
    for cell in headers:
        cell.font, cell.fill = Font(bold=True), PatternFill("solid", fgColor="DDE8DA")
    sheet.append(headers)
    return sheet


def _number_format(column: pd.Series) -> str | None:
    """Three or four digits are shown, and all are kept."""
    if column.dtype.kind != "f" or not (column.dropna() % 1).any():
        return None
    typical = column[column != 0].abs().median()
    decimals = min(max(2 - math.floor(math.log10(min(typical, 1e9))), 1), 8)
    return _COORDINATES.get(str(column.name), f"0.{'0' * decimals}")


def _cell(sheet: Any, value: Any, number_format: str | None) -> Any:
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        if number_format:
            value = WriteOnlyCell(sheet, value)
            value.number_format = number_format
        return value
    is_exact = isinstance(value, int) and abs(value) < 10**_MOST_DIGITS
    is_date = isinstance(value, date) and not (isinstance(value, datetime) and value.tzinfo)
    return value if value is None or is_exact or is_date else _text(sheet, str(value))


def _text(sheet: Any, text: str) -> Any:
    """A cell that stays text: `=1+1` does not run, nor do `007` and `1-2` change when edited."""
    cell = WriteOnlyCell(sheet, _EXCEL_ESCAPE.sub("_x005F_", NOT_XML.sub(" ", text)))
    cell.data_type, cell.quotePrefix = "s", True
    return cell
