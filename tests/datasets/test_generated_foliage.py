import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orthoseg.datasets.crops import paint
from orthoseg.datasets.generated.foliage import generate_foliage
from orthoseg.datasets.generated.leaves import drawn_leaf, random_form, whole_leaves
from orthoseg.datasets.generated.materials import Materials
from orthoseg.datasets.records import Label, LabelledImage


def plant_with_one_leaf(angle_deg):
    """An ellipse that points away from the middle, with a red tip."""
    mask, pixels = np.zeros((160, 160), np.uint8), np.full((160, 160, 3), 90, np.uint8)
    heading = np.array([np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))])
    cv2.ellipse(mask, (80 + 40 * heading).astype(int), (30, 14), angle_deg, 0, 360, 1, -1)
    cv2.circle(pixels, (80 + 60 * heading).astype(int), 8, (250, 90, 90), -1)
    return LabelledImage("plant", 160, 160, pixels, (Label.from_mask(mask > 0),))


@given(st.integers(0, 10**6), st.booleans())
def test_generated_leaves_lie_in_the_image_and_share_no_pixel(seed, with_real):
    plants = [plant_with_one_leaf(30)]
    materials = Materials([whole_leaves(plants)], (), plants) if with_real else None
    scene = generate_foliage(np.random.default_rng(seed), 96, materials)
    covered = np.zeros((96, 96), bool)
    for label in scene.labels:
        paint(covered, label)
    assert covered.sum() == sum(label.mask.sum() for label in scene.labels)
    again = generate_foliage(np.random.default_rng(seed), 96, materials)
    assert np.array_equal(scene.pixels(), again.pixels())


@given(st.integers(0, 10**6), st.sampled_from([0, 0.4]))
def test_a_drawn_leaf_has_the_length_asked_for_and_fits_its_frame(seed, stalk):
    rng = np.random.default_rng(seed)
    solid = drawn_leaf(rng, random_form(rng), 100, stalk).opacity > 0.45
    assert solid.any(axis=0).sum() == pytest.approx(100, abs=4)
    assert not solid[[0, -1]].any()


@pytest.mark.parametrize("angle_deg", [0, 70, 200])
def test_a_real_leaf_is_turned_to_point_right(angle_deg):
    [leaf] = whole_leaves([plant_with_one_leaf(angle_deg)])
    assert leaf.opacity.shape == pytest.approx((29, 61), abs=4)
    assert np.nonzero(leaf.rgb[..., 0] > 200)[1].mean() == pytest.approx(51, abs=4)
