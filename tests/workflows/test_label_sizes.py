import numpy as np
import pytest

from orthoseg.datasets.records import Label
from orthoseg.evaluation.agreement import agreement
from orthoseg.evaluation.scene import Scene
from orthoseg.workflows.labels.label_sizes import matched_sizes


def test_matched_plants_are_measured_as_a_tape_would():
    true = Label.from_mask(np.ones((30, 40), bool))
    found = [
        Label.from_mask(np.ones((30, 44), bool)),
        Label.from_mask(np.ones((5, 5), bool), 90, 90),
    ]
    sizes = matched_sizes([Scene("a", "a", [true], found, found, resolution_m=0.01)])
    assert np.ravel(sizes["area_m2"]) == pytest.approx([0.132, 0.12])
    assert (sizes["length_m"][1], sizes["width_m"][1]) == pytest.approx((0.5, 0.48))
    boxed = matched_sizes([Scene("a", "a", [Label((0, 0, 25, 36))], found, found)])
    assert boxed["box_width_px"][1] == pytest.approx(30)


def test_a_constant_bias_lowers_r2():
    fit = agreement([2, 3, 4], [1, 2, 3])
    assert (fit.mae, fit.rmse, fit.bias, fit.r2) == pytest.approx((1, 1, 1, -0.5))
    assert agreement([2], [1]).r2 is None
