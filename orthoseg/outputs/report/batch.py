"""A batch's report: the sites side by side, and each site's plots over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from orthoseg import palette
from orthoseg.ground import GroundFrame
from orthoseg.measure.groups import Groups
from orthoseg.outputs.heading import Heading
from orthoseg.outputs.report import tables
from orthoseg.outputs.report.batch_answer import batch_answer
from orthoseg.outputs.report.chart import GUIDE, INK, SERIES, Axis, Chart
from orthoseg.outputs.report.dates import date_axis
from orthoseg.outputs.report.flights import Surveyed, by_plot_and_flight
from orthoseg.outputs.report.groups import Ranking, ranking
from orthoseg.outputs.report.marks import Mark
from orthoseg.outputs.report.numbers import long_date
from orthoseg.outputs.report.page import write_page
from orthoseg.outputs.report.sheet import Map, Picture, Sheet
from orthoseg.outputs.report.tracks import Section

MAX_PICTURED_FLIGHTS = 100
PICTURE_ASPECT = 1.5
MAX_PLOT_LINES = 200
MAX_TABLE_DATES = 10
MAX_TABLE_CELLS = 40_000

_SITE_MEASURES = {
    "plants_per_ha": "Plants per hectare",
    "cover_percent": "Canopy cover (%)",
    "dry_weight_kg_per_ha": "Dry weight (kg per hectare)",
    "lgci": "Mean LGCI",
    "diseased_percent": "Diseased area (%)",
}
_PLOT_MEASURES = {
    "count": "Plants",
    "green_cover_percent": "Green cover (%)",
    "vari": "VARI",
    "ndvi": "NDVI",
    "cover_percent": "Canopy cover (%)",
    "height_p95_m": "Canopy height (m)",
    "dry_weight_g": "Dry weight (g)",
    "survival_percent": "Survival (%)",
    "standing_percent": "Places with a plant (%)",
    "leaves_per_plant": "Leaves per plant",
    "lgci": "LGCI",
    "diseased_percent": "Diseased area (%)",
}
_OF_PIXELS = ("green_cover_percent", "vari", "ndvi", "height_p95_m")
"""These hold where the counts do not."""


def share_a_scale(flights: Sequence[Surveyed]) -> bool:
    """Whether the LGCI of these flights compare."""
    return len({flight.figures.get("lgci_scale") for flight in flights} - {None}) < 2


def _titles(measures: Mapping[str, str], flights: Sequence[Surveyed]) -> dict[str, str]:
    """The measures in which these flights compare, named for what was counted."""
    return {
        measure: title.replace("Plants", _counted(flights)).replace("Dry weight", _weighed(flights))
        for measure, title in measures.items()
        if measure != "lgci" or share_a_scale(flights)
    }


def _weighed(flights: Sequence[Surveyed]) -> str:
    """What the harvests weighed: dry or fresh."""
    kinds = {flight.figures.get("weight_kind") for flight in flights} - {None}
    return str(*kinds).capitalize() if len(kinds) == 1 else "Weight"


def _counted(flights: Sequence[Surveyed]) -> str:
    return " or ".join(sorted({flight.subject for flight in flights}, reverse=True)).capitalize()


@dataclass(frozen=True)
class _Site:
    name: str
    flights: Sequence[Surveyed]
    warnings: Sequence[str]
    charts: Sequence[Chart]
    maps: Sequence[Sequence[Map]]
    tables: Sequence[tuple[str, tables.Table]]
    ranked: Ranking | None
    """Of the latest flight."""
    has_counts: bool
    """Whether any flight's count is reliable."""


def write_batch_report(
    heading: Heading,
    flights: Sequence[Surveyed],
    notes: Sequence[str],
    path: Path,
    tracked: Mapping[str, Section] | None = None,
) -> None:
    """Write the page for flights that come by site, and then by date. `tracked` is by site."""
    by_site: dict[str, list[Surveyed]] = {}
    for flight in flights:
        if not flight.figures["error"]:
            by_site.setdefault(flight.figures["site"], []).append(flight)
    done = [flight for site in by_site.values() for flight in site]
    cells_each = MAX_TABLE_CELLS // max(1, len(by_site))
    latest = [site[-1].figures for site in by_site.values()]
    titles = _titles(_SITE_MEASURES, done)
    write_page(
        "batch.html",
        path,
        heading=heading,
        answer=batch_answer(by_site, tracked or {}),
        today=date.today(),
        notes=notes,
        tracked=tracked or {},
        done=done,
        failed=[flight.figures for flight in flights if flight.figures["error"]],
        latest=latest,
        has_unreliable_counts=any(
            flight.figures.get("count_doubt") or _unreliable_plots(flight) for flight in done
        ),
        tops={
            measure: top
            for measure in titles
            if (top := max((row.get(measure) or 0 for row in latest), default=0))
        },
        titles=titles,
        counted=_counted(done),
        weight_name=_weighed(done),
        site_charts=_site_charts(by_site, titles),
        sites=[_site(site, its_flights, cells_each) for site, its_flights in by_site.items()],
        max_pictured=MAX_PICTURED_FLIGHTS,
    )


def _dated(flights: Sequence[Surveyed]) -> list[Surveyed]:
    return [flight for flight in flights if flight.figures["date"]]


def _days(flights: Sequence[Surveyed]) -> list[int]:
    return [flight.figures["date"].toordinal() for flight in flights]


