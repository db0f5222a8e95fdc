"""YOLO and RF-DETR from a recipe. Nothing is downloaded: their first weights are made here."""

from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import orthoseg
from orthoseg import OrthosegError
from orthoseg.datasets.coco import write_coco
from orthoseg.datasets.crops import paint
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.labels.read import read_labels
from orthoseg.networks.build import build_network
from orthoseg.networks.settings import RfDetrSettings, YoloSettings, network_settings
from orthoseg.notices import collecting
from orthoseg.progress import silent
from orthoseg.segment.folder import read_settings
from orthoseg.segment.loading import load_model
from orthoseg.segment.rf_detr import RfDetrSegmenter
from orthoseg.studies.cost import size
from orthoseg.training.recipe import Schedule, parse_recipe
from orthoseg.training.sampler import Pool, Sampler
from orthoseg.training.yolo_data import write_crops, zoom_range
from tests.tiny import planted

needs_yolo = pytest.mark.skipif(not find_spec("ultralytics"), reason="needs the extra yolo")
FIELD = planted(2, 2, 32, 24)
BARE = LabelledImage("bare", 64, 64, FIELD.pixels())
PIXELS = torch.tensor(FIELD.pixels()).permute(2, 0, 1).float().expand(2, -1, -1, -1)


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    transformers = pytest.importorskip("transformers", "5.27", "needs the extra rf-detr")
    shape = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2)
    transformers.Dinov2Model(shape).save_pretrained(folder := tmp_path_factory.mktemp("dinov2"))
    return folder


@pytest.fixture
def yolo_home(tmp_path, monkeypatch):
    """Where Ultralytics keeps its downloads. It is as if offline."""
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    from orthoseg.networks.yolo import import_ultralytics

    utils = import_ultralytics().utils
    monkeypatch.setattr(utils, "USER_CONFIG_DIR", tmp_path)
    monkeypatch.setattr(utils.downloads, "attempt_download_asset", str)
    return tmp_path


def train_with_a_pause(folder, text):
    write_coco(LabelSet(("kale",), (FIELD,)), folder / "labels.json")
    schedule = "[training]\nsteps = 3\nbatch_size = 2\ncrop_px = 64\n"
    (recipe := folder / "recipe.toml").write_text(
        f'{text}\n{schedule}[[data]]\nlabels = "labels.json"', "utf-8"
    )
    assert not orthoseg.train(recipe, output=folder / "model", minutes=1e-6).finished
    assert orthoseg.train(recipe, output=folder / "model").steps == 3
    segmenter = load_model(folder / "model", "cpu", score_threshold=0.0).segmenter
    [found] = segmenter.segment(np.tile(FIELD.pixels(), (2, 2, 1))[None, :50, :70])
    assert segmenter.classes == ("kale",)
    assert all(i.row + len(i.mask) <= 50 and i.col + i.mask.shape[1] <= 70 for i in found)
    assert size(segmenter, [FIELD])["gflops"] > 0
    return load_file(folder / "model" / "weights.safetensors")


def test_rf_detr_trains_on_a_dinov2_and_needs_it_no_more(dinov2, tmp_path):
    text = f'[network]\narchitecture = "rf_detr"\ncheckpoint = "{dinov2.as_posix()}"\nqueries = 9'
    weights = train_with_a_pause(tmp_path, text)
    frozen = "embeddings.patch_embeddings.projection.weight"
    first = load_file(dinov2 / "model.safetensors")[frozen].half()
    assert torch.equal(weights[f"whole.model.model.backbone.backbone.{frozen}"], first)
    stored = read_settings(tmp_path / "model").network
    assert stored.window_px == 64
    elsewhere = RfDetrSettings(checkpoint=str(tmp_path), config=stored.config)
    assert build_network(elsewhere, 1, pretrained=False).whole.config.num_queries == 9


def test_rf_detr_starts_from_a_whole_one_and_tells_of_too_few_queries(dinov2, tmp_path):
    first = build_network(RfDetrSettings(checkpoint=str(dinov2), queries=3), 1, pretrained=False)
    first.whole.save_pretrained(tmp_path)
    network = build_network(RfDetrSettings(checkpoint=str(tmp_path)), 2, pretrained=True).train()
    kept = "query_features_proj.weight"
    assert torch.equal(network.whole.get_parameter(kept), first.whole.get_parameter(kept))
    with collecting() as notices:
        assert network.losses(PIXELS, [BARE, BARE])["rf_detr"] > 0 and not notices
        assert network.losses(PIXELS, [FIELD, BARE])["rf_detr"] > 0
    assert [notice.code for notice in notices] == ["training.cap"]


