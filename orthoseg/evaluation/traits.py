"""The sizes of labels, measured as a survey measures its plants."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from orthoseg.datasets.records import Label
from orthoseg.evaluation.matching import mask_of
from orthoseg.ground import GroundFrame
from orthoseg.measure.sizes import measure_outlines
from orthoseg.mosaic.tiles import Box
from orthoseg.stitch.outline import outline
from orthoseg.stitch.sighting import Patch

_FLAT = 'LOCAL_CS["pixels",UNIT["metre",1]]'


def outlines_of(labels: Sequence[Label]) -> Any:
    """A polygon in pixels for each label's mask."""
    patches = []
    for label in labels:
        mask = mask_of(label).copy()
        box = Box(label.row, label.col, label.row + mask.shape[0], label.col + mask.shape[1])
        patches.append([Patch(mask, box)])
    return outline(patches)


def sizes_px(labels: Sequence[Label]) -> pd.DataFrame:
    """`area`, `length` and `width` of outlines."""
    sizes = measure_outlines(outlines_of(labels), GroundFrame(_FLAT, 0, 0))
    return sizes[["area_m2", "length_m", "width_m"]].set_axis(["area", "length", "width"], axis=1)
