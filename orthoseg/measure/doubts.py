"""When a count should not be trusted, and where a person's checking would help most."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from orthoseg.ground import GroundFrame
from orthoseg.measure.vegetation import Canopy

NEAR_THRESHOLD = 0.1
"""A detection is doubtful if its score is less than this above the threshold."""
_MOST_DOUBTFUL_SHARE = 0.3
_FEWEST_TO_JUDGE = 10
_PATCHES = 5
_PLANTS_PER_PATCH = 30
_REMEDY = "Check some plants in QGIS, then teach a model with orthoseg train."


def is_doubtful(plants: pd.DataFrame, threshold: float | None) -> pd.Series:
    """Counted plants that a slightly stricter threshold would drop."""
    # A plug-in's threshold is unknown; one half is the usual one.
    return plants["counted"] & (plants["score"] < (threshold or 0.5) + NEAR_THRESHOLD)


def swings(doubtful: pd.Series | float, count: pd.Series | int) -> pd.Series | bool:
    """Whether a count depends too much on the threshold."""
    return (count >= _FEWEST_TO_JUDGE) & (doubtful > _MOST_DOUBTFUL_SHARE * count)


def find_doubts(doubtful: int, count: int, canopy: Canopy) -> list[str]:
    """One sentence for each reason to distrust the count."""
    reasons = []
    if swings(doubtful, count):
        reasons.append(
            f"the model is unsure, and a threshold {NEAR_THRESHOLD} higher would drop "
            f"{doubtful / count:.0%} of the plants."
        )
    if canopy.is_closed:
        reasons.append(
            "the canopy has closed, so plants cannot be told apart. Compare plots by green cover."
        )
    elif canopy.is_missed:
        reasons.append("most of the foliage lies outside every outline.")
    return [f"The count is unreliable: {reason} {_REMEDY}" for reason in reasons]


def suggest_patches(
    plants: pd.DataFrame,
    doubtful: pd.Series,
    footprint: shapely.Geometry,
    ground: GroundFrame,
) -> GeoDataFrame:
    """The few squares, of some 30 plants each, that hold the most doubtful plants."""
    counted = plants["counted"].to_numpy()
    xy = plants[["x", "y"]].to_numpy()[counted]
    unsure = doubtful.to_numpy()[counted]
    area_m2 = ground.to_ground(footprint).area
    side_m = np.sqrt(area_m2 / max(len(xy) / _PLANTS_PER_PATCH, 9))
    side = side_m / np.linalg.norm(ground.metres_per_unit(), axis=0)
    origin = np.array(footprint.bounds[:2])
    cells = pd.DataFrame((xy - origin) // side, columns=["col", "row"]).assign(unsure=unsure)
    table = cells.groupby(["col", "row"])["unsure"].agg(plants="size", doubtful="sum")
    table = table[table["doubtful"] > 0].nlargest(_PATCHES, "doubtful").reset_index()
    corner = origin + table[["col", "row"]].to_numpy() * side
    squares = shapely.box(*corner.T, *(corner + side).T)
    return GeoDataFrame(
        table[["plants", "doubtful"]].astype(int).assign(rank=np.arange(len(table)) + 1),
        geometry=shapely.intersection(squares, footprint.envelope),
        crs=ground.crs,
    )
