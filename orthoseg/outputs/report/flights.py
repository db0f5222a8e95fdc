"""A flight's results, as a batch's report takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from geopandas import GeoDataFrame

from orthoseg.mosaic.view import Pixels


@dataclass(frozen=True)
class Surveyed:
    """A flight's results. `figures` is its row in the table of surveys."""

    figures: Mapping[str, Any]
    warnings: Sequence[str] = ()
    plots: GeoDataFrame | None = None
    crs: Any = None
    pictures: Sequence[Pixels] = ()
    """All the plots (or the whole mosaic), then one plot close up."""
    subject: str = "plants"
    groups: pd.DataFrame | None = None
    """With `--group-by`, the table of its `Groups`."""
    has_workbook: bool = False


def by_plot_and_flight(flights: Sequence[Surveyed], measure: str) -> pd.DataFrame:
    columns = []
    for flight in flights:
        plots = pd.DataFrame(flight.plots).reindex(columns=["plot_id", measure])
        values = plots[measure].astype(float).set_axis(plots["plot_id"].astype(str))
        columns.append(values[~values.index.duplicated()])
    return pd.concat(columns, axis=1, ignore_index=True, sort=False)
