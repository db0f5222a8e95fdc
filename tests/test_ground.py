import numpy as np
import pytest
import shapely
from pyproj import Geod, Transformer

from orthoseg.ground import GroundFrame

WITH_DATUM_SHIFT = "+proj=utm +zone=32 +ellps=intl +towgs84=-87,-98,-121 +units=m"


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:25832+5783", WITH_DATUM_SHIFT])
def test_a_field_has_its_geodesic_area_and_comes_back(crs):
    field = shapely.box(9.0, 60.0, 9.01, 60.004)
    to_crs = Transformer.from_crs(4326, crs, always_xy=True).transform
    mapped = shapely.transform(field, to_crs, interleaved=False)
    frame = GroundFrame.around(crs, mapped.bounds)
    [on_ground] = frame.to_ground(np.array([mapped]))
    assert on_ground.area == pytest.approx(
        Geod(ellps="WGS84").geometry_area_perimeter(field)[0], rel=1e-4
    )
    assert frame.from_ground(on_ground).equals_exact(mapped, 1e-6)
