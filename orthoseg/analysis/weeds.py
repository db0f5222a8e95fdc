"""A survey's weeds: the other plants, and the foliage that is in no plant's outline."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from rasterio import features

from orthoseg.analysis.context import Context
from orthoseg.analysis.edges import is_cut
from orthoseg.excess_green import is_foliage
from orthoseg.measure import doubts, zones
from orthoseg.measure.maps import make_maps
from orthoseg.measure.results import Floats, Maps
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.measure.vegetation import Mask
from orthoseg.measure.weeds import Weeds, over_level, spray_zones, weed_cell_m, without_holes
from orthoseg.mosaic.reader import Mosaic
from orthoseg.notices import notify
from orthoseg.stitch.outline import to_map
from orthoseg.survey.counting import Rules

_LONGEST_SIDE_PX = 3000
_STRIP_PX = 1_000_000
_LEAF_TIPS = 0.15
"""How far a crop plant's foliage may reach beyond its outline, in typical lengths."""
_SWARD_SHARE = 0.5
"""Ground that is greener than this is under grass or a cover crop, unless the user asks."""
_UNSEEN_SHARE = 0.01


def map_weeds(
    context: Context, rules: Rules, plants: pd.DataFrame, reasons: tuple[str, ...], *, in_rows: bool
) -> Weeds | None:
    """Where `--weed-level` asks, or a planted field has other plants.

    `reasons` are those against the count.
    """
    is_asked = context.options.weed_level is not None
    is_weed, is_crop = _weeds_and_crop(plants)
    if not (is_asked or (in_rows and is_weed.any())):
        return None
    weeds = plants.loc[is_weed, ["x", "y", "area_m2"]]
    weeds.loc[_cut_crop(context, plants, is_crop, rules.imaged), "area_m2"] = 0
    if not (is_asked or weeds["area_m2"].any()):
        return None
    if context.mosaic is None:
        text = "Weeds are not mapped again without the mosaic. Earlier spray zones are unchanged."
        notify("weeds.no_mosaic", text, "warning" if is_asked else "note")
        return None
    if {doubts.CLOSED, doubts.MISSED} & set(reasons):
        if is_asked:
            notify(
                "weeds.not_mapped",
                "There is no weed map, since the crop's foliage cannot be told from the weeds'. "
                "Fly before the canopy closes, or correct the plants with orthoseg review.",
            )
        return None
    context.progress("Mapping the weeds", 0, 1)
    ground, level = context.ground, context.options.spray_level
    surveyed_m = ground.to_ground(rules.footprint)
    pixel_m = _step(context.mosaic) * context.mosaic.pixel_m
    cell_m = weed_cell_m(surveyed_m, pixel_m, context.options.cell_size_m)
    maps = make_maps(weeds, rules.footprint, ground, cell_m)

    green_m2 = np.zeros(maps.surveyed_m2.shape)
    for xy in _unoutlined(context, context.mosaic, rules.footprint, plants, is_weed, is_crop):
        green_m2 += pixel_m**2 * _per_cell(xy, maps)
    open_m2 = surveyed_m.area - plants["area_m2"][is_crop & plants["counted"]].sum()
    if not is_asked and green_m2.sum() > _SWARD_SHARE * open_m2:
        text = "The ground between the plants is green. For a weed map, give --weed-level."
        notify("weeds.sward", text, "note")
        return None
    # One tuft does not make a sliver at the field's edge the weediest cell.
    green_percent = 100 * green_m2 / np.maximum(maps.surveyed_m2, cell_m**2 / 4)
    maps = replace(maps, cover_percent=np.minimum(maps.cover_percent + green_percent, 100))

    imaged_m = ground.to_ground(rules.imaged)
    boundary_m = None if rules.boundary is None else ground.to_ground(rules.boundary)
    weedy = _cells_as_polygons(over_level(maps, green_percent, level), maps.transform)
    zones_m = spray_zones(ground.to_ground(weedy), imaged_m, boundary_m)
    treat_m2 = min(float(shapely.area(zones_m).sum()), surveyed_m.area)
    return Weeds(
        maps=maps,
        level=level,
        zones=_zone_table(context, zones_m, weeds),
        plants=len(weeds),
        density_per_m2=len(weeds) / surveyed_m.area,
        cover_percent=100 * float(weeds["area_m2"].sum() + green_m2.sum()) / surveyed_m.area,
        unoutlined_percent=100 * float(green_m2.sum()) / surveyed_m.area,
        treat_m2=treat_m2,
        saved_percent=100 * (1 - treat_m2 / surveyed_m.area),
        unseen_m2=_unseen_m2(boundary_m or without_holes(imaged_m, math.inf), surveyed_m),
    )


def _weeds_and_crop(plants: pd.DataFrame) -> tuple[Mask, Mask]:
    """Detections that are too small or too unsure are neither: their pixels decide."""
    why = plants["excluded_by"]
    named = [name for name in plants["class"].unique() if "weed" in name.casefold()]
    is_weed = why.isin([OTHER_PLANT, "rows"])
    if 0 < len(named) < plants["class"].nunique():
        # The model's own word for a weed holds, whichever class is counted.
        is_weed |= plants["class"].isin(named) & (why.isna() | (why == "class"))
    else:
        is_weed |= why == "class"
    is_weed &= ~(plants["added"] & (plants["on"] >= 0))
    is_crop = ~is_weed & (why.isna() | why.isin(["class", "boundary", "off the mosaic"]))
    return is_weed.to_numpy(), is_crop.to_numpy()


