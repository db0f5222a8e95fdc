"""The heights of plants and plots, from the survey's elevation models."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from orthoseg.analysis.context import Context
from orthoseg.analysis.plants import TERRAIN_COLUMNS
from orthoseg.inputs.elevation import Elevation, open_elevation
from orthoseg.measure import terrain
from orthoseg.measure.zones import Shapes
from orthoseg.notices import notify

_LARGEST_PLANE_M2 = 400
"""Under a larger plot the ground is no plane, and its rises would pass for canopy."""


def add_plant_heights(context: Context, plants: pd.DataFrame) -> None:
    if not context.options.dsm:
        for name in plants.columns.intersection(TERRAIN_COLUMNS):
            del plants[name]
        return
    if lost := _lost(context):
        notify("dsm.moved", f"{lost} has moved, so heights are those of the last analysis.")
        return
    with _models(context) as (dsm, dtm):
        plants[TERRAIN_COLUMNS] = terrain.measure_terrain(
            plants, context.ground.metres_per_unit(), dsm.heights_m, dtm.heights_m if dtm else None
        )
    if unknown := int((plants["counted"] & ~plants["added"] & plants["height_m"].isna()).sum()):
        notify(
            "dsm.partial", f"Plants outside the elevation model, which have no height: {unknown:,}."
        )
    if not context.options.dtm:
        notify(
            "dsm.no_terrain",
            "Heights are above the lowest surface around each plant or plot, and too low where no "
            "ground shows there. Give --dtm for a closed canopy.",
        )


def plot_heights(context: Context, plots: Shapes, earlier: pd.DataFrame) -> pd.DataFrame:
    """`CANOPY_COLUMNS` of the plots' imaged parts. `earlier` has the last analysis's."""
    if not context.options.dsm:
        return earlier[[]]
    if _lost(context):
        return earlier.filter(terrain.CANOPY_COLUMNS).astype(float)
    area_m2 = shapely.area(context.ground.to_ground(plots))
    too_large = (area_m2 > _LARGEST_PLANE_M2) & (not context.options.dtm)
    table = np.full((len(plots), len(terrain.CANOPY_COLUMNS)), np.nan)
    tried = np.flatnonzero((area_m2 > 0) & ~too_large)
    with _models(context) as (dsm, dtm):
        for done, at in enumerate(tried):
            context.progress("Measuring the plots' heights", done, len(tried))
            xy = dsm.centres_within(plots[at])
            if dtm:
                below = dtm.heights_m(xy)
            else:
                per_unit = context.ground.metres_per_unit()
                below = terrain.ground_under(plots[at], xy, per_unit, dsm.heights_m)
            table[at] = terrain.canopy_heights(dsm.heights_m(xy) - below, area_m2[at])
    if too_large.any():
        text = f"Plots of over {_LARGEST_PLANE_M2} m2, which have no height without --dtm"
        notify("dsm.large_plots", f"{text}: {too_large.sum():,}.")
    if unknown := int(np.isnan(table[tried, 0]).sum()):
        notify(
            "dsm.partial_plots", f"Plots outside the elevation model, with no height: {unknown:,}."
        )
    return pd.DataFrame(table, columns=terrain.CANOPY_COLUMNS)


def _lost(context: Context) -> str | Path | None:
    paths = context.options.dsm, context.options.dtm
    return next((path for path in paths if path and not Path(path).is_file()), None)


@contextmanager
def _models(context: Context) -> Iterator[tuple[Elevation, Elevation | None]]:
    """The surface and the terrain."""
    paths = filter(None, (context.options.dsm, context.options.dtm))
    with ExitStack() as stack:
        dsm, *dtm = (stack.enter_context(open_elevation(p, context.survey.crs)) for p in paths)
        yield dsm, next(iter(dtm), None)