def ideal_rf_detr(queries):
    """Gives a query to each white patch, for as long as it has any."""

    def forward(images):
        _, parts, stats, _ = cv2.connectedComponentsWithStats(images[0, ..., 0] // 255)
        chances, boxes = np.zeros((queries, 1), np.float32), np.zeros((queries, 4), np.float32)
        masks = np.zeros((queries, len(parts) // 4, len(parts) // 4), np.float32)
        for n, (x, y, width, height, _) in enumerate(stats[1 : queries + 1]):
            chances[n], boxes[n] = 0.9, (x, y, x + width, y + height)
            masks[n] = (parts == n + 1).reshape(len(parts) // 4, 4, -1, 4).mean((1, 3)) - 0.5
        return chances[None], boxes[None], masks[None]

    return forward


def test_rf_detrs_queries_limit_a_window_and_not_an_image():
    pixels = np.zeros((1, 203, 317, 3), np.uint8)
    corners = [(row, col) for row in range(3, 180, 29) for col in range(2, 295, 29)]
    for row, col in corners:
        pixels[0, row : row + 22, col : col + 22] = 255
    with collecting() as notices:
        [found] = RfDetrSegmenter(ideal_rf_detr(20), 64, ["kale"], 0.5).segment(pixels)
        assert len(found) == len(corners) == 77 and not notices
        assert all(abs(one.mask.sum() / 22**2 - 1) < 0.1 for one in found)
        RfDetrSegmenter(ideal_rf_detr(4), 64, ["kale"], 0.5).segment(pixels)
    assert [notice.code for notice in notices] == ["detection.cap"]


@needs_yolo
def test_yolo_trains_from_its_makers_weights_into_a_folder_with_no_pickle(yolo_home):
    with pytest.raises(OrthosegError, match="could not be downloaded"):
        build_network(YoloSettings(), 1, pretrained=True)
    first = build_network(YoloSettings(), 3, pretrained=False).whole
    torch.save({"model": first}, yolo_home / "yolo26n-seg.pt")
    weights = train_with_a_pause(yolo_home, '[network]\narchitecture = "yolo"')
    frozen = "model.0.conv.weight"
    assert torch.equal(weights[f"whole.{frozen}"], first.get_parameter(frozen).half())
    learned = "model.2.cv1.conv.weight"
    assert not torch.equal(weights[f"whole.{learned}"], first.get_parameter(learned).half())
    assert not list((yolo_home / "model").glob("*.pt"))


@needs_yolo
def test_yolos_crops_hold_the_labels_and_refuse_boxes(yolo_home):
    def sampler(image):
        pool = Pool(LabelSet(("kale",), (image,)), scale=(0.5, 2))
        return Sampler([pool], Schedule(steps=1, batch_size=1, crop_px=64, camera_variation=0))

    images = write_crops(sampler(FIELD), yolo_home / "crops", silent)
    [read] = read_labels(images, yolo_home / "crops" / "labels").images
    assert zoom_range(sampler(FIELD)) == (0.5, 2) and len(read.labels) >= 3
    drawn = np.zeros((64, 64), bool)
    for label in read.labels:
        paint(drawn, label)
    green = read.pixels()[..., 1] > read.pixels()[..., 0]
    assert (drawn & green).sum() / (drawn | green).sum() > 0.75
    boxed = replace(FIELD, labels=(Label((4, 4, 30, 30)),))
    with pytest.raises(OrthosegError, match="YOLO learns from outlines"):
        write_crops(sampler(boxed), yolo_home / "boxes", silent)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"architecture": "yolo", "model": "best.pt"}, "a name like yolo26n-seg"),
        ({"architecture": "yolo", "model": "../yolo26n-seg"}, "a name like yolo26n-seg"),
        ({"architecture": "rf_detr", "queries": 0}, "queries 2 or more"),
        ({"architecture": "rf-detr"}, "use leafinst, mask_rcnn, mask2former, rf_detr, yolo"),
    ],
)
def test_a_bad_network_is_refused(table, message):
    with pytest.raises(OrthosegError, match=message):
        network_settings(table, "recipe")


@pytest.mark.parametrize(
    ("architecture", "training", "message"),
    [
        ("yolo", {"backbone_rate": 0.1}, "has no backbone_rate"),
        ("yolo", {"decay": "halving"}, "use linear or cosine"),
        ("leafinst", {"optimiser": "musgd"}, "for YOLO only"),
    ],
)
def test_a_setting_that_its_trainer_lacks_is_refused(architecture, training, message):
    table = {"network": {"architecture": architecture}, "training": {"steps": 1} | training}
    with pytest.raises(OrthosegError, match=message):
        parse_recipe(table, "recipe")
