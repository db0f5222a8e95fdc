import numpy as np

from orthoseg.networks.leafinst import outputs
from orthoseg.segment.leafinst import detections
from orthoseg.segment.masks import SoftMask, separate


def disc(col, score):
    y, x = np.mgrid[-10:11, -10:11]
    return SoftMask((10 - np.hypot(x, y)).astype(np.float32), 0, col, score, 0)


def test_touching_plants_share_no_pixel_and_part_midway():
    left, right = separate([disc(0, 0.9), disc(15, 0.5)], 21, 40)
    assert left.col + left.mask.shape[1] == right.col == 18


def test_a_second_look_at_a_plant_is_dropped():
    [kept] = separate([disc(0, 0.9), disc(3, 0.5)], 21, 40)
    assert (kept.score, kept.mask.sum()) == (0.9, (disc(0, 0).logits > 0).sum())


def test_a_plant_torn_between_two_classes_is_found_once():
    level = np.full((176, 2, 2), -20, np.float32)
    level[outputs.BOX], level[outputs.CENTERNESS] = 0, 20
    level[outputs.CLASSES, 1, 0] = (-0.5, -0.4)  # 38% and 40%
    found = detections([level], [8], 0.6)
    assert found.labels.tolist() == [1]
    assert found.boxes.tolist() == [[4 - 16, 12 - 16, 4 + 16, 12 + 16]]
