"""True ground metres, whatever the CRS.

Map units are not metres in degrees or feet, and not even in Web Mercator, which doubles lengths
at 60 degrees north. Everything is therefore measured in a small conformal frame centred on the
field, whose scale error is under one part in a million within 9 km.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from orthoseg.errors import OrthosegError

Shapes = TypeVar("Shapes")
"""A shapely geometry, or a numpy array of them."""


class GroundFrame:
    """Metres east and north of the point (`x`, `y`) of `crs`.

    `crs` is anything that pyproj understands. A local engineering CRS, which has no place on
    Earth, is only shifted and scaled to metres.
    """

    def __init__(self, crs: Any, x: float, y: float) -> None:
        self.crs = CRS.from_user_input(crs).to_2d()
        self._origin = np.array([x, y], dtype=np.float64)
        self._unit = self.crs.axis_info[0].unit_conversion_factor
        geodetic = self.crs.geodetic_crs
        self._is_on_earth = geodetic is not None
        if geodetic is None or geodetic.ellipsoid is None:
            return
        self._degrees = np.degrees(geodetic.axis_info[0].unit_conversion_factor)
        try:
            self._to_angles = Transformer.from_crs(self.crs, geodetic, always_xy=True)
            lon, lat = np.array(self._to_angles.transform(x, y)) * self._degrees
            if not (abs(lon) <= 360 and abs(lat) <= 90):
                raise ProjError("outside the globe")
            # Spelled out, since asking PROJ for a route to a new CRS searches its whole database.
            axes = (
                f"+a={geodetic.ellipsoid.semi_major_metre} +b={geodetic.ellipsoid.semi_minor_metre}"
            )
            self._to_local = Transformer.from_pipeline(
                f"+proj=tmerc +lat_0={lat} +lon_0={lon} {axes}"
            )
        except ProjError as error:
            raise OrthosegError(
                f"The coordinates ({x:.7g}, {y:.7g}) are not on Earth in {self.crs.name}. "
                "Assign the file its true CRS."
            ) from error

    @classmethod
    def around(cls, crs: Any, bounds: Sequence[float]) -> "GroundFrame":
        """The frame centred on (left, bottom, right, top) in `crs`."""
        left, bottom, right, top = bounds
        return cls(crs, (left + right) / 2, (bottom + top) / 2)

    def to_ground(self, shapes: Shapes) -> Shapes:
        """Geometries in the CRS, as geometries in ground metres."""
        return shapely.transform(shapes, self.points_to_ground)

    def from_ground(self, shapes: Shapes) -> Shapes:
        """Geometries in ground metres, as geometries in the CRS."""
        return shapely.transform(shapes, self.points_from_ground)

    def points_to_ground(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """(N, 2) coordinates in the CRS, as ground metres."""
        if not self._is_on_earth:
            return (xy - self._origin) * self._unit
        lon, lat = self._to_angles.transform(xy[:, 0], xy[:, 1])
        return np.column_stack(self._to_local.transform(lon * self._degrees, lat * self._degrees))

    def points_from_ground(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """(N, 2) ground metres, as coordinates in the CRS."""
        if not self._is_on_earth:
            return xy / self._unit + self._origin
        lon, lat = self._to_local.transform(xy[:, 0], xy[:, 1], direction="INVERSE")
        angles = lon / self._degrees, lat / self._degrees
        return np.column_stack(self._to_angles.transform(*angles, direction="INVERSE"))

    def metres_per_unit(self) -> NDArray[np.float64]:
        """The 2 x 2 matrix that turns a small step in the CRS into ground metres, at the centre."""
        east, west, north, south = self.points_from_ground(
            np.array([[5.0, 0], [-5, 0], [0, 5], [0, -5]])
        )
        return np.linalg.inv(np.column_stack([east - west, north - south]) / 10)
