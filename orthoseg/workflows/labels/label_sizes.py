"""The sizes of labels, measured as a survey measures its plants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from orthoseg.datasets.records import Label
from orthoseg.evaluation.overlaps import mask_of
from orthoseg.evaluation.scene import Scene, all_outlined
from orthoseg.measure.sizes import measure_outlines
from orthoseg.measure.traits import pixel_frame
from orthoseg.mosaic.tiles import Box
from orthoseg.stitch.outline import outline
from orthoseg.stitch.sighting import Patch


def outlines_of(labels: Sequence[Label]) -> Any:
    """A polygon in pixels for each label's mask."""
    patches = []
    for label in labels:
        mask = mask_of(label).copy()
        box = Box(label.row, label.col, label.row + mask.shape[0], label.col + mask.shape[1])
        patches.append([Patch(mask, box)])
    return outline(patches)


def matched_sizes(
    scenes: Sequence[Scene],
) -> dict[str, tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """The predicted and the true sizes of the matched plants, by trait and unit."""
    in_metres = all(scene.resolution_m for scene in scenes)
    pairs = [
        (scene.pairs.found[row], scene.plants[col], scene.resolution_m if in_metres else 1.0)
        for scene in scenes
        for row, col in zip(scene.matching.predicted, scene.matching.true, strict=True)
        if not (scene.pairs.found[row].is_point or scene.plants[col].is_point)
    ]
    if not pairs:
        return {}
    found, true, sizes = zip(*pairs, strict=True)
    scale, unit = np.array(sizes, float), "m" if in_metres else "px"
    if not all_outlined(found, true):
        widths = [scale * [one.size_px for one in side] for side in (found, true)]
        return {f"box_width_{unit}": (widths[0], widths[1])}
    tables = _sizes_px(found), _sizes_px(true)
    names = {
        "area": (f"area_{unit}2", 2),
        "length": (f"length_{unit}", 1),
        "width": (f"width_{unit}", 1),
    }
    return {
        name: (
            tables[0][column].to_numpy() * scale**power,
            tables[1][column].to_numpy() * scale**power,
        )
        for column, (name, power) in names.items()
    }


def _sizes_px(labels: Sequence[Label]) -> pd.DataFrame:
    """`area`, `length` and `width` of outlines."""
    sizes = measure_outlines(outlines_of(labels), pixel_frame())
    return sizes[["area_m2", "length_m", "width_m"]].set_axis(["area", "length", "width"], axis=1)
