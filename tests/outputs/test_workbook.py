"""What a workbook does with users' values and with long tables."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
from openpyxl import load_workbook

from orthoseg.outputs import excel
from orthoseg.outputs.workbook import Sheet, write_workbook


def written(tmp_path, *chunks):
    write_workbook([Sheet("plots", chunks, "plots")], tmp_path / "a.xlsx")
    return load_workbook(tmp_path / "a.xlsx")


def test_text_stays_text(tmp_path):
    texts = ["=1+1", "007", "1-2", "#N/A", "TRUE", "@x", " é田<&"]
    others = ["a\x00b\x1b", 2**60, datetime(2024, 5, 1, tzinfo=UTC)]
    table = pd.DataFrame({"=name\x07": texts + others, "count": [np.inf, np.nan, *range(8)]})
    names, counts = written(tmp_path, table)["Plots"].columns
    expected = ["=name ", *texts, "a b ", str(2**60), "2024-05-01 00:00:00+00:00"]
    assert [cell.value for cell in names] == expected
    assert {cell.data_type for cell in names} == {"s"}
    assert [cell.value for cell in counts[:4]] == ["count", None, None, 0]


def test_a_long_table_goes_on_in_further_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "MOST_ROWS", 3)
    table = pd.DataFrame({"mean_area_m2": np.arange(6) + 0.5})
    book = written(tmp_path, table[:0], table[:4], table[4:])
    assert book.sheetnames == ["Plots", "Plots 2", "Columns"]
    assert [cell.value for cell in book["Plots 2"]["A"]] == ["mean_area_m2", 3.5, 4.5, 5.5]
    assert book["Plots 2"].freeze_panes == "B2"
    assert list(book["Columns"].values)[1][:4] == ("Plots", "mean_area_m2", "Mean area", "m²")
