"""Maps of the vegetation indices, as cloud-optimised GeoTIFFs."""

import math
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from orthoseg.measure.indices import INDICES, TITLES, indices_for, picture_values, pixel_indices
from orthoseg.mosaic.reader import Mosaic
from orthoseg.mosaic.tiles import Box
from orthoseg.outputs.rasters import write_grid
from orthoseg.stitch.outline import to_map

# Not ndvi.tif, which the program that made the mosaic may have put in the same folder.
MAP_FILES = {name: f"{name}_map.tif" for name in INDICES}
_LONGEST_SIDE_PX = 2500
_DECODED_PX = 4_000_000
"""At once, so that the blocks stay in GDAL's cache from one band to the next."""
_CACHED_ROWS = 32
"""So few stay in the processor's cache from one step of an index to the next."""
_STEPS = 512
"""In one unit of an index. Values in such steps compress to a third."""
_QUICK = {"level": 1, "overviews": "none", "num_threads": "all_cpus"}
"""Every analysis writes them, and they are small enough to be drawn whole."""

Grids = dict[str, NDArray[np.float32]]


def write_index_maps(mosaic: Mosaic, footprint: shapely.Geometry, folder: Path) -> None:
    if mosaic.source.spectrum.is_picture:
        # The report's picture, which spares an ordinary photograph a pass of its own.
        picture = mosaic.backdrop(footprint.bounds)
        grids, transform = _from_picture(picture.rgb), picture.transform
    else:
        grids, transform = _from_file(mosaic, footprint)
    for name, grid in grids.items():
        grid *= _STEPS
        np.divide(np.rint(grid, out=grid), _STEPS, out=grid)
        write_grid(grid, transform, mosaic.crs, folder / MAP_FILES[name], TITLES[name], **_QUICK)


def _from_picture(rgb: NDArray[np.uint8]) -> Grids:
    """It is black where not valid, and black has no index."""
    strips = [
        pixel_indices(picture_values(rgb[top : top + _CACHED_ROWS]))
        for top in range(0, len(rgb), _CACHED_ROWS)
    ]
    return {name: np.vstack([strip[name] for strip in strips]) for name in strips[0]}


def _from_file(mosaic: Mosaic, footprint: shapely.Geometry) -> tuple[Grids, Affine]:
    """On the raster's own grid, thinned to every few pixels where it is large."""
    source = mosaic.source
    bounds = np.reshape(to_map(footprint, ~mosaic.transform).bounds, (2, 2)).round(3)
    step = max(1, math.ceil(np.ptp(bounds, axis=0).max() / _LONGEST_SIDE_PX))
    (left, top), (right, bottom) = np.floor(bounds[0] / step), np.ceil(bounds[1] / step)
    whole = Box(int(top), int(left), int(bottom), int(right))
    names = indices_for(source.spectrum.numbers)
    grids = {name: np.full(whole.shape, np.nan, np.float32) for name in names}
    side = max(1, math.isqrt(_DECODED_PX) // step // 2)
    rows, cols = side, side
    if source.storage.blocks.is_striped:
        rows, cols = max(1, _DECODED_PX // (mosaic.width * step)), whole.shape[1]
    for row in range(whole.top, whole.bottom, rows) if names else ():
        for col in range(whole.left, whole.right, cols):
            box = Box(row, col, min(row + rows, whole.bottom), min(col + cols, whole.right))
            _, valid = source.read(row, col, *box.shape, step)
            for name, index in pixel_indices(source.spectrum.read(box, step)).items():
                np.copyto(grids[name][box.within(whole)], index, where=valid)
    return grids, mosaic.transform @ Affine.scale(step) @ Affine.translation(whole.left, whole.top)
