"""A survey's weeds: the other plants, and the foliage that is in no plant's outline."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from rasterio import features

from orthoseg.analysis.context import Context
from orthoseg.analysis.edges import is_cut
from orthoseg.analysis.unoutlined import sample_step, unoutlined_m2
from orthoseg.measure import doubts, zones
from orthoseg.measure.maps import make_maps
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.measure.vegetation import Mask
from orthoseg.measure.weeds import Weeds, over_level, spray_zones, weed_cell_m, without_holes
from orthoseg.notices import notify
from orthoseg.survey.counting import Rules

_WEEDY_SHARE = 0.05
"""Of the crop's number. Fewer other plants are no reason for a map that nobody asked for."""
_SWARD_SHARE = 1 / 3
"""Ground that is greener than this is under grass or a cover crop, unless the user asks."""
_UNSEEN_SHARE = 0.01


def map_weeds(
    context: Context, rules: Rules, plants: pd.DataFrame, reasons: tuple[str, ...], *, in_rows: bool
) -> Weeds | None:
    """Where `--weed-level` asks, or a planted field has many other plants.

    `reasons` are those against the count.
    """
    is_asked = context.options.weed_level is not None
    is_weed, is_crop = _weeds_and_crop(plants, other_classes=is_asked)
    if not (is_asked or (in_rows and is_weed.sum() > _WEEDY_SHARE * is_crop.sum())):
        return None
    plants = plants.assign(is_weed=is_weed, is_crop=is_crop)
    if context.mosaic is None:
        if is_asked or context.survey.has("spray_zones"):
            text = "Weeds are not mapped without the mosaic. Any earlier spray zones are unchanged."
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
    pixel_m = sample_step(context.mosaic) * context.mosaic.pixel_m
    cell_m = weed_cell_m(surveyed_m, pixel_m, context.options.cell_size_m)
    weeds = plants.loc[is_weed, ["x", "y", "area_m2"]]
    weeds.loc[_cut_crop(context, plants, rules.imaged), "area_m2"] = 0
    maps = make_maps(weeds, rules.footprint, ground, cell_m)

    green_m2 = unoutlined_m2(context, context.mosaic, rules.footprint, plants, maps)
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


def _weeds_and_crop(plants: pd.DataFrame, *, other_classes: bool) -> tuple[Mask, Mask]:
    """Detections that are too small or too unsure are neither: their pixels decide.

    With `other_classes`, all that `--class` leaves out are weeds, unless it counts the weeds.
    """
    why, classes = plants["excluded_by"], plants["class"].unique()
    named = [name for name in classes if "weed" in name.casefold() and len(classes) > 1]
    is_named = plants["class"].isin(named)
    is_weed = why.isin([OTHER_PLANT, "rows"]) | (is_named & (why.isna() | (why == "class")))
    if other_classes and not (is_named & why.isna()).any():
        is_weed |= why == "class"
    is_weed &= plants["on"] < 0  # A click on an outline is no further plant.
    is_crop = ~is_weed & (why.isna() | why.isin(["class", "boundary", "off the mosaic"]))
    return is_weed.to_numpy(), is_crop.to_numpy()


def _cut_crop(context: Context, plants: pd.DataFrame, imaged: shapely.Geometry) -> pd.Index:
    """Other plants that may be crop plants cut by the mosaic's edge. They add no cover."""
    is_small = plants["area_m2"] <= plants["area_m2"][plants["is_crop"]].max()
    others = plants[(plants["excluded_by"] == OTHER_PLANT) & is_small]
    return others.index[is_cut(context, others, imaged)]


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
