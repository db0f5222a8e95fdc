from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.ops import deform_conv2d, generalized_box_iou_loss, sigmoid_focal_loss

from orthoseg.datasets.records import Label, LabelledImage
from orthoseg.networks.backbone import Backbone
from orthoseg.networks.leafinst import losses, outputs
from orthoseg.networks.leafinst.darh import DeformableConv
from orthoseg.networks.leafinst.network import LeafInst
from orthoseg.networks.leafinst.targets import assign, cell_grid
from orthoseg.networks.settings import COMPACT, LeafInstSettings

STRIDES = COMPACT.strides


def labelled(*boxes, size_px=128, complete=None):
    labels = tuple(Label(b, mask=np.ones((b[3] - b[1], b[2] - b[0]), bool)) for b in boxes)
    pixels = np.zeros((size_px, size_px, 3), np.uint8)
    return LabelledImage("image", size_px, size_px, pixels, labels, complete=complete)


def test_deformable_convolution_equals_torchvision():
    torch.manual_seed(0)
    layer, features = DeformableConv(4), torch.randn(2, 4, 9, 13)
    torch.nn.init.normal_(layer.offsets.weight, std=0.3)
    as_dy_dx = layer.offsets(features).view(2, 9, 2, 9, 13).flip(2).flatten(1, 2)
    expected = deform_conv2d(features, as_dy_dx, layer.weight.view(4, 4, 3, 3), padding=1)
    torch.testing.assert_close(layer(features), expected, atol=1e-4, rtol=0)


def test_focal_and_giou_losses_equal_torchvision():
    torch.manual_seed(0)
    logits, wanted = 3 * torch.randn(50), (torch.rand(50) > 0.7).float()
    torch.testing.assert_close(losses._focal(logits, wanted), sigmoid_focal_loss(logits, wanted))
    a, b = (torch.rand(50, 2, 2).cumsum(1).flatten(1) for _ in range(2))
    torch.testing.assert_close(
        losses._giou_loss(a, b), generalized_box_iou_loss(a, b), atol=1e-3, rtol=0
    )


def test_the_mask_head_uses_each_of_its_169_parameters():
    parameters = torch.rand(outputs.MASK_PARAMETERS, requires_grad=True)
    outputs.mask_logits(parameters, torch.rand(8, 5), torch.rand(2, 5)).sum().backward()
    assert parameters.grad.count_nonzero() == 169


def test_the_papers_network_has_its_strides():
    with torch.inference_mode():
        features, *levels = LeafInst(LeafInstSettings(), 3).eval()(torch.zeros(1, 3, 128, 256))
    assert features.shape == (1, 8, 32, 64)
    assert [tuple(level.shape[1:]) for level in levels] == [
        (4 + 1 + 169 + 3, 128 // stride, 256 // stride) for stride in (8, 16, 32, 64, 128)
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"neck": "fpn", "head": "plain", "fusion": "add"},
        {"head": "plain", "fusion": "add"},
        {"head": "dasp", "fusion": "add"},
        {"head": "asymmetric", "fusion": "add"},
        {"fusion": "add"},
        {"fusion": "tcfu_paper", "losses": "paper"},
        {},
    ],
)
def test_every_weight_of_each_ablation_row_learns(row):
    torch.manual_seed(0)
    network = LeafInst(replace(COMPACT, **row), 1)
    images = [labelled((4, 4, 24, 24), (40, 40, 100, 100)), labelled((2, 2, 126, 126))]
    found = network.losses(255 * torch.rand(2, 3, 128, 128), images)
    assert set(found) == {"class", "box", "centerness", "mask"}
    sum(found.values()).backward()
    assert [name for name, p in network.named_parameters() if p.grad is None] == []


def test_the_papers_variants_have_two_branches_and_join_the_finer_map_whole():
    network = LeafInst(replace(COMPACT, head="asymmetric", fusion="tcfu_paper"), 1)
    kernels = {
        tuple(weight.shape[2:])
        for weight in network.head.box_tower.dasp.parameters()
        if weight.ndim == 4
    }
    assert kernels == {(1, 3), (3, 1), (1, 1)}
    fine = torch.rand(1, 64, 8, 8)
    assert torch.equal(network.mask_branch.steps[-1](fine[..., :4, :4], fine)[:, -64:], fine)


def test_the_papers_losses_take_every_cell_alike(monkeypatch):
    image = labelled(
        *((x, y, x + 28, y + 28) for x in range(0, 100, 32) for y in range(0, 100, 32))
    )
    cells = np.count_nonzero(assign(image, cell_grid(128, 128, STRIDES), STRIDES).owner >= 0)
    drawn, box_errors = [], torch.rand(cells)
    monkeypatch.setattr(losses, "_giou_loss", lambda *_: box_errors)
    monkeypatch.setattr(losses, "_mask_losses", lambda _, p, *__: drawn.append(len(p)) or p[:, 0])
    for kind in ("sampled", "paper"):
        network = LeafInst(replace(COMPACT, losses=kind), 1)
        found = network.losses(torch.rand(1, 3, 128, 128), [image])
    assert drawn == [48, cells] and cells > 48
    torch.testing.assert_close(found["box"], box_errors.mean())


def test_a_resnext_is_a_backbone():
    maps = Backbone("resnext50_32x4d", 4, pretrained=False).eval()(torch.zeros(1, 3, 32, 32))
    assert [level.shape[1] for level in maps] == [64, 256, 512, 1024, 2048]


def test_bare_ground_teaches_background_unless_it_is_unlabelled():
    network, pixels = LeafInst(COMPACT, 1), 255 * torch.rand(2, 3, 128, 128)
    assert network.losses(pixels, [labelled()] * 2)["class"] > 0
    unknown = labelled(complete=np.zeros((128, 128), bool))
    assert network.losses(pixels, [unknown] * 2)["class"] == 0


@pytest.mark.parametrize("side", [6, 8, 15, 40, 57, 100, 120])
def test_a_plant_of_any_size_and_position_gets_a_cell(side):
    cells = cell_grid(160, 160, STRIDES)
    for start in range(32):
        image = labelled((start, 31 - start, start + side, 31 - start + side), size_px=160)
        targets = assign(image, cells, STRIDES)
        assert targets.centerness[targets.owner == 0].max() >= 0.49
