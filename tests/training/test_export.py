from dataclasses import replace

import numpy as np
import pytest
import torch

from orthoseg.datasets.generated.field import generate_field
from orthoseg.networks.leafinst.network import LeafInst
from orthoseg.networks.settings import COMPACT
from orthoseg.segment.folder import find_folder, read_settings
from orthoseg.segment.leafinst import LeafInstSegmenter, detections
from orthoseg.segment.onnx_backend import OnnxForward
from orthoseg.segment.torch_backend import TorchForward, load_network
from orthoseg.training.export import export_graph
from orthoseg.training.low_rank import split
from orthoseg.training.rounding import WEIGHT_STEPS, round_weights


@pytest.mark.parametrize(
    ("head", "backbone"), [(None, None), ("plain", "resnet18d"), ("asymmetric", "resnet50_gn")]
)
def test_the_graph_gives_the_networks_values_at_the_cells_asked_for(head, backbone):
    torch.manual_seed(0)
    if head:
        settings = replace(COMPACT, neck="fpn", head=head, fusion="add", mask_stride=4, levels=2)
        network = LeafInst(replace(settings, backbone=backbone), 3).eval()
    else:
        network = load_network(find_folder("plants"), read_settings(find_folder("plants")))
    exported, eager = (
        LeafInstSegmenter(forward, network.settings, [], 0.4)
        for forward in (OnnxForward(export_graph(network)), TorchForward(network))
    )
    field = generate_field(np.random.default_rng(1), 160, plant_size_px=(20, 30)).pixels()
    images, strides = np.stack([field[:96], field[64:]]), network.settings.strides
    for index, (features, *levels) in enumerate(eager.maps(images)):
        scores = np.sort(detections(levels, strides, 0).scores)
        gap = np.argmax(np.diff(scores[-40:-5])) - 40
        for least in (0, scores[gap : gap + 2].mean(), 0.999):
            theirs, *cells = exported.maps(images, least)[index]
            found, wanted = detections(cells, strides, least), detections(levels, strides, least)
            for name, values in vars(wanted).items():
                np.testing.assert_allclose(getattr(found, name), values, rtol=0.01, atol=0.02)
        assert not sum(map(len, cells))
        np.testing.assert_allclose(theirs, features, atol=0.05)


def smooth_layer():
    """A convolution, inputs that vary in few ways, and their moments."""
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(16, 16, 3, padding=1).requires_grad_(False)
    inputs = (torch.randn(40, 20, 20, 3) @ torch.randn(3, 16)).permute(0, 3, 1, 2)
    patches = inputs.unfold(2, 3, 1).unfold(3, 3, 1).permute(0, 2, 3, 4, 5, 1).reshape(-1, 144)
    return conv, inputs, patches.T @ patches


def test_rounded_weights_lie_on_the_steps_and_err_less_than_the_nearest():
    conv, inputs, moments = smooth_layer()
    wanted, step = conv(inputs), conv.weight.abs().amax((1, 2, 3), keepdim=True) / WEIGHT_STEPS
    nearest = torch.conv2d(inputs, (conv.weight / step).round() * step, conv.bias, padding=1)
    round_weights(conv, moments)
    torch.testing.assert_close(conv.weight / step, (conv.weight / step).round())
    assert (conv(inputs) - wanted).std() < 0.5 * (nearest - wanted).std()


def test_a_split_keeps_what_the_inputs_use():
    conv, inputs, moments = smooth_layer()
    halves = split(conv, moments, torch.eye(48), 14)
    assert (halves(inputs) - conv(inputs)).std() < 0.02 * conv(inputs).std()
