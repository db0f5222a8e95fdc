import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from orthoseg.datasets.augment import random_crop
from orthoseg.datasets.crops import paint
from orthoseg.datasets.crowding import crowded
from orthoseg.datasets.generated.field import generate_field
from orthoseg.datasets.records import Label, LabelledImage


@given(st.integers(0, 10**6))
def test_generated_plants_lie_in_the_image_and_share_no_pixel(seed):
    field = generate_field(np.random.default_rng(seed), 96)
    covered = np.zeros((96, 96), bool)
    for label in field.labels:
        paint(covered, label)
    assert covered.sum() == sum(label.mask.sum() for label in field.labels)
    assert field.complete[covered].all()
    again = generate_field(np.random.default_rng(seed), 96)
    assert np.array_equal(field.pixels(), again.pixels())


@given(st.integers(0, 10**6), st.floats(0.5, 2), st.booleans())
def test_a_label_stays_on_its_plant_in_a_crop(seed, scale, outlined):
    pixels = np.full((300, 400, 3), 60, np.uint8)
    pixels[130:160, 190:240, 0] = 250
    label = Label((190, 130, 240, 160), mask=np.ones((30, 50), bool) if outlined else None)
    image = LabelledImage("image", 400, 300, pixels, (label,))
    crop = random_crop(np.random.default_rng(seed), image, 128, scale, label)
    red = crop.pixels()[..., 0].astype(int) - crop.pixels()[..., 1] > 95
    [moved] = crop.labels
    np.testing.assert_allclose(moved.box, Label.from_mask(red).box, atol=1.5)


@given(st.integers(0, 10**6))
def test_unlabelled_ground_stays_unknown_in_a_crop(seed):
    pixels, complete = np.zeros((200, 200, 3), np.uint8), np.ones((200, 200), bool)
    pixels[:, 100:, 1], complete[:, 100:] = 255, False
    image = LabelledImage("image", 200, 200, pixels, complete=complete)
    crop = random_crop(np.random.default_rng(seed), image, 128, 1.0)
    assert not crop.complete[(crop.pixels() == (0, 255, 0)).all(2)].any()
    assert crop.complete.any()


def test_crowding_adds_labelled_neighbours_and_leaves_unknown_ground_alone():
    pixels, complete = np.zeros((128, 128, 3), np.uint8), np.ones((128, 128), bool)
    pixels[50:70, 50:70], complete[:, 72:] = 200, False
    plant = Label((50, 50, 70, 70), 1, np.ones((20, 20), bool))
    image = LabelledImage("image", 128, 128, pixels, (plant,), complete=complete)
    dense = crowded(np.random.default_rng(0), image, 4)
    covered = np.zeros((128, 128), bool)
    for label in dense.labels:
        paint(covered, label)
    assert 1 < len(dense.labels) <= 5 and {label.label for label in dense.labels} == {1}
    assert covered.sum() == sum(label.mask.sum() for label in dense.labels)
    assert ((dense.pixels()[..., 0] > 90) != covered).mean() < 0.005
    assert not covered[~complete].any()
