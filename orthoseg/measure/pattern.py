"""Whether plants cluster or keep apart: Clark-Evans and Ripley's L.

Both use the border correction, which holds for any outline and for holes: a plant is a centre
only for distances that fit between it and unsurveyed ground, but is a neighbour always.
"""

import numpy as np
import shapely
from scipy.spatial import KDTree
from scipy.special import ndtr

from orthoseg.measure.results import Floats, Pattern

_MOST_CENTRES = 5_000
_FEWEST_CENTRES = 10
_RADII = 20
# In a random pattern, 99.3% of nearest neighbours lie within this many mean distances.
_GUARD = 2.5


def describe_pattern(xy_m: Floats, window_m: shapely.Geometry) -> Pattern | None:
    """None where too few plants stand clear of the edge."""
    count = len(xy_m)
    if count < _FEWEST_CENTRES:
        return None
    density = count / window_m.area
    expected_m = 0.5 / np.sqrt(density)
    centres = xy_m[np.random.default_rng(0).permutation(count)[:_MOST_CENTRES]]
    room_m = _room(centres, window_m, expected_m)
    inner = centres[room_m >= _GUARD * expected_m]
    if len(inner) < _FEWEST_CENTRES:
        return None
    tree = KDTree(xy_m)
    nearest_m = float(tree.query(inner, k=2)[0][:, 1].mean())
    ratio = nearest_m / expected_m
    # Clark and Evans' error, widened for plants that are each other's nearest neighbour.
    error = 0.5227 * np.sqrt((1 + 0.4 * len(inner) / count) / len(inner))
    p_value = float(2 * ndtr(-abs(ratio - 1) / error))

    reach_m = min(np.quantile(room_m, 0.6), 20 * expected_m)
    radius_m = np.linspace(0, reach_m, _RADII + 1)[1:]
    fitting = [centres[room_m >= radius] for radius in radius_m]
    used = np.array([len(some) for some in fitting])
    pairs = np.array(
        [KDTree(some).count_neighbors(tree, r) for some, r in zip(fitting, radius_m, strict=True)]
    )
    random_pairs = used * (count - 1) / window_m.area * np.pi * radius_m**2
    # Pairs are nearly Poisson, those between two centres count twice, and the centres' part of
    # the window holds a chance share of the plants.
    inner_share = used / len(centres)
    edge_variance = (1 - inner_share) / (count * inner_share)
    spread = 1.96 / 2 * np.sqrt((1 + used / count) / random_pairs + edge_variance)
    return Pattern(
        verdict="random" if p_value > 0.05 else "clustered" if ratio < 1 else "regular",
        clark_evans=ratio,
        p_value=p_value,
        mean_neighbour_distance_m=nearest_m,
        radius_m=radius_m,
        ripley_l_m=radius_m * np.sqrt((pairs - used) / random_pairs),
        ripley_low_m=radius_m * np.maximum(1 - spread, 0),
        ripley_high_m=radius_m * (1 + spread),
    )


def _room(points: Floats, window: shapely.Geometry, expected_m: float) -> Floats:
    """Each point's distance to the window's edge. Holes too small to hide a plant are no edge."""
    rings = shapely.get_rings(shapely.get_parts(window))
    areas = shapely.area(shapely.polygons(rings))
    rings = rings[areas >= min(expected_m**2, areas.max())]
    edge = shapely.segmentize(shapely.simplify(rings, expected_m / 10), expected_m / 4)
    return np.asarray(KDTree(shapely.get_coordinates(edge)).query(points)[0])
