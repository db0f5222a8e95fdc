from dataclasses import replace

import numpy as np
import pytest
import torch

from orthoseg.networks.mask_rcnn import MaskRcnn
from orthoseg.networks.settings import MaskRcnnSettings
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


def test_boxes_teach_no_masks_and_empty_images_train():
    [image] = fields(1)
    boxed = replace(image, labels=tuple(replace(label, mask=None) for label in image.labels))
    network, pixels = MaskRcnn(SMALL, 1), 255 * torch.rand(2, 3, 96, 96)
    assert "loss_mask" not in network.losses(pixels, [boxed, boxed])
    assert network.losses(pixels, [boxed, image])["loss_mask"] > 0
    bare = network.losses(pixels, [replace(image, labels=())] * 2)
    assert all(loss.isfinite() for loss in bare.values())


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
        [proposals], _ = network.rpn(batch, features)
        [found] = network(pixels[..., :96], 0.0)
    for boxes in (anchors, proposals, found["boxes"]):
        assert boxes.dtype == torch.float32 and (boxes != boxes.bfloat16()).any()
