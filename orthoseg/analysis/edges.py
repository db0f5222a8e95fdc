"""Plants of which the mosaic shows only a part."""

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from orthoseg.analysis.context import Context
from orthoseg.measure.vegetation import Mask


def is_cut(context: Context, plants: pd.DataFrame, imaged: shapely.Geometry) -> Mask:
    """Whether an outline may reach the edge of the imaged ground, and seem smaller than it is."""
    if not len(plants):
        return np.zeros(0, bool)
    xy_m = context.ground.points_to_ground(plants[["x", "y"]].to_numpy())
    reach_m = plants["length_m"].to_numpy() / 2 + context.survey.pixel_m
    edge = shapely.segmentize(context.ground.to_ground(imaged).boundary, np.median(reach_m) / 2)
    tree = KDTree(shapely.get_coordinates(edge))
    return np.asarray(tree.query(xy_m, distance_upper_bound=reach_m.max())[0] < reach_m)
