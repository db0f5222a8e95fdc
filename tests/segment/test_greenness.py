import cv2
import numpy as np
import pytest

import orthoseg
from orthoseg.evaluation.matching import match_masks
from orthoseg.segment.loading import load_model
from tests.labelled_fields import write_orchard
from tests.tiny import planted

SOIL, LEAF = (150, 115, 90), (60, 130, 50)


def found_in(pixels):
    return load_model("greenness").segmenter.segment(pixels[None])[0]


def ground(colour, size=200):
    return np.random.default_rng(0).normal(colour, 7, (size, size, 3)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("colour", [SOIL, (120, 120, 115), (190, 170, 120), (0, 0, 0), (255,) * 3])
def test_bare_ground_holds_nothing_though_otsu_splits_it(colour):
    pixels = ground(colour)
    pixels[50:120, 60:140] //= 2
    assert found_in(pixels) == []


@pytest.mark.parametrize("width_px", [20, 40, 90])
def test_leafy_plants_come_out_whole_at_other_widths_too(width_px):
    field = planted(3, 4, width_px + 20, width_px)
    assert match_masks(found_in(field.pixels()), field.labels).tally.f1 == 1


def test_touching_plants_are_parted_at_their_necks():
    pixels = ground(SOIL)
    for x in (40, 76, 112, 148):
        cv2.circle(pixels, (x, 100), 20, LEAF, -1)
    found = found_in(pixels)
    centres = sorted(one.col + one.mask.shape[1] / 2 for one in found)
    assert centres == pytest.approx([40, 76, 112, 148], abs=3)


def test_a_closed_canopy_of_two_greens_stays_whole():
    pixels = ground(LEAF)
    pixels[:, 100:] = (40, 160, 30)
    assert sum(one.mask.sum() for one in found_in(pixels)) > 0.97 * 200 * 200


def test_a_survey_with_and_without_a_plant_size(tmp_path):
    plants = write_orchard(tmp_path / "orchard.tif", 5, 6)
    (tmp_path / "settings.toml").write_text('model = "greenness"\nplant-size = "32cm"', "utf-8")
    told = orthoseg.run(tmp_path / "orchard.tif", tmp_path / "a", config=tmp_path / "settings.toml")
    untold = orthoseg.run(tmp_path / "orchard.tif", tmp_path / "b", model="greenness")
    assert told.summary["settings"]["resolution_m"] == pytest.approx(0.008)
    assert told.summary["count"] == untold.summary["count"] == len(plants)