def _site_charts(
    by_site: Mapping[str, Sequence[Surveyed]], titles: Mapping[str, str]
) -> list[Chart]:
    """The sites over time, if any was flown more than once."""
    dated = {site: _dated(flights) for site, flights in by_site.items() if _dated(flights)}
    if not any(len(flights) > 1 for flights in dated.values()):
        return []
    x = date_axis([day for flights in dated.values() for day in _days(flights)])
    charts = []
    for measure, title in titles.items():
        values = {
            site: np.array([flight.figures.get(measure) for flight in flights], float)
            for site, flights in dated.items()
        }
        if all(np.isnan(series).all() for series in values.values()):
            continue
        chart = Chart(title, x, Axis.covering(title, *values.values()))
        for index, (site, series) in enumerate(values.items()):
            if np.isnan(series).all():
                continue
            colour, legend = (
                (SERIES[index], site) if index < len(SERIES) else (GUIDE, "other sites")
            )
            chart.line(_days(dated[site]), series, Mark("", colour, 2, legend=legend))
            chart.points(_days(dated[site]), series, colour)
        charts.append(chart)
    return charts


def _site(name: str, flights: Sequence[Surveyed], table_cells: int) -> _Site:
    with_plots = [flight for flight in flights if flight.plots is not None]
    titles = _titles(_PLOT_MEASURES, flights)
    has_counts = not all(flight.figures["count_doubt"] for flight in flights)
    series = {
        measure: table
        for measure in titles
        if has_counts or measure in _OF_PIXELS
        if with_plots and (table := by_plot_and_flight(with_plots, measure)).notna().any(axis=None)
    }
    dated = [at for at, flight in enumerate(with_plots) if flight.figures["date"]]
    charts = [
        _plot_chart(titles[measure], _days(_dated(with_plots)), table[dated])
        for measure, table in series.items()
        if len(dated) > 1
    ]
    if "green_cover_percent" in series:
        series.pop("cover_percent", None)
    listed = [
        (titles[measure], _plot_table(with_plots, measure, table, table_cells // len(series)))
        for measure, table in series.items()
    ]
    groups, weighed = flights[-1].groups, _weighed(flights[-1:]).lower()
    ranked = None if groups is None else ranking(Groups(groups), weighed)
    maps = list(map(_maps, flights))
    return _Site(name, flights, _warnings(flights), charts, maps, listed, ranked, has_counts)


def _warnings(flights: Sequence[Surveyed]) -> list[str]:
    """Each once, with its dates unless it holds for every flight."""
    dates: dict[str, list[str]] = {}
    for flight in flights:
        for line in flight.warnings:
            dates.setdefault(line, []).append(str(flight.figures["date"] or "Undated"))
    general = [line for line, days in dates.items() if len(days) == len(flights)]
    return general + [
        f"{', '.join(days)}: {line}" for line, days in dates.items() if len(days) < len(flights)
    ]


def _plot_chart(title: str, days: Sequence[int], values: pd.DataFrame) -> Chart:
    chart = Chart(f"{title} per plot", date_axis(days), Axis.covering(title, values))
    step = -(-len(values) // MAX_PLOT_LINES)
    look = Mark("", GUIDE, 1, opacity=0.45, legend="a plot" if step == 1 else f"one plot in {step}")
    for series in values.to_numpy()[::step]:
        chart.line(days, series, look)
    # A plot with one value, as after a single harvest, has no line to show.
    lone = values.iloc[::step].loc[lambda drawn: drawn.count(axis=1) == 1].to_numpy()
    if len(lone):
        chart.points(list(days) * len(lone), lone, GUIDE)
    # A plot that one flight missed would move the mean with no change in the field.
    mean = values.dropna(axis=1, how="all").dropna().mean().reindex(values.columns)
    chart.line(days, mean, Mark("", INK, 3, legend="mean of the plots seen every time"))
    chart.points(days, mean)
    return chart


def _unreliable_plots(flight: Surveyed) -> set[str]:
    if (plots := flight.plots) is None:
        return set()
    return set(plots["plot_id"][tables.unreliable_counts(plots)].astype(str))


def _plot_table(
    flights: Sequence[Surveyed], measure: str, values: pd.DataFrame, cells: int
) -> tables.Table:
    """The latest dates, side by side."""
    shown = values.iloc[:, -MAX_TABLE_DATES:]
    shown = shown.iloc[: min(tables.MAX_ROWS, cells // (shown.shape[1] + 1))]
    whole = bool((shown.fillna(0) % 1 == 0).all(axis=None))
    places = 0 if whole or shown.max(axis=None) >= 100 else 1 + 2 * (shown.max(axis=None) <= 1)
    columns = [tables.text_column("Plot", shown.index.to_series())]
    for at in shown.columns:
        day = flights[at].figures["date"]
        title = f"{day.day}\N{NO-BREAK SPACE}{day:%b %Y}" if day else "undated"
        column = tables.number_column(title, shown[at], places)
        starred = _unreliable_plots(flights[at]) if measure == "count" else set()
        columns.append(tables.starred(column, shown.index.isin(starred)))
    return tables.Table(columns, len(values) - len(shown))


def _maps(flight: Surveyed) -> list[Map]:
    maps: list[Map] = []
    for pixels in flight.pictures:
        (left, top), (right, bottom) = (
            pixels.transform @ corner for corner in ((0, 0), pixels.valid.shape[::-1])
        )
        bounds = left, bottom, right, top
        sheet = Sheet(GroundFrame.around(flight.crs, bounds), bounds, (PICTURE_ASPECT,) * 2)
        layers: list[Mark | Picture] = [sheet.photograph(pixels)]
        if flight.plots is not None:
            look = Mark("", palette.CLASSES[0], 1 if len(flight.plots) > 300 else 2.5)
            look = replace(look, width=4) if maps else look
            layers.append(sheet.draw(flight.plots.geometry, look))
        day = flight.figures["date"]
        maps.append(Map(sheet, long_date(day) if day else "The field", layers))
    return maps
