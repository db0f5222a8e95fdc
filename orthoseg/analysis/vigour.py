"""Which of a survey's plants can be compared with their neighbours, and with which."""

import numpy as np
import pandas as pd
import shapely

from orthoseg.analysis.context import Context
from orthoseg.analysis.edges import is_cut
from orthoseg.measure import doubts, vigour, zones
from orthoseg.measure.indices import leading_index
from orthoseg.measure.vegetation import Mask


def add_vigour(
    context: Context,
    plants: pd.DataFrame,
    imaged: shapely.Geometry,
    plots: pd.DataFrame | None,
    reasons: tuple[str, ...],
    closed: Mask,
) -> None:
    """The plants gain `vigour.COLUMNS`.

    `reasons` are those against the survey's count, and `closed` tells each plot's canopy.
    """
    xy = plants[["x", "y"]].to_numpy()
    # In a closed canopy an outline is no plant, and its size says nothing.
    usable = (plants["counted"] & (plants["area_m2"] > 0)).to_numpy() & (
        doubts.CLOSED not in reasons
    )
    plot = np.full(len(plants), -1)
    if plots is not None:
        plot[usable] = zones.owners(plots["geometry"].to_numpy(), xy[usable])
        usable &= ~np.append(closed, False)[plot]
    xy_m = context.ground.points_to_ground(xy[usable])
    whole = ~is_cut(context, plants[usable], imaged)
    chosen, plot = plants[usable][whole], plot[usable][whole]

    # Plots may be of other varieties, so a plant is compared within its own, if that has enough.
    kind = pd.factorize(chosen["class"])[0]
    fellows = pd.Series(plot).groupby([plot, kind]).transform("size").to_numpy()
    plot = np.where(fellows > vigour.FEWEST_NEIGHBOURS, plot, -1)
    group = pd.factorize((plot + 1) * (kind.max(initial=0) + 1) + kind)[0]
    name = leading_index(chosen.columns)
    index = chosen[name].to_numpy() if name else np.full(len(chosen), np.nan)
    table = vigour.compare(xy_m[whole], group, chosen["area_m2"].to_numpy(), index)
    for column, values in table.set_axis(chosen.index).items():
        plants[column] = values
