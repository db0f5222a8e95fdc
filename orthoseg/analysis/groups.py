"""A trial's groups of plots, compared."""

import pandas as pd

from orthoseg.inputs.plot_groups import plot_groups
from orthoseg.measure.groups import Groups, compare_groups
from orthoseg.notices import notify
from orthoseg.text import some


def analyze_groups(plots: pd.DataFrame | None, group_by: str | None) -> Groups | None:
    """`plots` are as in `Results`: the user's columns, then `plot_id` and what was measured."""
    if plots is None or not group_by:
        return None
    group = plot_groups(plots.loc[:, :"plot_id"], group_by)
    if group.isna().any():
        ids = some(plots["plot_id"][group.isna()])
        notify("groups.no_group", f"Plots with no {group.name}, which are in no group: {ids}.")
    groups = compare_groups(plots.loc[:, "plot_id":], group)
    if groups is None:
        text = f"No plot with a {group.name} is imaged well enough, so no groups are compared."
        notify("groups.not_imaged", text)
        return None
    table = groups.table
    if len(short := groups.ranked(groups.leading).query("left_out > 0")["group"]):
        notify(
            "groups.left_out",
            "Groups whose means leave out plots that are unreliable or not fully imaged: "
            f"{some(short)}. Column left_out of groups.csv says how many.",
        )
    most = table.groupby(groups.by, sort=False)["plots"].max()
    if len(single := most.index[most == 1]):
        notify("groups.single", f"Groups of one plot, which have no interval: {some(single)}.")
    return groups
