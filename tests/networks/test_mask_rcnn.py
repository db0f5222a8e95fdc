from dataclasses import replace

import numpy as np
import pytest
import torch

from orthoseg.datasets.records import Label
from orthoseg.networks.mask_rcnn import MaskRcnn
from orthoseg.networks.mask_rcnn_losses import _mask_loss
from orthoseg.networks.settings import COMPACT_MASK_RCNN, MaskRcnnSettings
from tests.tiny import fields

SMALL = MaskRcnnSettings(backbone="resnet18.a1_in1k", channels=8, regions_per_image=8)


@pytest.mark.parametrize(("depth", "fine"), [(18, True), (50, False), (101, False)])
def test_backbones_and_strides(depth, fine):
    network = MaskRcnn(replace(SMALL, backbone=f"resnet{depth}", fine_strides=fine), 1).eval()
    with torch.inference_mode():
        _, features = network._features(torch.zeros(1, 3, 64, 64))
    strides = [64 // level.shape[-1] for level in features.values()]
    assert strides == ([2, 4, 8, 16, 32] if fine else [4, 8, 16, 32, 64])
    assert network.rpn.anchor_generator.num_anchors_per_location() == [15] * 5


def test_boxes_and_empty_images_train():
    [image] = fields(1)
    boxed = replace(image, labels=tuple(replace(label, mask=None) for label in image.labels))
    network, pixels = MaskRcnn(SMALL, 1), 255 * torch.rand(2, 3, 96, 96)
    assert network.losses(pixels, [boxed, image])["loss_mask"] > 0
    bare = network.losses(pixels, [replace(image, labels=())] * 2)
    assert all(loss.isfinite() for loss in bare.values())


@pytest.mark.parametrize("settings", [SMALL, COMPACT_MASK_RCNN], ids=["paper", "compact"])
def test_unknown_ground_is_not_taught_as_background(settings):
    [image] = fields(1)
    network, pixels = MaskRcnn(settings, 1), 255 * torch.rand(1, 3, 96, 96)
    with torch.no_grad():  # Everything is called a plant, which only background can contradict.
        network.rpn.head.cls_logits.bias += 20
    unknown = replace(image, complete=np.zeros((96, 96), bool))
    assert network.losses(pixels, [image])["loss_objectness"] > 5
    assert network.losses(pixels, [unknown])["loss_objectness"] < 0.01
    bare = network.losses(pixels, [replace(unknown, labels=())])
    assert sum(bare.values()) == 0


def test_a_box_asks_only_that_the_mask_fills_its_extents():
    cross = torch.full((1, 2, 28, 28), -9.0)
    cross[..., 14, :] = cross[..., 14] = 9
    box, region = Label((10, 10, 38, 38)), torch.tensor([[10.0, 10, 38, 38]])
    assert _mask_loss(cross, region, [box]) < 0.01
    assert _mask_loss(cross, region, [replace(box, mask=(cross[0, 1] > 0).numpy())]) < 0.01
    assert _mask_loss(cross, region, [replace(box, mask=np.ones((28, 28), bool))]) > 5
    assert _mask_loss(cross, region, [Label((10, 10, 24, 38))]) > 1


def test_detections_are_not_capped():
    """Every region is made a plant, so only a cap could keep the count under 2,000."""
    torch.manual_seed(0)
    network = MaskRcnn(replace(SMALL, anchor_sizes_px=(4,), anchor_ratios=(1.0,)), 1).eval()
    with torch.inference_mode():
        network.roi_heads.box_predictor.cls_score.bias[1] = 20
        [found] = network(torch.zeros(1, 3, 192, 192), 0.5)
    assert len(np.unique(found["boxes"], axis=0)) > 2000


def test_boxes_stay_in_float32_under_mixed_precision():
    [image] = fields(1)
    network, pixels = MaskRcnn(SMALL, 1), 255 * torch.rand(1, 3, 96, 1056)
    with torch.autocast("cpu", torch.bfloat16):
        losses = network.losses(pixels[..., :96], [image])
    assert all(loss.dtype == torch.float32 and loss > 0 for loss in losses.values())
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        batch, features = network.eval()._features(pixels)
        [anchors] = network.rpn.anchor_generator(batch, list(features.values()))
        [found] = network(pixels[..., :96], 0.0)
        proposals, _ = network.rpn.propose(batch, features, 100)
    for boxes in (anchors, proposals, found["boxes"]):
        assert boxes.dtype == torch.float32 and (boxes != boxes.bfloat16()).any()
