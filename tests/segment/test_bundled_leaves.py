import cv2
import numpy as np
import pandas as pd
import pytest

import orthoseg
from orthoseg.datasets.generated.canvas import Canvas, Sun
from orthoseg.datasets.generated.leaves import LeafForm, drawn_leaf
from orthoseg.segment.folder import find_folder

OVATE = LeafForm(0.33, 0.5, 0.6, 0.7, 1, 0, 5, 0.3, 0, 0.1, 0)


def test_the_leaf_model_is_small():
    assert sum(file.stat().st_size for file in find_folder("leaves").iterdir()) < 15e6


@pytest.mark.parametrize("length_px", [30, 90, 400])
def test_the_leaves_of_a_rosette_are_measured_at_any_size(tmp_path, length_px):
    rng, side = np.random.default_rng(0), 3 * length_px
    canvas = Canvas(np.full((side, side, 3), (130, 100, 80), np.float32), Sun())
    for angle in np.arange(6) * np.pi / 3 + 0.2:
        x, y = side / 2 + 0.55 * length_px * np.array([np.cos(angle), np.sin(angle)])
        leaf = drawn_leaf(rng, OVATE, length_px, 0.1)
        canvas.paste(leaf, x, y, 1, -np.degrees(angle), np.ones(3, np.float32))
    rosette = canvas.result()
    cv2.imwrite(tmp_path / "rosette.png", rosette.pixels()[..., ::-1])
    orthoseg.run(tmp_path / "rosette.png", tmp_path / "out", model="leaves")
    areas = sorted(pd.read_csv(tmp_path / "out" / "leaves.csv")["area_px2"])
    true = sorted(label.mask.sum() for label in rosette.labels)
    assert areas == pytest.approx(true, rel=0.12, abs=2 * length_px)  # or a pixel all round
