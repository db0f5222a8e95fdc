"""Plant height and slope-corrected area from elevation models."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from orthoseg.measure.maps import disc
from orthoseg.measure.results import Floats

Heights = Callable[[Floats], Floats]
"""Metres at (..., 2) points in the CRS; NaN where unknown."""
_PLANTS_AT_ONCE = 20_000
_TOP_PERCENTILE = 95
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_RING = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def measure_terrain(
    plants: pd.DataFrame, metres_per_unit: Floats, surface: Heights, terrain: Heights | None
) -> pd.DataFrame:
    """`height_m` and `slope_area_m2` for each outline.

    Height is the 95th percentile of the surface over the crown, above the terrain. Without a
    terrain model, the ground is a plane fitted under the surface around the plant.
    """
    result = np.full((len(plants), 2), np.nan)
    outlined = np.flatnonzero(plants["area_m2"] > 0)
    to_units, crown = np.linalg.inv(metres_per_unit).T, disc(32)
    rings = np.concatenate([_RING * reach for reach in (1.3, 2, 3)])
    for start in range(0, len(outlined), _PLANTS_AT_ONCE):
        some = outlined[start : start + _PLANTS_AT_ONCE]
        centre = plants[["x", "y"]].to_numpy()[some, None]
        area_m2 = plants["area_m2"].to_numpy()[some]
        radius_m = np.sqrt(area_m2 / np.pi)[:, None, None]
        on_crown = centre + radius_m * crown @ to_units
        around = (terrain or surface)(centre + radius_m * rings @ to_units)
        plane = _fit_planes(rings, around, from_below=terrain is None)
        below = terrain(on_crown) if terrain else plane[:, :1] + plane[:, 1:] @ crown.T
        above = np.sort(surface(on_crown) - below, axis=1)
        # NaN sorts last; numpy's own nanpercentile would loop over the plants.
        rank = np.rint((np.isfinite(above).sum(axis=1) - 1) * _TOP_PERCENTILE / 100).astype(int)
        result[some, 0] = np.maximum(above[np.arange(len(some)), rank], 0)
        gradient = np.linalg.norm(plane[:, 1:], axis=1) / radius_m.ravel()
        result[some, 1] = area_m2 * np.hypot(1, gradient)
    return pd.DataFrame(result, plants.index, ["height_m", "slope_area_m2"])


def _fit_planes(spots: Floats, heights: Floats, *, from_below: bool) -> Floats:
    """(N, 3): level, and rise east and north, through (N, K) heights at the same K spots."""
    design = np.column_stack([np.ones(len(spots)), spots])
    products = (design[:, :, None] * design[:, None]).reshape(len(spots), 9)
    known = np.isfinite(heights)
    heights, weights = np.nan_to_num(heights), known.astype(float)
    for _ in range(8 if from_below else 1):
        normal = (weights @ products).reshape(-1, 3, 3) + 1e-12 * np.eye(3)
        plane = np.linalg.solve(normal, ((weights * heights) @ design)[..., None])[..., 0]
        # What stands above the plane is mostly the neighbours' canopy.
        weights = known * np.where(heights > plane @ design.T, 0.01, 1)
    plane[known.mean(axis=1) < 0.4] = np.nan
    return plane
