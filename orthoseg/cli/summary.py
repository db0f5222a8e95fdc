"""The short summary that `run` and `analyze` end with."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from orthoseg.report.numbers import AREA, LENGTH, MASS, Units, number, quantity, span
from orthoseg.workflows.deriving.derive import SurveyResult

_METHODS = {
    "by_regression": "by regression",
    "by_mean_weight": "by count x mean weight",
    "by_corrected_count": "by corrected count x mean weight",
}


def print_summary(result: SurveyResult) -> None:
    summary = result.summary
    for label, text in _lines(summary):
        # A Windows console that is redirected to a file may know neither character.
        click.echo(f"{label:<11} {text}".replace("\N{NO-BREAK SPACE}", " ").replace("²", "2"))
    if note := summary["model"].get("note"):
        click.echo(f"Note: {note}")
    for warning in summary["warnings"]:
        click.echo(f"Warning: {warning}")
    click.echo(f"Open {result.folder / 'survey.qgs'} in QGIS to see and correct the plants.")
    click.echo(f"Report: {result.folder / 'report.html'}")


def _lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield from _count_lines(summary)
    area_m2, density = summary["surveyed_area_m2"], summary["density_per_m2"]
    per_area = f"{number(density)} per m2" if density >= 0.2 else f"{number(density * 1e4)} per ha"
    cover = summary["canopy_area_m2"] / area_m2
    yield "Ground", f"{quantity(area_m2, AREA)}; plants {per_area}; canopy {cover:.1%}"
    if plots := summary.get("plots"):
        yield "Plots", f"{plots['count']:,} plants in {plots['imaged']:,} plots: see plots.csv"
    if rows := summary["rows"]:
        known = "inferred; give --spacing for emergence" if rows["spacing_inferred"] else "as sown"
        yield "Rows", f"{rows['rows']:,}, {quantity(rows['row_spacing_m'], LENGTH)} apart"
        spacing = f"at a spacing of {quantity(rows['spacing_m'], LENGTH)} ({known})"
        yield "Gaps", f"{rows['gaps']:,}, with {rows['missing_plants']:,} plants missing {spacing}"
    elif summary["count"]:
        pattern = summary["pattern"]
        spread = f"; the pattern is {pattern['verdict']}" if pattern else ""
        yield "Rows", f"none found{spread}"
    if summary["emergence_percent"] is not None:
        yield "Emergence", f"{summary['emergence_percent']:.1f}%"
    for index, (method, total) in enumerate(summary.get("yield_kg", {}).items()):
        yield "" if index else "Dry weight", f"{_interval(total, MASS)} {_METHODS[method]}"
    if len(by_class := summary.get("yield_kg_by_class", {})) > 1:
        for name, total in by_class.items():
            yield "", f"{name}: {_interval(total, MASS)}"
    if summary["suggested_patches"]:
        yield "To check", "the least certain places are in layer suggested_patches"


def _count_lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    details = []
    if len(summary["count_by_class"]) > 1:
        details += [f"{count:,} {name}" for name, count in summary["count_by_class"].items()]
    if summary["added_points"]:
        details.append(f"{summary['added_points']:,} added as points")
    if length_m := summary["median_plant"].get("length_m"):
        details.append(f"typically {quantity(length_m, LENGTH)} long")
    doubt = "" if summary["count_reliable"] else ", unreliable"
    yield "Plants", f"{summary['count']:,}{doubt}" + (f" ({', '.join(details)})" if details else "")
    if excluded := summary["excluded"]:
        yield "Not counted", ", ".join(f"{count:,} ({rule})" for rule, count in excluded.items())
    if check := summary.get("quadrats"):
        accuracy = "" if check["accuracy"] is None else f", accuracy {check['accuracy']:.1%}"
        yield "Quadrats", f"{check['quadrats']}: mean error {check['mae']:.2f} plants{accuracy}"
        if total := check["corrected_count"]:
            ends = f"{total['low']:,.0f} to {total['high']:,.0f}"
            yield "Corrected", f"{total['estimate']:,.0f} plants (95% interval {ends})"


def _interval(total: Mapping[str, float], units: Units) -> str:
    ends = span(total["low"], total["high"], units)
    return f"{quantity(total['estimate'], units)} (95% interval {ends})"
