"""Number the rows and their sites, and describe the gaps that the missing plants leave."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from orthoseg.ground import GroundFrame
from orthoseg.measure.results import Stand
from orthoseg.measure.sites import (
    COVERED,
    FILLED,
    HEADING,
    MISSING,
    NOT_MISSING,
    OUTSIDE,
    SEEN,
    UNPLANTED,
    XY_M,
    Planting,
)


def number_sites(planting: Planting) -> pd.DataFrame:
    """Plants and empty sites in one table, in order, with `row_id` and `position`.

    Ground that was not planted has no numbers. A site keeps its number whatever else its `state`,
    so that a correction renumbers nothing. Plants that crowd one site share its number.
    """
    empty = planting.empty[~planting.empty["state"].isin([UNPLANTED, OUTSIDE])]
    empty = empty.drop(columns=["gap", "end", "reach_m"])
    plants = planting.plants.assign(state=FILLED)
    sites = pd.concat([plants, empty.assign(fills=True)], ignore_index=True)
    sites = sites.sort_values(["row", "along_m"], kind="stable", ignore_index=True)
    return sites.assign(
        row_id=pd.factorize(sites["row"])[0] + 1, position=sites.groupby("row")["fills"].cumsum()
    )


def describe_stand(
    planting: Planting,
    sites: pd.DataFrame,
    ground: GroundFrame,
    sown_ground: shapely.Geometry,
    *,
    spacing_inferred: bool,
) -> Stand:
    """From the `number_sites`, in the CRS. Only the sites within `sown_ground` are counted."""
    missing, states = sites[sites["state"] == MISSING], planting.empty["state"].value_counts()
    taken = sites[sites["fills"] & sites["state"].isin([FILLED, SEEN, COVERED])]
    shapely.prepare(sown_ground)
    is_sown = shapely.intersects_xy(sown_ground, *ground.points_from_ground(taken[XY_M].values).T)
    largest = planting.blocks[0]
    rows = _rows(sites, largest.row_spacing_m / 50)
    points = shapely.points(missing[XY_M].to_numpy())
    return Stand(
        rows=_in_crs(rows, ground),
        gaps=_in_crs(_gaps(missing), ground),
        missing=_in_crs(missing[["row_id", "position"]].assign(geometry=points), ground),
        bearing_deg=largest.bearing_deg,
        row_spacing_m=largest.row_spacing_m,
        spacing_m=planting.spacing_m,
        spacing_inferred=spacing_inferred,
        plants_in_rows=int(rows["plants"].sum()),
        missing_plants=len(missing),
        not_missing={state: int(states.get(state, 0)) for state in NOT_MISSING},
        sites=int(is_sown.sum()) + len(missing),
    )


def _in_crs(table: pd.DataFrame, ground: GroundFrame) -> GeoDataFrame:
    shapes = ground.from_ground(table["geometry"].to_numpy())
    columns = table.drop(columns="geometry").reset_index(drop=True)
    return GeoDataFrame(columns, geometry=shapes, crs=ground.crs)


def _rows(sites: pd.DataFrame, tolerance_m: float) -> pd.DataFrame:
    states = pd.DataFrame(
        {"plants": sites["state"] == FILLED, "missing": sites["state"] == MISSING}
    )
    rows = states.groupby(sites["row_id"]).sum().reset_index()
    # A line needs two points, and all but one site of an empty row may lie off the plots.
    nodes = sites.loc[sites.index.repeat(2 - sites["row_id"].duplicated())]
    lines = shapely.linestrings(nodes[XY_M].to_numpy(), indices=nodes["row_id"] - 1)
    lines = shapely.simplify(lines, tolerance_m, preserve_topology=False)
    return rows.assign(length_m=shapely.length(lines), geometry=lines)


def _gaps(missing: pd.DataFrame) -> pd.DataFrame:
    """Runs of missing plants."""
    ahead = missing[["row_id", "position", "along_m"]].diff()
    goes_on = (ahead["row_id"] == 0) & (ahead["position"] == 1)
    first = np.flatnonzero(~(goes_on & (ahead["along_m"] < 1.5 * missing["step_m"])))
    count = np.diff(first, append=len(missing))
    xy_m = missing[XY_M].to_numpy()
    half = missing[HEADING].to_numpy() * missing[["step_m"]].to_numpy() / 2
    ends = np.stack([(xy_m - half)[first], (xy_m + half)[first + count - 1]], axis=1)
    lines = shapely.linestrings(ends) if len(ends) else np.empty(0, object)
    row_id = missing["row_id"].to_numpy()[first]
    return pd.DataFrame(
        {"row_id": row_id, "missing": count, "length_m": shapely.length(lines), "geometry": lines}
    )
