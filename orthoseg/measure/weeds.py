"""Where a field is weedy, and the zones that a sprayer should treat."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from geopandas import GeoDataFrame

from orthoseg.measure.results import Floats, Maps
from orthoseg.measure.vegetation import Mask
from orthoseg.measure.zones import Shapes
from orthoseg.units import WeedLevel

MARGIN_M = 0.25
"""Round each weedy cell, for the error of the sprayer's position and the delay of its valves."""
_NARROWEST_GAP_M = 0.6
"""A sprayer cannot shut off for less."""
_SMALLEST_M2 = 0.25
"""Of a zone that the field's edge has cut, and of a hole in the mosaic that is worth sparing."""
_EDGE_TOLERANCE_M = 0.05
_MAT_PERCENT = 5
"""So much foliage with no outline is weedy at any level of density, since it cannot be counted."""
_CELL_M, _MOST_CELLS, _FEWEST_PIXELS_ACROSS = 1.0, 1_000_000, 8


@dataclass(frozen=True)
class Weeds:
    """The plants that are not the crop. Figures are of the surveyed ground."""

    maps: Maps
    """Density is of the outlined plants. Cover adds the foliage that has no outline."""
    level: WeedLevel
    zones: GeoDataFrame
    """`zone_id`, `area_m2`, `plants`, and `rate`, which is 100 (percent of the full dose)."""
    plants: int
    density_per_m2: float
    cover_percent: float
    unoutlined_percent: float
    """The part of `cover_percent` that the model did not outline."""
    treat_m2: float
    saved_percent: float
    unseen_m2: float
    """Ground within the field that was not imaged. It is in no zone, and not among the saved."""


def weed_cell_m(field_m: shapely.Geometry, pixel_m: float, chosen_m: float | None) -> float:
    """A square metre unless the user chose, or the field is too large or its pixels too coarse."""
    wanted_m = chosen_m or max(_CELL_M, math.ceil(math.sqrt(field_m.envelope.area / _MOST_CELLS)))
    return max(wanted_m, math.ceil(10 * _FEWEST_PIXELS_ACROSS * pixel_m) / 10)


def over_level(maps: Maps, unoutlined_percent: Floats, level: WeedLevel) -> Mask:
    if level.is_density:
        # Rounded, since a cell with exactly that many plants is not over the level.
        return (maps.density_per_m2.round(3) > level.amount) | (unoutlined_percent > _MAT_PERCENT)
    return maps.cover_percent > level.amount


def without_holes(ground_m: shapely.Geometry, under_m2: float = _SMALLEST_M2) -> shapely.Geometry:
    rings = [ring for part in shapely.get_parts(ground_m) for ring in part.interiors]
    holes = shapely.polygons(np.array(rings, object))
    return shapely.union_all([ground_m, *holes[shapely.area(holes) < under_m2]])


def spray_zones(
    weedy_m: Shapes, imaged_m: shapely.Geometry, boundary_m: shapely.Geometry | None
) -> Shapes:
    """Polygons round the weedy cells, from north to south. All shapes are in ground metres."""
    bridge_m = _NARROWEST_GAP_M / 2
    grown = shapely.union_all(shapely.buffer(weedy_m, MARGIN_M + bridge_m, join_style="mitre"))
    zones = shapely.buffer(shapely.get_parts(grown), -bridge_m, join_style="mitre")
    # A terminal takes only so many corners, and a mosaic's edge has one for each pixel.
    field_m = shapely.simplify(without_holes(imaged_m), _EDGE_TOLERANCE_M)
    if boundary_m is not None:
        field_m = shapely.intersection(field_m, boundary_m)
    shapely.prepare(field_m)
    cut = ~shapely.contains_properly(field_m, zones)
    zones[cut] = shapely.intersection(zones[cut], field_m)
    zones = shapely.get_parts(zones)
    zones = zones[shapely.area(zones) >= _SMALLEST_M2]
    left, _, _, top = shapely.bounds(zones).round(2).T
    return zones[np.lexsort((left, -top))]
