"""Read the labels on a mosaic, and settle on which ground they are complete."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from rasterio.features import shapes as regions

from orthoseg.datasets.appearance import find_lookalikes
from orthoseg.errors import OrthosegError
from orthoseg.evaluation.scene import spacing_of
from orthoseg.inputs.photo_folder import is_photos
from orthoseg.labels.labelled_area import Extent, area_around
from orthoseg.labels.layers import mosaic_of, read_area, read_label_layer
from orthoseg.labels.mosaic_labels import MosaicLabels, only_polygons
from orthoseg.labels.point_size import size_from_picture
from orthoseg.labels.windows import Cutter, cut_windows, footprints
from orthoseg.mosaic.reader import Mosaic
from orthoseg.notices import notify
from orthoseg.options.labels import LabelledAreaOptions
from orthoseg.text import some

_DEFAULTS = LabelledAreaOptions()
_SCAN_SIZE_PX = 12
_DRAW = "give the ground on which every plant is labelled as --labelled-area (polygons, or all)"
_NOTES = {
    "whole": "The labels of {name} cover the mosaic, so all of it was taken as labelled. "
    f"If any plants are not labelled, {_DRAW}.",
    "patches": "The ground between and just around the labels of {name} was taken as labelled "
    f"({{area}}). To train on more background, {_DRAW}.",
    "margins": "The labels of {name} are few, far apart or among unlabelled plants, so only a "
    "margin round each was taken as labelled ({area}), which says little of false detections. "
    f"For a better model, {_DRAW}.",
}


def read_mosaic_labels(
    mosaic: str | Path,
    labels: str | Path,
    options: LabelledAreaOptions = _DEFAULTS,
    *,
    everywhere: bool = False,
) -> MosaicLabels:
    """`labels` is a vector layer or a survey.

    The labelled ground is `labelled_area`, or else the file's checked areas, or else the ground
    around the labels. With `everywhere`, that last choice is the whole mosaic. A `labelled_area`
    of "all" is the whole mosaic in any case.
    """
    if Path(mosaic).is_dir() and is_photos(Path(mosaic)):
        raise OrthosegError(
            f"{labels} is a map layer, so it needs a mosaic, not the folder {mosaic}."
        )
    reference = mosaic_of(mosaic, labels).overridden(options.bands, options.crs)
    labelled_area = options.labelled_area
    with reference.open() as opened:
        marked = read_label_layer(labels, opened, options.class_column)
        area = marked.area
        if labelled_area == "all":
            area, everywhere = None, True
        elif labelled_area is not None:
            area = read_area(labelled_area, opened)
        if area is None and marked.is_survey and not everywhere:
            raise OrthosegError(
                f"{labels} has no checked areas. In QGIS, correct the plants of a few patches, "
                "draw round those in the checked_areas layer, and save."
            )
        if area is None and marked.plants.empty and not everywhere:
            raise OrthosegError(f"{marked.name} holds no labels. Save the layer's edits in QGIS.")
        ground = MosaicLabels(
            mosaic=reference,
            plants=_on_the_mosaic(marked.name, marked.plants, opened),
            area=opened.extent if area is None else only_polygons(area.intersection(opened.extent)),
            classes=(),
            size_m=None,
            spacing_m=None,
            pixel_m=opened.pixel_m,
            frame=opened.ground,
            is_drawn=area is not None,
        )
        if ground.area.is_empty:
            raise OrthosegError(
                f"No labelled area of {labelled_area or marked.name} lies on {opened.path.name}. "
                "Save the layer's edits, and check its CRS."
            )
        ground = _measured(ground, opened)
        if area is not None:
            return replace(ground, note=_drawn_note(ground, marked.name, labelled_area))
        if everywhere:
            return replace(ground, note=f"All of {opened.path.name} was taken as labelled.")
        return _around_the_labels(ground, marked.name, opened)


def _on_the_mosaic(name: str, plants: GeoDataFrame, mosaic: Mosaic) -> GeoDataFrame:
    """Labels that reach past the mosaic's edge are cut at it."""
    shapes = plants.geometry.to_numpy().copy()
    over = ~shapely.covers(mosaic.extent, shapes)
    cut = shapely.intersection(shapes[over], mosaic.extent)
    shapes[over] = [only_polygons(shape) for shape in cut]
    off = shapely.is_empty(shapes)
    if len(off) and off.all():
        raise OrthosegError(
            f"No label of {name} lies on {mosaic.path.name}. Check that the two belong together, "
            "and the layer's CRS."
        )
    if off.any():
        notify("labels.off", f"Left out {some(plants.index[off])} of {name}: not on the mosaic.")
    return plants.set_geometry(shapes, crs=plants.crs)[~off]


