"""A survey's tables and layers, in the formats that were asked for."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import shapely
from geopandas import GeoDataFrame

from orthoseg.analysis.results import Results
from orthoseg.measure.stored_traits import CHECK
from orthoseg.outputs.exports import export, with_position, write_csv
from orthoseg.outputs.sheets import group_sheets, summary_sheet
from orthoseg.outputs.vigour import weak_points
from orthoseg.outputs.waypoints import write_waypoints
from orthoseg.outputs.weight_names import with_trait_names, with_weight_names
from orthoseg.outputs.workbook import WORKBOOK_FILE, Sheet, write_workbook
from orthoseg.survey.record import Survey
from orthoseg.text import free_name

_LAYER_FORMATS = ("shp", "geojson", "kml", "csv")
_FOR_A_CREW = ("missing_plants", "weak_plants")
"""Points that are always written as CSV."""


def write_exports(survey: Survey, results: Results, folder: Path) -> None:
    formats: list[str] = [suffix for suffix in results.options.formats if suffix in _LAYER_FORMATS]
    layers, tables = _layers(survey, results), _tables(results)
    for suffix in formats:
        for name in results.models:
            if (name, suffix) == ("plants", "csv"):
                export(_counted_plants(survey, results), folder / "plants.csv", 2)
                if not results.plants["counted"][~results.plants["added"]].all():
                    export(_plants(survey, results, counted=False), folder / "not_counted.csv", 2)
            else:
                export(_outlines(survey, results, name), folder / f"{name}.{suffix}", 2)
    for name, (layer, dimensions) in layers.items():
        always = {"csv"} if name in _FOR_A_CREW else {"shp"} if name == "spray_zones" else set()
        for suffix in {*formats, *always}:
            export([layer], folder / f"{name}.{suffix}", dimensions)
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    for suffix in {"gpx", "kml"}.intersection(results.options.formats):
        write_waypoints(results, folder / f"waypoints.{suffix}")
    if "xlsx" in results.options.formats:
        write_workbook(_sheets(survey, results, layers, tables), folder / WORKBOOK_FILE)


def _layers(survey: Survey, results: Results) -> dict[str, tuple[GeoDataFrame, int]]:
    """Those that hold something, each with its shapes' dimensions."""
    stand, plots, formats = results.stand, results.plots, results.options.formats
    # From the survey, which keeps its zones while the mosaic is away.
    zones = (
        survey.features("spray_zones") if "spray_zones" in survey.manifest.derived.layers else None
    )
    if zones is not None and results.crs.geodetic_crs is not None:
        zones = zones.to_crs(4326)  # A sprayer's terminal knows no other CRS.
    layers = {
        "added_points": (survey.features("added_points").explode() if formats else None, 0),
        "rows": (stand.rows if stand else None, 1),
        "gaps": (stand.gaps if stand else None, 1),
        "missing_plants": (stand.missing if stand else None, 0),
        "hotspots": (results.hotspots, 2),
        "plots": (None if plots is None else with_weight_names(plots, results.weight_name), 2),
        "weak_plants": (weak_points(results), 0),
        "spray_zones": (zones, 2),
    }
    return {name: each for name, each in layers.items() if each[0] is not None and len(each[0])}


def _tables(results: Results) -> dict[str, pd.DataFrame]:
    """Those that are always written."""
    weight, groups = results.weight_name, results.groups
    plots = {"plots": results.plots, "plots_by_class": results.plots_by_class}
    tables = {
        n: with_weight_names(table, weight) for n, table in plots.items() if table is not None
    }
    return tables | ({"groups": with_trait_names(groups.table, weight)} if groups else {})


def _outlines(survey: Survey, results: Results, layer: str) -> Iterator[GeoDataFrame]:
    for chunk in survey.chunks(layer):
        yield with_weight_names(chunk.drop(columns=CHECK, errors="ignore"), results.weight_name)


def _plants(survey: Survey, results: Results, *, counted: bool) -> Iterator[GeoDataFrame]:
    """The outlines that count, or those that do not."""
    before = 0
    for chunk in _outlines(survey, results, "plants"):
        judged = results.plants[before : before + len(chunk)].set_axis(chunk.index)
        before += len(chunk)
        # A click may have given an outline another class, and GDAL reads `weak` as a number.
        yield chunk.assign(**judged.filter(["class", "weak"]))[judged["counted"] == counted]


def _counted_plants(survey: Survey, results: Results) -> Iterator[GeoDataFrame]:
    """A row for each plant of the count: the outlined ones, then those that a person clicked."""
    plants = results.plants
    for chunk in _plants(survey, results, counted=True):
        flag = free_name("added", chunk.columns, "point")
        yield chunk.assign(**{flag: False})
    clicked = plants[plants["added"] & plants["counted"]]
    known = clicked.filter(["class", *survey.derived_columns("plants")])
    columns = [*chunk.columns.drop("geometry"), flag]
    table = with_weight_names(known, results.weight_name).reindex(columns=columns)
    points = shapely.points(clicked[["x", "y"]].to_numpy())
    yield GeoDataFrame(table.assign(**{flag: True}), geometry=points, crs=results.crs)


def _sheets(
    survey: Survey,
    results: Results,
    layers: dict[str, tuple[GeoDataFrame, int]],
    tables: dict[str, pd.DataFrame],
) -> Iterator[Sheet]:
    yield summary_sheet(results)
    if "groups" in tables:
        yield from group_sheets(tables["groups"])
    yield from (Sheet(name, [table], "plots") for name, table in tables.items() if name != "groups")
    for name in results.models:
        rows = _outlines(survey, results, name)
        if name == "plants":
            rows = map(_for_reading, _counted_plants(survey, results))
        yield Sheet(name, map(with_position, rows), name)
    for name in (name for name in (*_FOR_A_CREW, "spray_zones") if name in layers):
        in_place = layers[name][0].to_crs(results.crs)
        yield Sheet(name, [with_position(in_place)], "plants" if name in _FOR_A_CREW else name)


def _for_reading(counted: GeoDataFrame) -> GeoDataFrame:
    """Which plant it is comes first, and what is the same for all goes."""
    first = [name for name in ("plant_id", "plot_id", "row_id", "position") if name in counted]
    unsaid = [*first, "counted", "excluded_by", "set_aside"]
    return counted[[*first, *counted.columns.drop(unsaid, errors="ignore")]]
