"""Plants and ground within polygons: plots and quadrats."""

import numpy as np
import shapely
from numpy.typing import NDArray

from orthoseg.measure.results import Floats

Shapes = NDArray[np.object_]
Indices = NDArray[np.intp]
_CHUNK = 100_000


def members(zones: Shapes, xy: Floats) -> tuple[Indices, Indices]:
    """Every pair of a zone and a point that lies in it or on its edge."""
    pairs = [np.empty((2, 0), np.intp)]
    tree = shapely.STRtree(zones)
    shapely.prepare(zones)
    for start in range(0, len(xy), _CHUNK):
        point, zone = tree.query(shapely.points(xy[start : start + _CHUNK]))
        inside = shapely.intersects_xy(zones[zone], *xy[start + point].T)
        pairs.append(np.stack([zone, start + point])[:, inside])
    zone, point = np.concatenate(pairs, axis=1)
    return zone, point


def owners(zones: Shapes, xy: Floats) -> Indices:
    """The one zone of each point, or -1. Where zones overlap, that with the nearest middle."""
    zone, point = members(zones, xy)
    middles = shapely.get_coordinates(shapely.centroid(zones))
    order = np.lexsort((zone, np.linalg.norm(xy[point] - middles[zone], axis=1)))
    points, nearest = np.unique(point[order], return_index=True)
    owner = np.full(len(xy), -1)
    owner[points] = zone[order][nearest]
    return owner


def share_within(shapes: Shapes, containers: Shapes | shapely.Geometry) -> Floats:
    """The share of each shape's area that lies in its container."""
    shapely.prepare(containers)
    containers = np.broadcast_to(np.asarray(containers, object), shapes.shape)
    share = shapely.contains_properly(containers, shapes).astype(float)
    cut = (share == 0) & shapely.intersects(containers, shapes) & (shapely.area(shapes) > 0)
    inside = shapely.area(shapely.intersection(shapes[cut], containers[cut]))
    share[cut] = np.minimum(inside / shapely.area(shapes[cut]), 1)
    return share


def overlapping(zones: Shapes) -> Indices:
    """The zones that share over 1% of their area with another."""
    first, second = shapely.STRtree(zones).query(zones, predicate="intersects")
    first, second = first[first != second], second[first != second]
    return np.unique(first[share_within(zones[first], zones[second]) > 0.01])
