"""Which group each plot is in, by the column that `--group-by` names."""

import pandas as pd

from orthoseg.errors import OrthosegError
from orthoseg.inputs.tables import Table
from orthoseg.notices import notify
from orthoseg.text import some

# Not "none" or "-", which name a trial's controls.
_EMPTY = ("", "na", "n/a", "#n/a", "nan", "null")
_REMEDY = (
    "Give one of these with --group-by, or a --field-book that has it. In a finished survey, "
    "--forget group-by drops the groups."
)


def plot_groups(columns: pd.DataFrame, group_by: str) -> pd.Series:
    """Each plot's group, or NaN, under the column's own header. `columns` are the user's.

    Groups by two columns are named by both, as in `Rex / dry`.
    """
    plots = Table.from_frame("The table of plots", columns)
    names = [group_by] if plots.find(group_by) else group_by.split(",")
    parts = [_names(plots, _column(plots, name.strip())) for name in names]
    groups = parts[0]
    for more in parts[1:]:
        groups = groups + " / " + more
    return groups.set_axis(columns.index).rename(" / ".join(str(part.name) for part in parts))


def _column(plots: Table, name: str) -> str:
    column = plots.require(name, remedy=_REMEDY)
    # A grid of plots may have the column still empty, and the field book its values.
    for header in (column, plots.find(f"{column}_book")):
        if header and not plots.cells[header].str.casefold().isin(_EMPTY).all():
            return header
    raise OrthosegError(f"Column {column} is empty for all plots. Fill it in, or group by another.")


def _names(plots: Table, column: str) -> pd.Series:
    names = plots.cells[column].map(lambda cell: " ".join(cell.split())).astype(object)
    names = names.mask(names.str.casefold().isin(_EMPTY))
    return names.map(_spellings(names.value_counts(), column)).astype(object)


def _spellings(plots: pd.Series, column: str) -> dict[str, str]:
    """The group of each name, from how many `plots` have it, the commonest first.

    `Rex` and `rex` are one variety, but `AA` and `aa` are two genotypes. So names that differ only
    in case stay apart if each is replicated, and together they would outnumber a usual group.
    """
    alike = [each for _, each in plots.groupby(plots.index.str.casefold())]
    usual = pd.Series([each.iloc[0] for each in alike if len(each) == 1], dtype=float).median()
    group = {name: name for name in plots.index}
    apart, joined = [], []
    for each in (each for each in alike if len(each) > 1):
        if each.min() > 1 and not each.sum() <= usual:
            apart.append(" and ".join(each.index))
        else:
            joined.append(" and ".join(each.index))
            group |= dict.fromkeys(each.index, each.index[0])
    if joined:
        text = f"In column {column}, these are taken as one group: {some(joined)}."
        notify("groups.joined", f"{text} If they differ, give them other names.")
    if apart:
        text = f"In column {column}, these are taken as different groups: {some(apart)}."
        notify("groups.apart", f"{text} If they are one, spell them alike.")
    return group
