import os
from fractions import Fraction
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import orthoseg
from orthoseg import OrthosegError
from orthoseg.cli.main import main
from orthoseg.datasets.coco import write_coco
from orthoseg.datasets.records import LabelSet
from orthoseg.networks.yolo import import_ultralytics
from orthoseg.segment import yolo
from orthoseg.segment.loading import load_model
from tests.labelled_fields import write_orchard
from tests.tiny import planted

pytestmark = pytest.mark.skipif(not find_spec("ultralytics"), reason="needs the extra yolo")
FIELD = planted(3, 4, 32, 24)


@pytest.fixture(scope="module")
def ultralytics(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("ultralytics")))
        yield import_ultralytics()


def write_checkpoint(path, shape):
    """Random weights, with norms fitted to the field so that its outputs vary with the pixels."""
    from ultralytics.nn.tasks import SegmentationModel

    torch.manual_seed(0)
    network = SegmentationModel(shape, nc=2, verbose=False)
    network.names = {0: "kale", 1: "weed"}
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    for name, parameter in network.model[-1].named_parameters():
        if name.endswith(".2.bias") and parameter.shape == (2,):
            parameter.data.fill_(-1.2)
    with torch.no_grad():
        network.train()(torch.tensor(np.stack([FIELD.pixels()] * 2)).permute(0, 3, 1, 2) / 255)
    torch.save({"model": network.eval().half(), "train_args": {"task": "segment"}}, path)
    return path


@pytest.fixture(scope="module")
def checkpoint(ultralytics, tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("yolo") / "best.pt", "yolo26n-seg.yaml")


@pytest.mark.parametrize("shape", ["yolo26n-seg.yaml", "yolo11n-seg.yaml"])
def test_masks_scores_and_classes_are_those_of_ultralytics(
    ultralytics, tmp_path, monkeypatch, shape
):
    path, pixels = write_checkpoint(tmp_path / "best.pt", shape), FIELD.pixels()
    monkeypatch.setattr(yolo, "separate", lambda masks, *_: masks)
    segmenter = load_model(path, "cpu").segmenter
    [ours] = segmenter.segment(pixels[None])
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    [theirs] = ultralytics.YOLO(path)(
        pixels[..., ::-1], imgsz=pixels.shape[:2], retina_masks=True, verbose=False, device="cpu"
    )
    assert segmenter.classes == ["kale", "weed"] and len(theirs) > 5
    for box, mask in zip(theirs.boxes, theirs.masks.data.bool().numpy(), strict=True):
        # Scores can tie, and the two round a box's edges differently.
        alike = [
            one
            for one in ours
            if abs(one.score - box.conf.item()) < 1e-4 and one.label == box.cls.item()
        ]
        wrong = [
            ((one.logits > 0) != mask[one.window])[1:-1, 1:-1].sum() / one.logits.size
            for one in alike
            if np.allclose((one.col, one.row), box.xyxy[0, :2], atol=1)
        ]
        assert min(wrong) <= 0.01


def test_the_cap_is_told_by_run_and_by_evaluate(checkpoint, tmp_path, monkeypatch):
    write_orchard(tmp_path / "orchard.tif", 2, 3)
    write_coco(LabelSet(("kale",), (FIELD,)), tmp_path / "labels.json")
    data = tmp_path / "images", tmp_path / "labels.json"
    roomy = orthoseg.evaluate(
        data, tmp_path / "roomy", model=checkpoint, against=str(checkpoint)
    ).metrics
    assert roomy["predicted"] and not roomy["warnings"]
    assert roomy["comparison"]["scores"]["f1"]["difference"] == 0
    monkeypatch.setattr(yolo, "CAP", 3)
    [warning] = orthoseg.evaluate(data, tmp_path / "full", model=checkpoint).metrics["warnings"]
    assert "YOLO can report 3 instances" in warning
    arguments = ["run", tmp_path / "orchard.tif", "-o", tmp_path / "survey", "--model", checkpoint]
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0 and result.output.count("YOLO can report 3 instances") == 1


def test_only_ultralytics_own_segmentation_models_are_loaded(ultralytics, checkpoint, tmp_path):
    whole = torch.load(checkpoint, weights_only=False)
    torch.save(whole | {"other": Fraction(1, 3)}, tmp_path / "foreign.pt")
    torch.save({"model": torch.nn.Identity()}, tmp_path / "boxes.pt")
    (tmp_path / "cut.pt").write_bytes(checkpoint.read_bytes()[:1000])
    for name, message in {
        "foreign.pt": "more than Ultralytics' own layers",
        "boxes.pt": "gives no masks",
        "cut.pt": "is damaged",
        "yolo26n-seg.pt": "no file",
    }.items():
        with pytest.raises(OrthosegError, match=message):
            load_model(tmp_path / name, "cpu")


def test_a_path_that_ultralytics_would_rewrite_is_read_as_it_is(checkpoint, tmp_path, monkeypatch):
    from ultralytics.utils import downloads

    monkeypatch.setattr(downloads, "get_github_assets", lambda *_: pytest.fail("it went online"))
    (path := tmp_path / "O'Brien's.pt").write_bytes(checkpoint.read_bytes())
    assert load_model(path, "cpu").segmenter.classes == ["kale", "weed"]


def test_a_settings_file_cannot_name_a_checkpoint(checkpoint):
    (settings := checkpoint.with_name("settings.toml")).write_text('model = "best.pt"', "utf-8")
    with pytest.raises(OrthosegError, match="no bundled model or folder"):
        orthoseg.run("field.tif", config=settings)
