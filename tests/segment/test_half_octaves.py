import numpy as np
import pytest

from orthoseg import Instance
from orthoseg.commands.inspect import inspect
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.segment.half_octaves import clearest
from orthoseg.segment.model import Model
from orthoseg.segment.resolution import Choice, Probe
from tests.id_fields import Perfect, write_raster

MODEL = Model(Perfect(), "test", "", score_threshold=0.4)


def chosen(views):
    """A view is groups of plants: their number, native width and score. Other scales show none."""

    def probe(scale):
        found = [
            Instance(np.ones((round(width_px / scale),) * 2, bool), 0, 0, score)
            for count, width_px, score in views.get(scale, ())
            for _ in range(count)
        ]
        return [Probe(found, round((1000 / scale) ** 2))]

    return clearest(Choice(1.0, None), probe, MODEL).scale


SPLIT, SMALL, MERGED = (
    [(80, 70, 0.6)],
    [(60, 20, 0.6), (40, 20, 0.5)],
    [(20, 70, 0.5), (5, 70, 0.6)],
)


@pytest.mark.parametrize(
    ("views", "scale"),
    [
        pytest.param({1: SPLIT, 1.414: SPLIT, 2: [(80, 70, 0.7)]}, 2, id="clearer beyond a dip"),
        pytest.param({1: [(6, 70, 0.6)], 1.414: [(6, 70, 0.63)]}, 1, id="chance among a few"),
        pytest.param({1: [(99, 70, 0.6)], 1.414: [(99, 70, 0.63)]}, 1.414, id="not among many"),
        pytest.param({1: [*SPLIT, (40, 12, 0.7)], 2: [(80, 70, 0.7)]}, 1, id="seedlings are kept"),
        pytest.param({1: SMALL, 0.707: [(100, 20, 0.7)], 0.5: [(100, 20, 0.9)]}, 0.707, id="small"),
        pytest.param({1: [(99, 20, 0.6)], 0.707: [(99, 20, 0.9)]}, 1, id="already plain"),
        pytest.param({1: [(60, 60, 0.6), (40, 60, 0.5)], 0.707: [(99, 60, 0.9)]}, 1, id="large"),
        pytest.param({1: MERGED, 0.707: MERGED, 0.5: [(60, 30, 0.6)]}, 0.5, id="crowns part"),
        pytest.param({1: MERGED, 0.707: [(20, 30, 0.6), (200, 30, 0.5)]}, 1, id="rough ground"),
        pytest.param({0.707: SMALL}, 1, id="bare ground"),
    ],
)
def test_a_step_is_taken_only_for_a_clear_gain(views, scale):
    assert chosen(views) == scale


def test_a_real_orchard_flown_lower_is_seen_at_much_the_same_scale(shared_data, tmp_path):
    with open_mosaic(shared_data / "evaluation/citrus/scene7.tif") as mosaic:
        view = mosaic.view(0.087)
        lower = view.read(0, 0, view.height, view.width)
    path = write_raster(tmp_path / "a.tif", lower.rgb, transform=lower.transform)
    assert 0.12 < inspect(path, device="cpu").resolution_m < 0.26
