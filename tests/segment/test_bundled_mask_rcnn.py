import numpy as np
import pytest

import orthoseg
from orthoseg.bundled import bundled_folder
from orthoseg.evaluation.matching import mask_boxes, match_boxes, match_masks
from orthoseg.segment.candidates import enlarged
from orthoseg.segment.folder import find_folder, read_settings
from orthoseg.segment.loading import load_model
from orthoseg.segment.torch_backend import torch_segmenter
from orthoseg.training.recipe import read_recipe
from orthoseg.training.start import continued
from tests.tiny import planted


@pytest.fixture(scope="module")
def segmenter():
    return load_model("mask-rcnn", "cpu").segmenter


def test_it_is_small_and_its_recipe_has_the_data_of_plants():
    models, folder = bundled_folder("models"), find_folder("mask-rcnn")
    recipe = read_recipe(models / "mask-rcnn.toml")
    assert recipe.network == read_settings(folder).network
    assert recipe.data == read_recipe(models / "plants.toml").data
    assert sum(file.stat().st_size for file in folder.iterdir()) < 30e6


@pytest.mark.parametrize(("rows", "width_px"), [(24, 16), (3, 10), (3, 40), (2, 110)])
def test_plants_of_any_width_and_number(segmenter, rows, width_px):
    field = planted(rows, rows + 1, round(1.15 * width_px) + 3, width_px)
    [found] = segmenter.segment(field.pixels()[None])
    assert match_boxes(mask_boxes(found), mask_boxes(field.labels)).tally.f1 >= 0.95


def test_a_blank_image_holds_nothing(segmenter):
    assert segmenter.segment(np.full((2, 70, 200, 3), 128, np.uint8)) == [[], []]


def test_plants_under_the_threshold_are_spares_with_their_outlines(segmenter):
    images = planted(3, 3, 60, 44, leaves=5).pixels()[None]
    [found] = segmenter.segment(images)
    strict = torch_segmenter(segmenter.network, ["plant"], max(i.score for i in found) + 0.01)
    [none], [spares] = strict.segment_with_spares(images)
    outlines = [soft.instance(soft.logits > 0) for soft in enlarged(spares)]
    assert none == [] and match_masks(outlines, found, 0.7).tally.matched == len(found) == 9


def test_new_classes_start_with_the_old_plants(segmenter):
    images = planted(2, 2, 50, 36).pixels()[None]
    network = continued(find_folder("mask-rcnn"), ["kale", "leek", "pea"])
    [after] = torch_segmenter(network, "abc", segmenter.score_threshold).segment(images)
    [before] = segmenter.segment(images)
    assert [i.score for i in after] == pytest.approx([i.score for i in before], abs=1e-4)
    assert match_masks(after, before, 0.99).tally.matched == 4


def test_the_lettuce_trial_as_shipped(shared_data, tmp_path):
    mosaic = shared_data / "evaluation" / "lettuce-trial" / "mosaic.tif"
    run = orthoseg.run(mosaic, tmp_path / "survey", model="mask-rcnn")
    assert run.summary["count"] == pytest.approx(92, abs=4)
