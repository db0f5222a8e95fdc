import threading
import time

import numpy as np
import pytest
import shapely

from orthoseg import Instance
from orthoseg.detect.leaves import leaves_of
from orthoseg.mosaic.photo import Photo
from orthoseg.segment.model import Model
from tests.detect.test_worker import Calling

PLANTS = shapely.box(np.arange(20, 400, 100), 20, np.arange(80, 460, 100), 80)
READ = Photo(np.full((100, 420, 3), 90, np.uint8)).scaled(1).rgb_and_validity


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def hosts(meanwhile, **model):
    """The plant of each leaf, from a model that finds one in the middle of every patch."""

    def segment(images):
        meanwhile()
        return [[Instance(np.ones((9, 9), bool), *(side // 2 for side in images.shape[1:3]), 1.0)]]

    leaves = leaves_of(PLANTS, range(4), READ, Model(Calling(segment), "test", "", **model), None)
    return [leaf.col // 100 for leaf in leaves]


def test_an_exported_network_takes_two_plants_at_once_and_answers_in_order():
    assert hosts(threading.Barrier(2, timeout=60).wait, is_thread_safe=True) == [0, 1, 2, 3]


def test_any_other_model_takes_one_plant_at_a_time():
    busy = threading.Lock()

    def alone():
        assert busy.acquire(blocking=False)
        time.sleep(0.02)
        busy.release()

    assert hosts(alone) == [0, 1, 2, 3]
