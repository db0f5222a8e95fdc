"""The foliage that is in no plant's outline, from the mosaic's own pixels."""

import math
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import features

from orthoseg.analysis.context import Context
from orthoseg.excess_green import is_foliage
from orthoseg.measure import zones
from orthoseg.measure.results import Floats, Maps
from orthoseg.mosaic.reader import Mosaic
from orthoseg.stitch.outline import to_map

_LONGEST_SIDE_PX = 3000
_STRIP_PX = 1_000_000
_LEAF_TIPS = 0.15
"""How far a crop plant's foliage may reach beyond its outline, in typical lengths."""


def unoutlined_m2(
    context: Context, mosaic: Mosaic, footprint: shapely.Geometry, plants: pd.DataFrame, maps: Maps
) -> Floats:
    """In each cell of `maps`. Of `plants`, those with `is_weed` or `is_crop` are left out."""
    pixels = sum(_per_cell(xy, maps) for xy in _positions(context, mosaic, footprint, plants))
    # Not the square of its size: a pixel in degrees is oblong on the ground.
    pixel_m2 = context.ground.to_ground(mosaic.extent).area / (mosaic.width * mosaic.height)
    return np.asarray(pixels * sample_step(mosaic) ** 2 * pixel_m2, np.float64)


def sample_step(mosaic: Mosaic) -> int:
    """Every so many pixels are read. Averaging them would blend small weeds into the soil."""
    if overview := mosaic.source.overview:  # A run has them already, and the report needs them.
        return overview.step
    return int(2 ** max(0, math.ceil(math.log2(max(mosaic.source.shape) / _LONGEST_SIDE_PX))))


def _positions(
    context: Context, mosaic: Mosaic, footprint: shapely.Geometry, plants: pd.DataFrame
) -> Iterator[Floats]:
    """The (N, 2) positions of the foliage pixels that belong to no plant, a strip at a time."""
    source, step = mosaic.source, sample_step(mosaic)
    read = partial(source.overview.read, source.read) if source.overview else source.read
    transform = mosaic.transform @ Affine.scale(step)
    bounds = np.reshape(to_map(footprint, ~transform).bounds, (2, 2))
    (left, top), (right, bottom) = np.floor(bounds[0]).astype(int), np.ceil(bounds[1]).astype(int)
    transform, shape = transform @ Affine.translation(left, top), (bottom - top, right - left)
    is_open = features.rasterize([footprint], shape, transform=transform, dtype=np.uint8)
    _erase_plants(context, is_open, transform, plants, step * mosaic.pixel_m)
    rows = max(1, _STRIP_PX // shape[1])
    for start in range(0, shape[0], rows):
        strip = is_open[start : start + rows]
        rgb, valid = read(top + start, left, len(strip), shape[1], step)
        row, col = np.nonzero(is_foliage(rgb) & valid & (strip > 0))
        across, down, origin = np.array(transform.column_vectors)
        yield origin + np.outer(col + 0.5, across) + np.outer(start + row + 0.5, down)


def _erase_plants(
    context: Context,
    picture: NDArray[np.uint8],
    transform: Affine,
    plants: pd.DataFrame,
    pixel_m: float,
) -> None:
    """The weeds' outlines, and the crop with a margin. A clicked plant is of the typical size."""
    is_weed, is_crop = plants["is_weed"].to_numpy(), plants["is_crop"].to_numpy()
    length_px = np.nan_to_num(plants["length_m"][is_crop].median()) / pixel_m
    margin_px, before = math.ceil(_LEAF_TIPS * length_px), 0
    for chunk in context.survey.chunks():
        outlines = to_map(chunk.geometry.to_numpy(), ~transform)
        rows, before = slice(before, before + len(chunk)), before + len(chunk)
        _erase(picture, outlines[is_crop[rows]], margin_px)
        _erase(picture, outlines[is_weed[rows]], 0)
    clicked = shapely.points(plants.loc[is_crop & plants["added"], ["x", "y"]].to_numpy())
    _erase(picture, shapely.buffer(to_map(clicked, ~transform), length_px / 2), margin_px)


def _erase(picture: NDArray[np.uint8], shapes: zones.Shapes, margin_px: int) -> None:
    """With OpenCV, which unlike rasterio needs no outline buffered or turned into GeoJSON."""
    rings = shapely.get_exterior_ring(shapely.get_parts(shapes))
    corners = np.floor(shapely.get_coordinates(rings)).clip(-(2**14), 2**14).astype(np.int32)
    for ring in np.split(corners, shapely.get_num_coordinates(rings).cumsum()):
        if len(ring):
            ring = cv2.approxPolyDP(ring, margin_px / 4, closed=True)
            cv2.fillPoly(picture, [ring], [0])
            cv2.polylines(picture, [ring], True, [0], thickness=2 * margin_px + 1)


def _per_cell(xy: Floats, maps: Maps) -> NDArray[np.intp]:
    shape = maps.surveyed_m2.shape
    col, row = (np.floor(at).astype(int) for at in ~maps.transform @ xy.T)
    cells = np.ravel_multi_index((row, col), shape, mode="clip")
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
