"""The one picture of the field that lies under all of a report's maps."""

import math
from collections.abc import Sequence

import numpy as np

from orthoseg.mosaic.overview import LARGEST_DIRECT_PICTURE_PX
from orthoseg.mosaic.reader import Mosaic
from orthoseg.mosaic.view import Pixels

_MAX_PIXELS, _MAX_SIDE_PX = 10_000_000, 8_000
_PLANT_PX, _CLEAR_PLANT_PX, _LEAST_PLANT_PX = 40, 24, 10
"""How wide a plant is to be in it; shows its shape; and is still told from its neighbour."""
_SOON_READ_PX = 30_000_000


def field_photo(mosaic: Mosaic, bounds: Sequence[float], plant_m: float) -> Pixels:
    """As sharp as it takes to see single plants `plant_m` wide, within a bound on its size."""
    extent = np.ptp(np.reshape(bounds, (2, 2)), axis=0)
    size_px = np.linalg.norm(mosaic.ground.metres_per_unit(), axis=0) * extent / mosaic.pixel_m
    area_px, plant_px = size_px.prod(), np.nan_to_num(plant_m / mosaic.pixel_m)
    # How many of the mosaic's pixels go across one of the picture's.
    shrink = max(1, plant_px / _PLANT_PX, math.sqrt(area_px / _MAX_PIXELS))
    shrink = max(shrink, size_px.max() / _MAX_SIDE_PX)
    if area_px > LARGEST_DIRECT_PICTURE_PX:
        # No finer than what the run has kept of the mosaic, so that the file is not read again.
        kept = 1.01 * (mosaic.source.overview.step if mosaic.source.overview else 2)
        if area_px > _SOON_READ_PX or plant_px / kept >= _LEAST_PLANT_PX:
            shrink = max(shrink, kept)
    elif shrink < 1.5:
        shrink = 1  # A copy is quicker than resampling.
    # The run has this one already.
    backdrop, side_px = mosaic.backdrop(bounds), math.ceil(size_px.max() / shrink)
    has_px = max(backdrop.valid.shape)
    if side_px < 1.2 * has_px or plant_px * has_px / size_px.max() >= _CLEAR_PLANT_PX:
        return backdrop
    return mosaic.picture(bounds, side_px)
