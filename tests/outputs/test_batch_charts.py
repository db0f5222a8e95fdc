from datetime import date

import numpy as np
import pandas as pd
import pytest

from orthoseg.outputs.report.batch import _plot_chart, _site
from orthoseg.outputs.report.flights import Surveyed


def test_plots_that_were_weighed_on_one_date_show_as_dots():
    weights = pd.DataFrame([[np.nan, 300.0], [np.nan, 500.0], [100.0, 400.0]])
    chart = _plot_chart("Dry weight (g)", [739_000, 739_040], weights)
    plots, means = (mark.path.count("h0") for mark in chart.marks if mark.shape == "dot")
    assert (plots, means) == (2, 2)


@pytest.mark.parametrize("doubt", [None, "closed canopy"])
def test_unreliable_counts_give_no_table_of_survival(doubt):
    figures = {"plot_id": [1], "count": 9, "survival_percent": 44, "green_cover_percent": 80}
    flights = [
        Surveyed({"date": date(2024, month, 1), "count_doubt": doubt}, plots=pd.DataFrame(figures))
        for month in (5, 6)
    ]
    titles = [title for title, _ in _site("north", flights, 100).tables]
    assert "Green cover (%)" in titles and ("Survival (%)" in titles) == (doubt is None)
