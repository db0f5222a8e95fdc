"""The report's section on missing plants: a map, and a list for a crew."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd
import shapely

from orthoseg import palette
from orthoseg.analysis.results import Results
from orthoseg.measure.results import Stand
from orthoseg.outputs.report.marks import Mark
from orthoseg.outputs.report.sheet import WIDTH, Map
from orthoseg.outputs.report.survey_maps import Layers, SurveyMaps
from orthoseg.outputs.report.tables import Column, Table, number_column, text_column

_MOST_ROWS, _MOST_RUNS = 30, 12


@dataclass(frozen=True)
class MissingSection:
    map: Map | None
    table: Table | None
    """The rows that lack most."""
    empty_rows: int


def missing_sites(results: Results) -> pd.DataFrame:
    """`x` and `y`, with the columns of the layer."""
    if not results.stand:
        return pd.DataFrame({"x": [], "y": []})
    x, y = shapely.get_coordinates(results.stand.missing.geometry.to_numpy()).T
    return pd.DataFrame(results.stand.missing).drop(columns="geometry").assign(x=x, y=y)


def missing_section(maps: SurveyMaps) -> MissingSection | None:
    if not (stand := maps.results.stand):
        return None
    if (sites := missing_sites(maps.results)).empty:
        return None if stand.missing_plants is None else MissingSection(None, None, 0)
    empty_rows = int((stand.rows["plants"] == 0).sum())
    return MissingSection(_map(maps, stand, sites), _table(stand, sites), empty_rows)


def _map(maps: SurveyMaps, stand: Stand, sites: pd.DataFrame) -> Map:
    sheet, lines = maps.sheet, stand.rows.geometry.to_numpy()
    layers: Layers = []
    # Rows closer than this on the sheet would only veil the photo.
    if not stand.row_spacing_m * WIDTH / sheet.width_m < 4:
        layers.append(sheet.draw(lines, Mark("", palette.ROW, 1, opacity=0.7, legend="row")))
    layers += maps.areas(maps.results.plots, palette.PLOT, "plot")
    layers += maps.spots(sites[["x", "y"]].to_numpy(), palette.GAP, "missing plant")
    # Those that lack most are named first, where there is not room for all.
    lacking = sites["row_id"].value_counts().reindex(stand.rows["row_id"], fill_value=0)
    order = np.argsort(-lacking.to_numpy(), kind="stable")
    starts = shapely.get_coordinates(shapely.get_point(lines[order], 0))
    names = [f"R{row}" for row in stand.rows["row_id"].to_numpy()[order]]
    return maps.over_photo("Missing plants", layers, sheet.tags(starts, names))


def _table(stand: Stand, sites: pd.DataFrame) -> Table:
    counts = sites["row_id"].value_counts().sort_index()
    worst = counts.nlargest(_MOST_ROWS).sort_index()
    positions = sites[sites["row_id"].isin(worst.index)].groupby("row_id")["position"]
    columns = [
        text_column("Row", worst.index.to_series().map("R{}".format)),
        number_column("Standing", stand.rows.set_index("row_id")["plants"][worst.index], 0),
        number_column("Missing", worst, 0),
        Column("Empty places, counted from the row's label", positions.agg(_runs).tolist(), False),
    ]
    return Table(columns, len(counts) - len(worst))


def _runs(positions: pd.Series) -> str:
    """3, 7, 8 and 9 as `3, 7-9`."""
    runs = []
    for _, pairs in groupby(enumerate(sorted(positions)), lambda pair: pair[1] - pair[0]):
        first, *rest = (position for _, position in pairs)
        runs.append(f"{first}\N{EN DASH}{rest[-1]}" if rest else str(first))
    return ", ".join(runs[:_MOST_RUNS]) + " and more" * (len(runs) > _MOST_RUNS)
