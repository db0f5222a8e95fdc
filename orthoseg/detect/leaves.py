"""ReLeaf's second stage: a patch around each plant, and in it the leaves that are the plant's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from orthoseg.cores import map_small_ahead
from orthoseg.detect.search import Search, detect_in_photo
from orthoseg.detect.worker import fill_gaps, model_threads
from orthoseg.measure.foliage import LEAST_PLANT_PX, hosts_of
from orthoseg.measure.sizes import measure_outlines
from orthoseg.measure.traits import Read, pixel_frame
from orthoseg.measure.zones import Shapes
from orthoseg.mosaic.photo import Photo
from orthoseg.mosaic.tiles import Box
from orthoseg.options.detection import DetectionOptions
from orthoseg.segment.model import Model
from orthoseg.segment.protocol import Instance
from orthoseg.stitch.instances import trim
from orthoseg.stitch.outline import outlines_of

MARGIN = 0.15
"""Around a plant, as a share of its width: enough to show whose a leaf at its edge is."""
_LEAVES_ACROSS = 3.5
"""The width of a rosette, in typical leaves."""
# A plant this many times wider than suits the model may be a tree, with leaves of any size.
_LARGE = 4
_SAME_LEAF_IOU = 0.5


class _Patch(NamedTuple):
    """The pixels around one plant."""

    plant: int
    width_px: int
    box: Box
    rgb: NDArray[np.uint8]
    valid: NDArray[np.bool_]


def with_enough_pixels(plants: Shapes) -> NDArray[np.bool_]:
    """Which outlines, in (col, row), are worth searching for leaves."""
    lengths = measure_outlines(plants, pixel_frame())["length_m"].to_numpy()
    return np.asarray(lengths >= LEAST_PLANT_PX * (1 - 1e-6))


def leaves_of(
    plants: Shapes, chosen: Iterable[int], read: Read, model: Model, pixel_m: float | None
) -> list[Instance]:
    """The leaves of the `chosen` among `plants`, which must include their neighbours.

    Outlines and leaves are placed in the pixels that `read` reads.
    """
    tree = shapely.STRtree(plants)

    def own_leaves(patch: _Patch) -> list[Instance]:
        top, left, bottom, right = patch.box
        fill_gaps(model, patch.rgb, patch.valid)
        seen = detect_in_photo(_search(Photo(patch.rgb, pixel_m), patch.width_px, model))
        found = [
            replace(leaf, row=leaf.row + top, col=leaf.col + left)
            for leaf in trim(seen, patch.valid, len(model.classes))
        ]
        near = np.sort(tree.query(shapely.box(left, top, right, bottom)))
        hosts = np.append(near, -1)[hosts_of(outlines_of(found), plants[near])]
        return [leaf for leaf, host in zip(found, hosts, strict=True) if host == patch.plant]

    patches = _patches(plants, chosen, read)
    return list(chain(*map_small_ahead(own_leaves, patches, _fits_a_tile, model_threads(model))))


def _fits_a_tile(patch: _Patch) -> bool:
    return max(patch.box.shape) <= DetectionOptions().tile_size


def _patches(plants: Shapes, chosen: Iterable[int], read: Read) -> Iterator[_Patch]:
    for index in chosen:
        left, top, right, bottom = np.rint(plants[index].bounds).astype(int).tolist()
        width_px = max(right - left, bottom - top)
        box = Box(top, left, bottom, right).grown(round(MARGIN * width_px))
        rgb, valid = read(box.top, box.left, *box.shape)
        if valid.any():
            yield _Patch(index, width_px, box, rgb, valid)


def _search(patch: Photo, width_px: int, model: Model) -> Search:
    """Scaled to the plant, unless the model was taught at a scale or the plant's says nothing."""
    scale, options = width_px / (_LEAVES_ACROSS * model.plant_size_px), DetectionOptions()
    is_taught = model.resolution_m and patch.pixel_m
    if is_taught or model.is_plug_in or (scale > _LARGE and model.any_resolution):
        return Search.plan(patch, model, options)
    return Search(patch.scaled(scale), model, options)


def are_new(leaves: Shapes, earlier: Sequence[shapely.Geometry] = ()) -> NDArray[np.bool_]:
    """Which leaves are not a second detection of one before them.

    Two patches may each see a leaf between their plants a little more on their own side.
    """
    every = np.array([*earlier, *leaves], object)
    later, other = shapely.STRtree(every).query(leaves)
    before = other < later + len(earlier)
    later, other = later[before], other[before]
    shared = shapely.area(shapely.intersection(leaves[later], every[other]))
    either = shapely.area(leaves[later]) + shapely.area(every[other]) - shared
    return ~np.isin(np.arange(len(leaves)), later[shared > _SAME_LEAF_IOU * either])
