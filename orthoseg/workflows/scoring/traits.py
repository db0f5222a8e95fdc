"""LeafInst's Table 8: the traits of matched predictions beside those of their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from orthoseg.datasets.records import Label
from orthoseg.evaluation.scene import Scene, all_outlined
from orthoseg.measure.results import Floats
from orthoseg.measure.traits import colour_traits, in_pixels, pixel_frame, trait_table
from orthoseg.workflows.labels.label_sizes import matched_sizes, outlines_of
from orthoseg.workflows.scoring.references import Reference


def matched_traits(
    scenes: Sequence[Scene], references: Sequence[Reference]
) -> dict[str, tuple[Floats, Floats]]:
    """Predicted and true values, by trait and unit. Boxes have a width only."""
    sizes = matched_sizes(scenes)
    in_metres = all(scene.resolution_m for scene in scenes)
    pairs = []
    for scene, reference in zip(scenes, references, strict=True):
        found = [scene.pairs.found[row] for row in scene.matching.predicted]
        true = [scene.plants[col] for col in scene.matching.true]
        if not all_outlined(found, true):
            return sizes
        if found:
            pixel = scene.resolution_m if in_metres and scene.resolution_m else 1.0
            both = _traits([*found, *true], reference, pixel)
            pairs.append((both[: len(found)], both[len(found) :]))
    if not pairs:
        return sizes
    predicted, labelled = (pd.concat(side) for side in zip(*pairs, strict=True))
    traits = {}
    for name in predicted:
        values = np.array([predicted[name], labelled[name]])
        if (known := np.isfinite(values).all(axis=0)).any():
            traits[name if in_metres else in_pixels(name)] = values[0, known], values[1, known]
    return sizes | traits


def _traits(labels: Sequence[Label], reference: Reference, pixel: float) -> pd.DataFrame:
    def read(row: int, col: int, height: int, width: int) -> tuple[Any, Any]:
        rgb = reference.picture((col, row, col + width, row + height))
        valid = np.full((height, width), rgb is not None)
        return np.zeros((height, width, 3), np.uint8) if rgb is None else rgb, valid

    outlines = outlines_of(labels)
    return trait_table(outlines, pixel_frame(pixel), pixel, colour_traits(outlines, read))
