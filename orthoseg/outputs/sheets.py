"""The sheets that a workbook has beside the plain tables: the summary, and the ranked groups."""

from collections.abc import Iterator

import pandas as pd

from orthoseg import __version__
from orthoseg.analysis.results import Results
from orthoseg.measure.groups import STATISTICS
from orthoseg.measure.results import Interval
from orthoseg.notices import texts
from orthoseg.outputs.workbook import Sheet
from orthoseg.survey.column_titles import title_and_unit
from orthoseg.text import free_name

_Figure = tuple[str, float | Interval | None, str]


def summary_sheet(results: Results) -> Sheet:
    rows: list[dict[str, object]] = [{"what": "Survey", "value": results.name}]
    for what, value, unit in _figures(results):
        if isinstance(value, Interval):
            ends = {"low (95%)": value.low, "high (95%)": value.high}
            rows.append({"what": what, "value": round(value.estimate, 3), "unit": unit, **ends})
        elif value is not None:
            rows.append({"what": what, "value": round(value, 3), "unit": unit})
    rows.append({"what": "CRS of x and y", "value": results.crs.name})
    rows.append({"what": "Made by", "value": f"orthoseg {__version__}"})
    rows += [{"what": "Warning", "note": text} for text in texts(results.notices)]
    return Sheet("summary", [pd.DataFrame(rows)], None)


def _figures(results: Results) -> Iterator[_Figure]:
    things = results.subject
    yield "Count (unreliable)" if results.doubts else "Count", results.count, things
    for name, count in results.count_by_class.items() if len(results.count_by_class) > 1 else ():
        yield f"Count of {name}", count, things
    yield "Verified count", results.verified, things
    yield "Surveyed ground", results.surveyed_area_m2, "m²"
    yield "Density", results.density_per_m2, f"{things} per m²"
    yield "Canopy cover", 100 * results.canopy_area_m2 / results.surveyed_area_m2, "%"
    if rate := results.stand_rate:
        yield rate.word.capitalize() + " (spacing inferred)" * rate.spacing_inferred, rate, "%"
    if weight := results.dry_weight:
        total = weight.by_regression_kg or weight.by_mean_weight_kg
        yield results.weight_name.capitalize(), total, "kg"
    if weeds := results.weeds:
        yield "Weed cover", weeds.cover_percent, "%"
        yield f"To spray, over {weeds.level}", weeds.treat_m2, "m²"
        yield "Spray saved", weeds.saved_percent, "%"


def group_sheets(table: pd.DataFrame) -> Iterator[Sheet]:
    """A row for each group with its means side by side, and then `table` itself with units.

    Whichever columns come before `trait` name a group. The first trait gives the order.
    """
    keys = list(table.columns[: table.columns.get_loc("trait")])
    rows = table.groupby(keys, sort=False, dropna=False).ngroup()
    wide = table[[*keys, "trait", *STATISTICS]][~rows.duplicated()].set_axis(rows.unique())
    wide = wide.rename(columns={"trait": "ranked_by"}).drop(columns=["sd", "left_out"])
    # A mean of unreliable counts would look as good as its neighbours here.
    sound = table[table["reliable"]]
    means = sound["mean"].groupby([rows, sound["trait"]]).first().unstack()
    means = means[sound["trait"].unique()].rename(columns=lambda n: free_name(n, wide, "mean"))
    yield Sheet("ranking", [wide.join(means)], "groups", len(keys))
    units = [title_and_unit(trait)[1] for trait in table["trait"]]
    table = table.copy()
    table.insert(len(keys) + 1, free_name("unit", keys, "of_trait"), units)
    yield Sheet("groups", [table], "groups", len(keys) + 1)
