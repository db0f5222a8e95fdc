"""Lay out a trial's plots from its four corners."""

import numpy as np
import shapely
from geopandas import GeoDataFrame

from orthoseg.errors import OrthosegError
from orthoseg.ground import GroundFrame
from orthoseg.measure.results import Floats

CORNERS = {"nw": (-1, 1), "ne": (1, 1), "se": (1, -1), "sw": (-1, -1)}


def lay_out_plots(
    corners: Floats,
    ground: GroundFrame,
    rows: int,
    columns: int,
    *,
    start: str,
    along_columns: bool,
    serpentine: bool,
    first: int,
    buffer_m: tuple[float, float],
) -> GeoDataFrame:
    """Plots with `plot_id`, `row` and `column`, counted from the `start` corner.

    `corners` are (4, 2) in the CRS, in any order. Rows run along the sides nearer to east-west.
    `buffer_m` is taken off each plot's east and west ends, and off its north and south ends.
    """
    origin, row_end, column_end, opposite = _orient(ground.points_to_ground(corners), start)
    row, column = np.divmod(np.arange(rows * columns), columns)

    def at(across: Floats, down: Floats) -> Floats:
        u, v = (across / columns)[:, None], (down / rows)[:, None]
        near, far = origin + u * (row_end - origin), column_end + u * (opposite - column_end)
        return near + v * (far - near)

    step_u = at(column + 1, row + 0.5) - at(column, row + 0.5)
    step_v = at(column + 0.5, row + 1) - at(column + 0.5, row)
    area_m2 = np.abs(np.linalg.det(np.stack([step_u, step_v], axis=1)))
    # Measured square to the sides, so that a skewed plot loses the whole buffer too.
    trim_u = buffer_m[0] * np.linalg.norm(step_v, axis=1) / area_m2
    trim_v = buffer_m[1] * np.linalg.norm(step_u, axis=1) / area_m2
    if max(trim_u.max(), trim_v.max()) >= 0.49:
        width, height = (np.linalg.norm(step, axis=1).min() for step in (step_u, step_v))
        raise OrthosegError(
            f"The buffer leaves nothing of plots {width:.3g} m by {height:.3g} m. Make it smaller."
        )
    sides = [(trim_u, trim_v), (1 - trim_u, trim_v), (1 - trim_u, 1 - trim_v), (trim_u, 1 - trim_v)]
    shapes = shapely.polygons(np.stack([at(column + u, row + v) for u, v in sides], axis=1))

    lane, place, per_lane = (column, row, rows) if along_columns else (row, column, columns)
    if serpentine:
        place = np.where(lane % 2, per_lane - 1 - place, place)
    table = {"plot_id": first + lane * per_lane + place, "row": row + 1, "column": column + 1}
    plots = GeoDataFrame(table, geometry=ground.from_ground(shapes), crs=ground.crs)
    return plots.sort_values("plot_id", ignore_index=True)


def _orient(corners_m: Floats, start: str) -> Floats:
    """The starting corner, its neighbours along its row and its column, and the opposite one."""
    ring = shapely.get_coordinates(shapely.convex_hull(shapely.multipoints(corners_m)))[:-1]
    if len(ring) != 4:
        raise OrthosegError(
            "The four corners do not enclose a field. Check them for a typing error."
        )
    sides = np.roll(ring, -1, axis=0) - ring
    one, other = (side / np.linalg.norm(side) for side in sides[:2] - sides[2:])
    east, north = (one, other) if abs(one[0]) >= abs(other[0]) else (other, one)
    axes = np.array([east * np.sign(east[0]), north * np.sign(north[1])])
    square = (ring - ring.mean(axis=0)) @ np.linalg.inv(axes)
    square /= np.abs(square).mean(axis=0)
    signs = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)]) * CORNERS[start]
    return ring[(square @ signs.T).argmax(axis=0)]
