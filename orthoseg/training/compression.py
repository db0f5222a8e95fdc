"""A copy of LeafInst with less work to do and with weights of 7 bits, made to answer the same.

Only the backbone's last stage has channels to spare. Splitting the other convolutions too saves a
sixth of the time, but loses up to a tenth of the plants on ground unlike the typical images.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import pad

from orthoseg.networks.leafinst import outputs
from orthoseg.networks.leafinst.network import LeafInst
from orthoseg.training.low_rank import split
from orthoseg.training.rounding import round_weights

_RANK = 0.875
"""The channels between the halves of a split convolution, as a share of its own."""
_ROUNDED = (
    "backbone.stages",
    "neck",
    "coarser",
    "mask_branch",
    "head.class_tower",
    "head.box_tower.expand",
)
_PIXELS_PER_SAMPLE = 400
_PIXELS_PER_PASS = 300_000
# How much one value counts, where the box or the class of a sure plant has 1.
_FEATURE_WEIGHT, _PARAMETER_WEIGHT = 0.01, 0.1


def _patches(
    maps: Tensor, places: Sequence[Tensor], kernel: Sequence[int], stride: int = 1
) -> Tensor:
    """(places, rows x columns x C): what a kernel covers, at the images, rows and columns given."""
    down, across = ((side - 1) // 2 for side in kernel)
    padded = pad(maps.detach().permute(0, 2, 3, 1), (0, 0, across, across, down, down))
    image, row, col = (each[:, None, None] for each in places)
    rows = row * stride + torch.arange(kernel[0])[:, None]
    return padded[image, rows, col * stride + torch.arange(kernel[1])].flatten(1)


@dataclass
class _Watched:
    """A convolution, with second moments of its inputs and of the answers' gradient."""

    conv: nn.Conv2d
    is_split: bool
    inputs: Any = 0
    slopes: Any = 0

    def sample(self, given: Tensor, slope: Tensor, count: int, chance: torch.Generator) -> None:
        """Mostly where the layer matters to the answers, which is on and around plants."""
        matters = slope.square().sum(1).sqrt()
        shares = (matters + 0.1 * matters.mean() + 1e-20).flatten()
        drawn = torch.multinomial(shares, count, replacement=True, generator=chance)
        places = torch.unravel_index(drawn, matters.shape)
        patches = _patches(given, places, self.conv.kernel_size, self.conv.stride[0])
        self.inputs += patches.T @ patches
        if self.is_split:
            rows = _patches(slope, places, (3, 1)).unflatten(1, (3, -1)).flip(1).flatten(1)
            rows *= (shares.sum() / (count * shares[drawn, None])).sqrt()
            self.slopes += rows.T @ rows


def _random_sum(maps: Sequence[Tensor], chance: torch.Generator) -> Tensor:
    """Of the network's answers: its gradient shows what they depend on."""
    features, *levels = (each * torch.randn(each.shape, generator=chance) for each in maps)
    weights = torch.ones(levels[0].shape[1], 1, 1)
    weights[outputs.CONTROLLER] = _PARAMETER_WEIGHT
    total = _FEATURE_WEIGHT * features.sum()
    for level, plain in zip(levels, maps[1:], strict=True):
        plant = plain[:, outputs.CLASSES].detach().logsumexp(1).sigmoid()
        total = total + (plant.sqrt() * (weights * level).sum(1)).sum()
    return total


@torch.enable_grad()
def _watch(network: LeafInst, images: Sequence[NDArray[np.uint8]]) -> dict[str, _Watched]:
    passed: dict[str, tuple[Tensor, Tensor]] = {}

    def note(name: str, _conv: nn.Module, given: tuple[Tensor], output: Tensor) -> None:
        passed.setdefault(name, (given[0], output))  # Of the head's layers, the finest level.

    # The stem is not watched, so the gradient stops there.
    stem, watched = network.backbone.stem, {}
    last_stage = f"backbone.stages.{len(network.backbone.stages) - 1}."
    hooks = [stem.register_forward_hook(lambda _stem, _given, output: output.requires_grad_())]
    for name, conv in network.named_modules():
        if isinstance(conv, nn.Conv2d) and conv.groups == 1 and name.startswith(_ROUNDED):
            is_plain = conv.kernel_size == (3, 3) and conv.stride == (1, 1)
            watched[name] = _Watched(conv, is_plain and name.startswith(last_stage))
            hooks.append(conv.register_forward_hook(partial(note, name)))
    area, chance = images[0][..., 0].size, torch.Generator().manual_seed(0)
    at_once = max(1, _PIXELS_PER_PASS // area)
    for first in range(0, len(images), at_once):
        batch = torch.from_numpy(np.stack(images[first : first + at_once]))
        total = _random_sum(network(batch.permute(0, 3, 1, 2).float()), chance)
        slopes = torch.autograd.grad(total, [output for _, output in passed.values()])
        count = len(batch) * area // _PIXELS_PER_SAMPLE
        for (name, (given, _)), slope in zip(passed.items(), slopes, strict=True):
            watched[name].sample(given, slope, count, chance)
        passed.clear()
    for hook in hooks:
        hook.remove()
    return watched


@torch.no_grad()
def compressed(network: LeafInst, images: Sequence[NDArray[np.uint8]]) -> LeafInst:
    """`images` are typical (H, W, 3) crops of one size, with plants."""
    network = deepcopy(network).cpu().eval().requires_grad_(False)
    for name, each in _watch(network, images).items():
        if each.is_split:
            rank = round(_RANK * each.conv.out_channels)
            network.set_submodule(name, split(each.conv, each.inputs, each.slopes, rank))
        else:
            round_weights(each.conv, each.inputs)
    return network