def _measured(ground: MosaicLabels, mosaic: Mosaic) -> MosaicLabels:
    used = ground.used
    shapes = ground.frame.to_ground(used.geometry.to_numpy())
    spacing_m = spacing_of(shapely.get_coordinates(shapely.centroid(shapes)))
    size_m = None
    if (drawn := shapely.area(shapes) > 0).any():
        size_m = float(np.median(np.sqrt(shapely.area(shapely.oriented_envelope(shapes[drawn])))))
    elif len(used):
        size_m = size_from_picture(used, spacing_m or 32 * mosaic.pixel_m, mosaic)
    classes = tuple(sorted(set(used["class"])))
    return replace(ground, classes=classes, size_m=size_m, spacing_m=spacing_m)


def _around_the_labels(ground: MosaicLabels, name: str, mosaic: Mosaic) -> MosaicLabels:
    frame, size_m = ground.frame, ground.size_m or 0.0
    view = mosaic.view(max(mosaic.pixel_m, size_m / _SCAN_SIZE_PX))
    size_px = size_m / view.resolution_m

    def lookalikes_in(area_m: shapely.Geometry) -> NDArray[np.float64]:
        area = shapely.make_valid(frame.from_ground(area_m))
        images = cut_windows(Cutter(view, ground.plants, area, ground.classes, size_px), 512)
        spots = find_lookalikes(images, size_px) if images else []
        found = [np.c_[im.transform @ tuple(xy.T)] for im, xy in zip(images, spots, strict=True)]
        return frame.points_to_ground(np.concatenate([np.zeros((0, 2)), *found]))

    shapes = frame.to_ground(ground.plants.geometry.to_numpy())
    plants = footprints(shapes, ground.plants["kind"], size_m)
    imaged = _imaged_m(mosaic, plants)

    def taken(area_m: shapely.Geometry, extent: Extent) -> MosaicLabels:
        found = replace(ground, only_margins=extent == "margins")
        if extent != "whole":
            area = shapely.make_valid(frame.from_ground(area_m)).intersection(mosaic.extent)
            found = replace(found, area=only_polygons(area))
        return replace(found, note=_NOTES[extent].format(name=name, area=_square_metres(found)))

    cautious = taken(*area_around(plants, size_m, imaged, lookalikes_in))
    if cautious.area is ground.area:
        return cautious
    wider = taken(*area_around(plants, size_m, imaged, lambda _: np.zeros((0, 2))))
    return replace(cautious, wider=wider) if cautious.area.area < wider.area.area / 2 else cautious


def _imaged_m(mosaic: Mosaic, plants_m: Any) -> shapely.Geometry:
    """The ground that the mosaic shows. Its rectangle serves where the labels are a small part."""
    extent = mosaic.ground.to_ground(mosaic.extent)
    if shapely.convex_hull(shapely.geometrycollections(plants_m)).area < 0.2 * extent.area:
        return extent
    picture = mosaic.picture(max_size_px=256)
    found = regions(picture.valid.view(np.uint8), picture.valid, transform=picture.transform)
    valid = shapely.union_all([shapely.geometry.shape(region) for region, _ in found])
    return extent if valid.is_empty else mosaic.ground.to_ground(valid)


def _drawn_note(ground: MosaicLabels, name: str, labelled_area: str | Path | None) -> str:
    source = f"checked areas of {name}" if labelled_area is None else Path(labelled_area).name
    unused = len(ground.plants) - len(ground.used)
    return (
        f"The ground inside the {'polygons of ' * (labelled_area is not None)}{source} was taken "
        f"as labelled ({_square_metres(ground)}, {len(ground.used):,} plants)."
        + (f" The {unused:,} plants outside it are not used." if unused else "")
    )


def _square_metres(ground: MosaicLabels) -> str:
    return f"{ground.area_m2:,.{int(ground.area_m2 < 100)}f} m2"
