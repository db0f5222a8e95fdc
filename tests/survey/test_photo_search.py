import threading
import time

import numpy as np
import pytest
from PIL import Image

from orthoseg import Instance
from orthoseg.options.detection import DetectionOptions
from orthoseg.progress import Cancelled, silent
from orthoseg.segment.model import Model
from orthoseg.survey.photo_search import PhotoSearcher
from orthoseg.survey.photos import FOUND_FOLDER, load_found
from tests.detect.test_worker import Calling

GREYS = [10, 20, 30, 40]


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    for grey in GREYS:
        Image.new("L", (64, 64), grey).save(tmp_path / f"{grey}.png")
    (tmp_path / "25.png").write_text("no photo")
    return {path.name: path for path in sorted(tmp_path.glob("*.png"))}


def searched(home, paths, meanwhile, progress=silent, **model):
    """With a model that finds one plant, as far down as the photo is bright."""

    def segment(images):
        meanwhile()
        return [[Instance(np.ones((9, 9), bool), int(images[0, 0, 0, 0]), 5, 1.0)]]

    models = {"plants": Model(Calling(segment), "test", "", **model)}
    searcher = PhotoSearcher(home, models, DetectionOptions(), stale=())
    searcher.search(paths, progress)
    files = (home / FOUND_FOLDER / each.files["plants"] for each in searcher.records.values())
    assert [load_found(file)[0].row for file in files] == GREYS
    assert list(searcher.failed) == ["25.png"]
    return searcher.searched


def test_an_exported_network_takes_two_small_photos_at_once(tmp_path, paths):
    in_pairs = threading.Barrier(2, timeout=60).wait
    assert len(searched(tmp_path, paths, in_pairs, is_thread_safe=True)) == 4


def test_any_other_model_takes_one_photo_at_a_time(tmp_path, paths):
    busy = threading.Lock()

    def alone():
        assert busy.acquire(blocking=False)
        time.sleep(0.02)
        busy.release()

    assert len(searched(tmp_path, paths, alone)) == 4


def test_a_cancelled_search_keeps_the_photos_that_it_reported(tmp_path, paths):
    def cancel(stage, done, total):
        if done:
            raise Cancelled

    with pytest.raises(Cancelled):
        searched(tmp_path, paths, list, cancel, is_thread_safe=True)
    assert searched(tmp_path, paths, list, is_thread_safe=True) == ["20.png", "30.png", "40.png"]
