"""The short summary that `run` and `analyze` end with."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from orthoseg.cli.messages import print_notes, print_warnings
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.outputs.report.numbers import AREA, LENGTH, MASS, Units, number, quantity, span
from orthoseg.outputs.summary import SurveyResult
from orthoseg.text import some

_PLAIN = str.maketrans({"\N{NO-BREAK SPACE}": " ", "²": "2", "±": "+-"})
_METHODS = {
    "by_regression": "by regression",
    "by_mean_weight": "by count x mean weight",
    "by_corrected_count": "by {} count x mean weight",
}
_TO_HAND_OVER = ("results.xlsx", "waypoints.gpx", "waypoints.kml")
_LEFT_OUT = "the intervals leave out missed or false plants, and errors in the outlines"


def print_summary(result: SurveyResult) -> None:
    summary = result.summary
    is_of_photos = "photos" in summary
    for label, text in _photo_lines(summary) if is_of_photos else _lines(summary):
        # A Windows console that is redirected to a file may know none of these characters.
        click.echo(f"{label:<12} {text}".translate(_PLAIN))
    if note := summary["model"].get("note"):
        click.echo(f"Note: {note}")
    print_notes(summary.get("inputs_read", ()))
    print_warnings(summary["warnings"])
    if is_of_photos:
        click.echo(f"Check the outlines in {result.folder / 'overlays'}. The tables lie beside it.")
    else:
        project, things = result.folder / "survey.qgs", _subject(summary)
        if ready := [name for name in _TO_HAND_OVER if name in summary.get("files", ())]:
            click.echo(f"To hand over: {', '.join(ready)}")
        click.echo(f"To see, correct and verify the {things}: orthoseg review {result.folder}")
        click.echo(f"Or open {project} in QGIS.")
        if (sample := summary.get("sample")) is None:
            click.echo(f"For a count with an interval: orthoseg verify {result.folder}")
        elif sample["checked"] < sample["patches"]:
            click.echo(
                "There, the patches are in layer sample_patches. Once they are ticked: "
                f"orthoseg verify {result.folder}"
            )
    click.echo(f"Report: {result.folder / 'report.html'}")


def _subject(summary: Mapping[str, Any]) -> str:
    return str(summary["model"].get("subject", "plants"))


def _photo_lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    pixel_m = summary["settings"]["pixel_size_m"]
    scale = f"{quantity(pixel_m, LENGTH)} a pixel" if pixel_m else "sizes in pixels"
    yield "Photos", f"{summary['photos']:,}; {scale}"
    yield from _count_lines(summary)
    yield from _foliage_lines(summary)


def _foliage_lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if leaves := summary.get("leaves"):
        area_px2 = leaves.get("leaf_area_px2")
        area = (
            quantity(leaves["leaf_area_m2"], AREA) if area_px2 is None else f"{area_px2:,.0f} px2"
        )
        if _subject(summary) == "plants":
            yield "Leaves", f"{leaves['count']:,}, covering {area}"
        if leaves["scored"]:
            mean = f"{leaves['mean_lgci']:.2f}, the mean of {leaves['scored']:,} leaves"
            yield "LGCI", f"{mean}: see lgci_ranking.csv"
    for index, (hosts, each) in enumerate(summary.get("severity", {}).items()):
        where = f"{each['lesion_count']:,} on {each['affected']:,} of {each['count']:,} {hosts}"
        yield "" if index else "Lesions", f"{where}, {each['diseased_percent']:.1f}% of their area"


def _lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    things = _subject(summary)
    yield from _count_lines(summary)
    yield from _foliage_lines(summary)
    area_m2, density = summary["surveyed_area_m2"], summary["density_per_m2"]
    per_area = f"{number(density)} per m2" if density >= 0.2 else f"{number(density * 1e4)} per ha"
    cover = summary["canopy_area_m2"] / area_m2
    yield "Ground", f"{quantity(area_m2, AREA)}; {things} {per_area}; canopy {cover:.1%}"
    if plots := summary.get("plots"):
        unsure = f", unreliable in {plots['unreliable']:,}" if plots["unreliable"] else ""
        where = f"{plots['imaged']:,} plots{unsure}"
        yield "Plots", f"{plots['count']:,} {things} in {where}: see plots.csv"
    if groups := summary.get("groups"):
        ranked = [each["group"] for each in groups["ranking"] if each["rank"]]
        best = f"; highest {groups['trait']}: {some(ranked[:3])}" if ranked else ""
        yield "Groups", f"{len(groups['ranking']):,} by {groups['by']}{best}: see groups.csv"
    if weeds := summary.get("weeds"):
        yield "Weeds", f"{weeds['cover_percent']:.1f}% cover, with foliage that has no outline"
        treated = f"{quantity(weeds['treat_m2'], AREA)}, which saves {weeds['saved_percent']:.0f}%"
        where = f"{treated}: see spray_zones.shp" if weeds["zones"] else "none"
        yield "To spray", f"over {weeds['level']}: {where}"
    if rows := summary["rows"]:
        known = "inferred" if rows["spacing_inferred"] else "as sown"
        if summary["stand_percent"] is None and rows["spacing_inferred"]:
            known += "; give --spacing for emergence"
        yield "Rows", f"{rows['rows']:,}, {quantity(rows['row_spacing_m'], LENGTH)} apart"
        spacing = f"at a spacing of {quantity(rows['spacing_m'], LENGTH)} ({known})"
        if (missing := rows["missing_plants"]) is None:
            yield "Missing", "not given, since the count is unreliable"
        elif missing:
            yield "Missing", f"{missing:,} plants missing, in {rows['gaps']:,} gaps, {spacing}"
            has_waypoints = any(name.startswith("waypoints") for name in summary.get("files", ()))
            hint = "" if has_waypoints else "; --format gpx gives waypoints for a crew"
            yield "", f"see missing_plants.csv{hint}"
        else:
            yield "Missing", f"none, {spacing}"
    elif summary["count"] and things == "plants":
        pattern = summary["pattern"]
        spread = f"; the pattern is {pattern['verdict']}" if pattern else ""
        yield "Rows", f"none found{spread}"
    if rate := summary["stand_percent"]:
        ends = "" if rate["low"] is None else f" (95%: {rate['low']:.1f} to {rate['high']:.1f})"
        yield rate["word"].capitalize(), f"{rate['estimate']:.1f}%{ends}"
    if weak := summary["weak_plants"]:
        yield "Weak", f"{weak:,}, far behind their neighbours: see weak_plants.csv"
    for index, (method, total) in enumerate(summary.get("yield_kg", {}).items()):
        label = summary["harvest"]["weight"].capitalize()
        how = _METHODS[method].format("verified" if summary["verified_count"] else "corrected")
        yield "" if index else label, f"{_interval(total, MASS)} {how}"
    if len(by_class := summary.get("yield_kg_by_class", {})) > 1:
        for name, total in by_class.items():
            yield "", f"{name}: {_interval(total, MASS)}"
    if "yield_kg" in summary:
        yield (
            "",
            _LEFT_OUT
            if summary["count_reliable"]
            else "no interval, since the count is unreliable",
        )
    if summary["suggested_patches"] and "sample" not in summary:
        yield "To check", "the patches most worth correcting are in layer suggested_patches"


def _count_lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    details = []
    if len(summary["count_by_class"]) > 1:
        details += [f"{count:,} {name}" for name, count in summary["count_by_class"].items()]
    if summary.get("added_points"):
        details.append(f"{summary['added_points']:,} added as points")
    if length_m := summary.get("median_plant", {}).get("length_m"):
        details.append(f"typically {quantity(length_m, LENGTH)} long")
    things = _subject(summary)
    label, count = things.capitalize(), f"{summary['count']:,}"
    if verified := summary.get("verified_count"):
        yield label, f"{_count_interval(verified)}, verified on {verified['patches']:,} patches"
        if len(verified["by_class"]) > 1:
            yield from (("", f"{n}: {_count_interval(c)}") for n, c in verified["by_class"].items())
        label = "On the map"
    else:
        count += ", not verified"
    count += "" if summary.get("count_reliable", True) else ", unreliable"
    yield label, count + (f" ({', '.join(details)})" if details else "")
    if sample := summary.get("sample"):
        yield "Sample", sample["advice"]
    excluded = dict(summary["excluded"])
    if (others := summary.get("other_plants")) and excluded.pop(OTHER_PLANT, 0):
        cover = f"covering {others['cover_percent']:.1f}% of the ground"
        yield "Other plants", f"{others['count']:,}, {cover}; --count-all counts them too"
    if excluded:
        yield "Not counted", ", ".join(f"{count:,} ({rule})" for rule, count in excluded.items())
    if check := summary.get("quadrats"):
        accuracy = "" if check["accuracy"] is None else f", accuracy {check['accuracy']:.1%}"
        yield "Quadrats", f"{check['quadrats']}: mean error {check['mae']:.2f} {things}{accuracy}"
        if total := check["corrected_count"]:
            yield "Corrected", _count_interval(total, f" {things}")


def _count_interval(total: Mapping[str, float], after: str = "") -> str:
    ends = f"{total['low']:,.0f} to {total['high']:,.0f}"
    return f"{total['estimate']:,.0f}{after} (95% interval {ends})"


def _interval(total: Mapping[str, float], units: Units) -> str:
    if total["low"] is None:
        return quantity(total["estimate"], units)
    ends = span(total["low"], total["high"], units)
    return f"{quantity(total['estimate'], units)} (95% interval {ends})"
