import numpy as np
import pytest

from orthoseg.datasets.classes import class_counts, join, pool_rare, sampling_weights
from orthoseg.datasets.crops import STRATEGIES, apply_strategy
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.datasets.shapes import StatedLabel
from orthoseg.datasets.splits import split_by_ground, split_by_group
from orthoseg.errors import OrthosegError

RED = (255, 0, 0)


def spotted(*boxes, name="a", group=None, classes=None):
    pixels = np.random.default_rng(0).integers(0, 200, (100, 200, 3), np.uint8)
    labels = []
    for index, (x0, y0, x1, y1) in enumerate(boxes):
        pixels[y0:y1, x0:x1] = RED
        mask = np.ones((y1 - y0, x1 - x0), bool)
        labels.append(Label((x0, y0, x1, y1), classes[index] if classes else 0, mask))
    return LabelledImage(name, 200, 100, pixels, tuple(labels), group)


def one_class(*images):
    return LabelSet(("spot",), images)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_labels_stay_on_their_pixels(strategy):
    images = [spotted((40, 20, 70, 50), (90, 45, 120, 60))] * 5
    cropped = apply_strategy(one_class(*images), strategy).images
    assert cropped
    for image in cropped:
        labelled = np.zeros((image.height, image.width), bool)
        for label in image.labels:
            labelled[label.row : label.box[3], label.col : label.box[2]] = label.mask
        assert ((image.pixels() == RED).all(axis=2) == labelled).all()


def test_guided_crops_pad_by_a_fifth_and_pass_wide_labels_through():
    wide = spotted((10, 5, 20, 91))
    narrow, passed = apply_strategy(
        one_class(spotted((50, 2, 100, 42)), wide), "mask_guided"
    ).images
    assert (narrow.width, narrow.height) == (70, 50)
    assert narrow.labels[0].box == (10, 2, 60, 42)
    assert passed is wide


def test_box_guidance_follows_the_stated_box():
    label = StatedLabel((50, 40, 60, 50), mask=np.ones((10, 10), bool), stated_box=(40, 30, 70, 60))
    labels = one_class(LabelledImage("a", 200, 100, spotted().source, (label,)))
    assert apply_strategy(labels, "bbox_guided").images[0].width == 42
    assert apply_strategy(labels, "mask_guided").images[0].width == 14


def test_context_is_suppressed_only_outside_the_labels():
    labels = one_class(spotted((50, 30, 100, 70)))
    plain, aware = (apply_strategy(labels, name).images[0].pixels() for name in STRATEGIES[-2:])
    assert aware[:5].std() < plain[:5].std() / 3


def test_a_crop_that_loses_every_label_is_left_out_but_an_empty_image_stays():
    labels = one_class(spotted((0, 0, 20, 20)), spotted(name="bare"))
    (kept,) = apply_strategy(labels, "center_crop").images
    assert (kept.group, kept.width, kept.height) == ("bare", 100, 100)
    with pytest.raises(OrthosegError, match="choose from baseline"):
        apply_strategy(labels, "centre")


def test_rare_classes_weigh_more_and_can_be_pooled():
    box = (0, 0, 5, 5)
    images = spotted(*[box] * 16, classes=[1] * 16), spotted(box, box, classes=[0, 2]), spotted()
    labels = LabelSet(("ash", "fir", "yew"), images)
    assert sampling_weights(labels) == pytest.approx(np.array([1, 4, 1]) / 6)
    pooled = pool_rare(labels, 2)
    assert pooled.classes == ("fir", "Other")
    assert class_counts(pooled).tolist() == [[16, 0], [0, 2], [0, 0]]
    joined = join([labels, LabelSet(("Yew",), (spotted(box),))])
    assert class_counts(joined).sum(axis=0).tolist() == [1, 16, 2]


def test_groups_stay_whole_and_a_rare_class_is_on_both_sides():
    images = [
        spotted((0, 0, 5, 5), name=str(n), group=f"bed{n // 2}", classes=[int(n < 10)])
        for n in range(50)
    ]
    train, validation = split_by_group(LabelSet(("crop", "weed"), tuple(images)))
    assert not {image.group for image in train.images} & {i.group for i in validation.images}
    assert class_counts(validation).sum(axis=0).tolist() == [8, 2]
    assert len(train.images) == 40
    with pytest.raises(OrthosegError, match="one group"):
        split_by_group(LabelSet(("crop", "weed"), tuple(images[:2])))


def test_split_by_ground_gives_each_plant_to_one_side():
    boxes = [(x, 10, x + 10, 20) for x in range(0, 180, 20)] + [(90, 50, 180, 60)]
    train, validation = (side.images[0] for side in split_by_ground(one_class(spotted(*boxes))))
    assert (len(train.labels), len(validation.labels)) == (8, 2)
    assert train.width + validation.width == 200
    for side in (train, validation):
        red = (side.pixels() == RED).all(axis=2)
        known = red if side.complete is None else red & side.complete
        assert known.sum() == sum(label.mask.sum() for label in side.labels)
