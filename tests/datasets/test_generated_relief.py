import numpy as np
import pytest

from orthoseg.datasets.generated import relief
from orthoseg.datasets.generated.canvas import Canvas, Sun
from orthoseg.datasets.generated.layout import Layout, rows

GREY, GREEN = np.float32([120, 120, 120]), np.float32([40, 160, 40])


def crowns(seed, places, width_px=40):
    canvas = Canvas(np.full((128, 128, 3), GREY), Sun())
    heights, leafy = np.zeros((128, 128), np.float32), np.full((128, 128, 3), GREEN)
    layout = Layout(np.array(places, float))
    rng = np.random.default_rng(seed)
    habit = relief.random_crown_habit(rng, young=False)
    relief.raise_crowns(rng, canvas, heights, layout, habit, width_px, leafy)
    return canvas, heights


@pytest.mark.parametrize("seed", range(6))
def test_crowns_that_grow_together_part_midway(seed):
    canvas, _ = crowns(seed, [(50, 64), (78, 64)])
    field = canvas.result()
    left, right = field.labels
    assert left.box[2] == pytest.approx(64, abs=11) and right.box[0] == pytest.approx(64, abs=11)
    assert left.mask.sum() == pytest.approx(right.mask.sum(), rel=0.5)
    green = field.pixels()[..., 1].astype(int) - field.pixels()[..., 0] > 12
    assert green.sum() == pytest.approx(left.mask.sum() + right.mask.sum(), rel=0.25)


def test_a_crown_beyond_the_edge_is_no_label():
    canvas, heights = crowns(0, [(-60, 64)])
    assert not canvas.result().labels and not heights.any()


@pytest.mark.parametrize("seed", range(6))
def test_a_tower_shades_the_ground_to_one_side_and_leaves_the_rest(seed):
    image, heights = np.full((160, 160, 3), GREY), np.zeros((160, 160), np.float32)
    heights[70:90, 70:90] = 30
    relief.light(np.random.default_rng(seed), image, heights, 20)
    np.testing.assert_allclose(image[:15], 120, atol=0.1)
    shade = (120 - image[..., 1]).clip(0) * (heights == 0)
    middle = (np.indices(shade.shape) * shade).sum((1, 2)) / shade.sum()
    assert np.hypot(*(middle - 79.5)) > 1


def test_rows_keep_their_spacing():
    layout = rows(np.random.default_rng(3), 224, 20, 1, 3)
    x, y = layout.places.T
    across = y * np.cos(layout.angle_rad) - x * np.sin(layout.angle_rad)
    assert layout.row_spacing_px == 60 and len(across) > 10
    assert abs(np.exp(2j * np.pi * across / 60).mean()) > 0.9
