import os
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from orthoseg import Instance, OrthosegError
from orthoseg.detect.stopwatch import Stopwatch
from orthoseg.detect.worker import TileWorker
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.mosaic.tiles import TileGrid
from orthoseg.segment.model import Model
from tests.id_fields import write_raster

PIXELS = np.random.default_rng(0).integers(1, 255, (64, 500, 3), dtype=np.uint8)
GRID = TileGrid(64, 500, 64, 0)


class Calling:
    classes = ("plant",)

    def __init__(self, function):
        self.segment = function


@pytest.fixture
def view(tmp_path):
    pixels = PIXELS.copy()
    pixels[:, :40] = 0
    with open_mosaic(write_raster(tmp_path / "a.tif", pixels, nodata=0)) as mosaic:
        yield mosaic.view()


def results(view, segment, **model):
    return TileWorker(view, replace(Model(Calling(segment), "test", ""), **model)).results(GRID)


@pytest.mark.parametrize("is_plug_in", [True, False])
def test_valid_pixels_arrive_unchanged_and_only_networks_get_a_soft_edge(view, is_plug_in):
    seen = []
    everything = Instance(np.ones((99, 99), bool), -9, -9)
    first, *_ = results(view, lambda x: seen.append(x[0]) or [[everything]], is_plug_in=is_plug_in)
    assert (np.hstack(seen)[:, 8:] == PIXELS[:, 40:]).all()
    assert seen[0][:, :8].any() != is_plug_in
    assert (first.instances[0].col, first.instances[0].mask.shape) == (40, (64, 24))


def test_running_out_of_memory_shrinks_the_batch(view):
    def segment(images):
        if len(images) > 2:
            raise RuntimeError("CUDA out of memory.")
        return [[Instance(np.ones((1, 1), bool), 0, 20, image[0, -1, 0])] for image in images]

    scores = [result.instances[0].score for result in results(view, segment, batch_size=8)]
    assert scores == [PIXELS[0, tile.core.right - 1, 0] for tile in GRID]


def test_an_exported_network_takes_two_tiles_at_once_and_answers_in_order(view, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    pair = threading.Barrier(2, timeout=60)

    def segment(images):
        pair.wait()
        return [[Instance(np.ones((1, 1), bool), 0, 20, images[0, 0, -1, 0])]]

    found = results(view, segment, is_thread_safe=True)
    scores = [result.instances[0].score for result in found]
    assert scores == [PIXELS[0, tile.core.right - 1, 0] for tile in GRID]


def test_a_stage_that_two_threads_are_in_is_timed_once(monkeypatch):
    clock = SimpleNamespace(perf_counter=iter(range(9)).__next__)
    monkeypatch.setattr("orthoseg.detect.stopwatch.time", clock)
    stopwatch = Stopwatch()
    with stopwatch.timing("network"), stopwatch.timing("network"):
        pass
    assert stopwatch.seconds == {"network": 3}


def test_a_mosaic_that_is_rewritten_during_the_run_is_noticed(view):
    os.utime(view.source.path, (0, 0))
    with pytest.raises(OrthosegError, match="changed or vanished"):
        list(results(view, lambda images: [[]]))


def test_the_model_works_ahead_of_its_consumer(view):
    calls = threading.Semaphore(0)
    running = results(view, lambda images: calls.release() or [[]])
    next(running)
    assert all(calls.acquire(timeout=60) for _ in range(3))
    running.close()


@pytest.mark.parametrize(
    "answer",
    [
        None,
        [],
        [Instance(np.ones((2, 2), bool), 0, 0)],
        [[np.ones((2, 2), bool)]],
        [[Instance(np.ones((2, 2), bool), 0, 0, label=1)]],
        [[Instance(np.ones((2, 2), bool), 0, 0, score=np.nan)]],
    ],
)
def test_a_plug_ins_wrong_answer_is_explained(view, answer):
    with pytest.raises(OrthosegError, match="segment method"):
        list(results(view, lambda images: answer))
