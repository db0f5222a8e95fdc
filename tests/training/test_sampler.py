from dataclasses import replace

import numpy as np
import pytest

from orthoseg import OrthosegError
from orthoseg.bundled import bundled_folder
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.training.recipe import Schedule, read_recipe
from orthoseg.training.sampler import Pool, Sampler

UNVARIED = Schedule(batch_size=24, crop_px=128, turns="none", stretch=0, camera_variation=0)


def spotted(name, x, y, width=20, height=20, size=(400, 200)):
    pixels = np.full((size[1], size[0], 3), 100, np.uint8)
    pixels[y : y + height, x : x + width] = 200
    label = Label((x, y, x + width, y + height), mask=np.ones((height, width), bool))
    return LabelledImage(name, *size, pixels, (label,))


def batch(images, schedule=UNVARIED, crop="baseline"):
    return Sampler([Pool(LabelSet(("spot",), images), scale=(1, 1), crop=crop)], schedule)[0]


def widest(crops):
    return max(label.size_px for crop in crops for label in crop.labels)


def test_a_guided_crop_is_enlarged_to_the_input_and_a_whole_image_fitted():
    images = (spotted("a", 190, 90),)
    assert widest(batch(images)) == pytest.approx(20, abs=1)
    assert widest(batch(images, crop="mask_guided")) == pytest.approx(128 / 1.4, abs=2)
    assert widest(batch(images, crop="center_crop")) == pytest.approx(20, abs=1)
    whole = replace(UNVARIED, whole_images=True)
    assert widest(batch(images, whole)) == pytest.approx(20 * 128 / 400, abs=1)
    assert widest(batch(images, whole, "center_crop")) == pytest.approx(20 * 128 / 200, abs=1)


def test_an_image_whose_crop_loses_its_labels_is_left_out():
    middle, edge = spotted("middle", 190, 90), spotted("edge", 5, 90)
    assert all("middle" in crop.name for crop in batch((middle, edge), crop="center_crop"))
    with pytest.raises(OrthosegError, match="center_crop leaves no label"):
        batch((edge,), crop="center_crop")


@pytest.mark.parametrize(
    ("turns", "mirror", "corners"),
    [("none", False, 1), ("none", True, 2), ("half", False, 2), ("half", True, 4)],
)
def test_turns_and_mirroring_are_the_recipes(turns, mirror, corners):
    schedule = replace(UNVARIED, turns=turns, mirror=mirror)
    crops = batch((spotted("a", 14, 14, 10, 30, (128, 128)),), schedule)
    labels = [label for crop in crops for label in crop.labels]
    assert len({(label.col > 64, label.row > 64) for label in labels}) == corners
    assert all(label.mask.shape[0] > 2 * label.mask.shape[1] for label in labels)


@pytest.mark.parametrize("name", ["leafinst-paper", "silvascenes"])
def test_the_papers_recipes_keep_pictures_upright(name):
    schedule = read_recipe(bundled_folder("models") / f"{name}.toml").training
    schedule = replace(schedule, batch_size=24, crop_px=128)
    crops = batch((spotted("a", 50, 14, 10, 30, (128, 128)),), schedule)
    assert max(label.box[3] for crop in crops for label in crop.labels) < 64
    if name == "leafinst-paper":
        middles = [crop.pixels()[70:90, 40:90] for crop in crops]
        assert not any(map(np.ptp, middles))
        assert 80 <= np.min(middles) < 90 and 100 < np.max(middles) <= 110
