"""Means of groups of plots, and which plots make a group."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.groups import TRAITS, coverage
from orthoseg import OrthosegError
from orthoseg.inputs.plot_groups import plot_groups
from orthoseg.measure.groups import compare_groups
from orthoseg.notices import collecting


def compare(names, **columns):
    usual = {"imaged_percent": 100.0, "count_reliable": True, "plot_area_m2": 2.0}
    return compare_groups(pd.DataFrame(usual | columns), pd.Series(list(names), name="entry"))


def test_unbalanced_groups_are_ranked_with_students_interval():
    table = compare("aaabbc", count=[10, 12, 14, 20, 21, 15]).ranked("count")
    assert table["group"].tolist() == ["b", "c", "a"] and table["rank"].tolist() == [1, 2, 3]
    assert table["plots"].tolist() == [2, 1, 3]
    assert table["high"][2] == pytest.approx(12 + 4.3027 * 2 / np.sqrt(3), abs=1e-3)
    assert table.loc[1, ["low", "high"]].isna().all()


@pytest.mark.parametrize("trait", TRAITS)
def test_intervals_hold_the_truth(trait):
    assert 0.93 < coverage(trait, 3, groups=1500) < 0.985


def test_equal_counts_do_not_make_a_mean_exact():
    table = compare("aabbb", density_per_m2=[8, 8.0001, 6, 8, 7]).ranked("density_per_m2")
    assert table["high"][0] - table["low"][0] > 1


def test_a_plot_counts_only_for_the_traits_that_it_shows():
    groups = compare(
        "aaabbcd",
        count=[10, 12, 99, 10, 6, 50, None],
        density_per_m2=[5, 6, 49, 5, 5, 25, None],
        green_cover_percent=[20, 30, 100, 10, 10, 90, None],
        count_reliable=[True, True, False, True, True, False, None],
        imaged_percent=[100, 100, 100, 100, 60, 100, 0],
    )
    count, density = (
        groups.ranked(name).set_index("group") for name in ("count", "density_per_m2")
    )
    assert count["mean"].tolist()[:3] == [11, 10, 50]
    assert count["left_out"].tolist() == [1, 1, 0, 1] and density["plots"]["b"] == 2
    assert count["rank"].isna().tolist() == [False, False, True, True]
    green = groups.ranked(groups.leading)
    assert green["mean"].tolist()[:3] == [90, 50, 10] and green["high"][1] == 100


def test_plots_of_different_sizes_are_ranked_by_density():
    figures = {"count": [10, 15], "density_per_m2": [5, 3]}
    assert compare("ab", **figures).leading == "count"
    assert compare("ab", **figures, plot_area_m2=[2, 5]).leading == "density_per_m2"
    assert compare("ab", **figures, imaged_percent=10) is None


@pytest.mark.parametrize(
    ("typed", "groups"),
    [
        ("Rex,Rex, rex ,Ola,Ola,Ola", "Rex,Rex,Rex,Ola,Ola,Ola"),
        ("AA,AA,Aa,Aa,aa,aa", "AA,AA,Aa,Aa,aa,aa"),
        ("007,7,none,-,NA,", "007,7,none,-,?,?"),
    ],
)
def test_names_as_people_type_them(typed, groups):
    with collecting():
        found = plot_groups(pd.DataFrame({"Geno Type": typed.split(",")}), "geno_type")
    assert found.name == "Geno Type" and ",".join(found.fillna("?")) == groups


def test_two_columns_and_columns_that_cannot_serve():
    plots = pd.DataFrame({"line": [1.0, 2.0], "N": ["low", None], "rep": None, "rep_book": [1, 2]})
    assert plot_groups(plots, "line, n").fillna("?").tolist() == ["1 / low", "?"]
    assert plot_groups(plots, "rep").tolist() == ["1", "2"]
    with pytest.raises(OrthosegError, match=r"no column variety \(it has: line, N"):
        plot_groups(plots, "variety")
    with pytest.raises(OrthosegError, match="empty for all plots"):
        plot_groups(plots[["rep"]], "rep")
