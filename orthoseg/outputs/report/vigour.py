"""The report's section on vigour: the weak plants, and the NDVI of the whole field."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from pandas import DataFrame
from rasterio.vrt import WarpedVRT

from orthoseg import palette
from orthoseg.measure.indices import TITLES, leading_index
from orthoseg.measure.vigour import NEIGHBOURS
from orthoseg.outputs.indices import MAP_FILES
from orthoseg.outputs.report import marks
from orthoseg.outputs.report.numbers import fixed
from orthoseg.outputs.report.sheet import WIDTH, Map, Ramp
from orthoseg.outputs.report.survey_maps import MAX_GRID_PX, SurveyMaps
from orthoseg.outputs.report.tables import Table, has_values, number_column, text_column

_MOST_LISTED = 20


@dataclass(frozen=True)
class VigourSection:
    ranked: int
    weak: int
    weak_map: Map | None
    weak_table: Table | None
    ndvi_map: Map | None
    neighbours: int = NEIGHBOURS


def vigour_section(maps: SurveyMaps, folder: Path) -> VigourSection:
    """`folder` holds the maps of the indices."""
    plants, weak = maps.results.plants, maps.results.weak_plants
    ranked = int(plants["vigour_rank"].count()) if "vigour_rank" in plants else 0
    ndvi_map = _ndvi_map(maps, folder / MAP_FILES["ndvi"])
    if weak.empty:
        return VigourSection(ranked, 0, None, None, ndvi_map)
    table = _weak_table(weak, leading_index(plants.columns))
    return VigourSection(ranked, len(weak), _weak_map(maps, weak), table, ndvi_map)


def _weak_map(maps: SurveyMaps, weak: DataFrame) -> Map:
    xy, names = weak[["x", "y"]].to_numpy(), weak["plant_id"][:_MOST_LISTED].astype(str).tolist()
    labels = maps.sheet.tags(xy[:_MOST_LISTED], names, above=12 + max(maps.plant_width, 10) / 2)
    return maps.over_photo("Weak plants", [*maps.spots(xy, palette.WEAK, "weak plant")], labels)


def _ndvi_map(maps: SurveyMaps, path: Path) -> Map | None:
    if not path.is_file():
        return None
    shape = max(1, round(MAX_GRID_PX * maps.sheet.height / WIDTH)), MAX_GRID_PX
    left, bottom, right, top = maps.sheet.bounds
    transform = Affine((right - left) / shape[1], 0, left, 0, (bottom - top) / shape[0], top)
    with (
        rasterio.open(path) as file,
        WarpedVRT(file, transform=transform, height=shape[0], width=shape[1]) as north_up,
    ):
        values = north_up.read(1, masked=True).filled(np.nan)
    if not np.isfinite(values).any():
        return None
    low, high = palette.index_range(values)
    picture = maps.sheet.grid(marks.shade(values, low, high, palette.VIGOUR), transform, shape)
    ramp = Ramp(palette.VIGOUR, fixed(low, 2), fixed(high, 2), "NDVI")
    return maps.over_photo("NDVI", [replace(picture, opacity=0.75)], ramp=ramp)


def _weak_table(weak: DataFrame, index: str | None) -> Table:
    shown = weak[:_MOST_LISTED]
    titles = {"plant_id": "Plant", "plot_id": "Plot", "row_id": "Row", "weak_because": "Why"}
    columns = [text_column(title, shown[n]) for n, title in titles.items() if has_values(shown, n)]
    columns.append(
        number_column("Size against its neighbours (%)", 100 * shown["relative_size"], 0)
    )
    if index:
        columns.append(number_column(TITLES[index], shown[index], 2))
    return Table(columns, len(weak) - len(shown))