def _cut_crop(
    context: Context, plants: pd.DataFrame, is_crop: Mask, imaged: shapely.Geometry
) -> pd.Index:
    """Other plants that may be crop plants cut by the mosaic's edge. They add no cover."""
    is_small = plants["area_m2"] <= plants["area_m2"][is_crop].max()
    others = plants[(plants["excluded_by"] == OTHER_PLANT) & is_small]
    return others.index[is_cut(context, others, imaged)]


def _step(mosaic: Mosaic) -> int:
    """Every so many pixels are read. Averaging them would blend small weeds into the soil."""
    if overview := mosaic.source.overview:  # A run has them already, and the report needs them.
        return overview.step
    return int(2 ** max(0, math.ceil(math.log2(max(mosaic.source.shape) / _LONGEST_SIDE_PX))))


def _unoutlined(
    context: Context,
    mosaic: Mosaic,
    footprint: shapely.Geometry,
    plants: pd.DataFrame,
    is_weed: Mask,
    is_crop: Mask,
) -> Iterator[Floats]:
    """The (N, 2) positions of the foliage pixels that belong to no plant, a strip at a time."""
    source, step = mosaic.source, _step(mosaic)
    read = partial(source.overview.read, source.read) if source.overview else source.read
    transform = mosaic.transform @ Affine.scale(step)
    bounds = np.reshape(to_map(footprint, ~transform).bounds, (2, 2))
    (left, top), (right, bottom) = np.floor(bounds[0]).astype(int), np.ceil(bounds[1]).astype(int)
    transform, shape = transform @ Affine.translation(left, top), (bottom - top, right - left)
    is_open = features.geometry_mask([footprint], shape, transform, invert=True)
    is_open &= ~_plant_pixels(context, plants, is_weed, is_crop, transform, shape, step)
    rows = max(1, _STRIP_PX // shape[1])
    for start in range(0, shape[0], rows):
        strip = is_open[start : start + rows]
        rgb, valid = read(top + start, left, *strip.shape, step)
        row, col = np.nonzero(is_foliage(rgb) & valid & strip)
        yield np.column_stack(transform @ (col + 0.5, start + row + 0.5))


def _plant_pixels(
    context: Context,
    plants: pd.DataFrame,
    is_weed: Mask,
    is_crop: Mask,
    transform: Affine,
    shape: tuple[int, int],
    step: int,
) -> Mask:
    """The weeds' outlines, and the crop with a margin. A clicked plant is of the typical size."""
    crop, weeds = np.zeros((2, *shape), np.uint8)
    before = 0
    for chunk in context.survey.chunks():
        outlines = to_map(chunk.geometry.to_numpy(), ~transform)
        for picture, chosen in ((crop, is_crop), (weeds, is_weed)):
            _fill(picture, outlines[chosen[before : before + len(chunk)]])
        before += len(chunk)
    length_m = np.nan_to_num(plants["length_m"][is_crop].median())
    length_px = length_m / (step * context.survey.pixel_m)
    clicked = plants.loc[is_crop & plants["added"], ["x", "y"]].to_numpy()
    _fill(crop, shapely.buffer(to_map(shapely.points(clicked), ~transform), length_px / 2))
    away_px = cv2.distanceTransform(1 - crop, cv2.DIST_L2, 3)
    return np.asarray((away_px <= _LEAF_TIPS * length_px) | (weeds > 0))


def _fill(picture: NDArray[np.uint8], shapes: zones.Shapes) -> None:
    """With OpenCV, since rasterio takes ten times as long over a million outlines."""
    rings = shapely.get_exterior_ring(shapely.get_parts(shapes))
    corners = np.floor(shapely.get_coordinates(rings)).clip(-(2**20), 2**20).astype(np.int32)
    for ring in np.split(corners, shapely.get_num_coordinates(rings).cumsum()):
        if len(ring):
            cv2.fillPoly(picture, [ring], [1])


def _per_cell(xy: Floats, maps: Maps) -> NDArray[np.intp]:
    shape = maps.surveyed_m2.shape
    col, row = (np.floor(at).astype(int) for at in ~maps.transform @ xy.T)
    cells = np.ravel_multi_index((row, col), shape, mode="clip")
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)


def _cells_as_polygons(cells: Mask, transform: Affine) -> zones.Shapes:
    traced = features.shapes(cells.astype(np.uint8), cells, transform=transform)
    return np.array([shapely.geometry.shape(polygon) for polygon, _ in traced], object)


def _zone_table(context: Context, zones_m: zones.Shapes, weeds: pd.DataFrame) -> GeoDataFrame:
    shapes = context.ground.from_ground(zones_m)
    inside, _ = zones.members(shapes, weeds[["x", "y"]].to_numpy())
    columns = {
        "zone_id": np.arange(1, len(shapes) + 1),
        "area_m2": shapely.area(zones_m).round(2),
        "plants": np.bincount(inside, minlength=len(shapes)),
        "rate": np.full(len(shapes), 100.0),
    }
    return GeoDataFrame(columns, geometry=shapes, crs=context.survey.crs)


def _unseen_m2(field_m: shapely.Geometry, surveyed_m: shapely.Geometry) -> float:
    unseen_m2 = max(float(field_m.area - surveyed_m.area), 0.0)
    if unseen_m2 > _UNSEEN_SHARE * field_m.area:
        notify(
            "weeds.unseen",
            f"{unseen_m2:,.0f} m² of the field were not imaged, and are in no spray zone. Look "
            "at that ground yourself.",
        )
    return unseen_m2
