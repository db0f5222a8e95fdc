"""The weak plants, as points for a crew to walk to."""

import shapely
from geopandas import GeoDataFrame

from orthoseg.analysis.results import Results
from orthoseg.measure.indices import INDICES

_COLUMNS = [
    "plant_id",
    "class",
    "plot_id",
    "row_id",
    "position",
    "weak_because",
    "relative_size",
    "area_m2",
]


def weak_points(results: Results) -> GeoDataFrame:
    weak = results.weak_plants.reset_index(drop=True)
    centres = shapely.points(weak[["x", "y"]].to_numpy())
    return GeoDataFrame(weak.filter([*_COLUMNS, *INDICES]), geometry=centres, crs=results.crs)
