"""A copy of LeafInst with less work to do and with weights of 7 bits, made to answer the same.

The 3 x 3 convolutions of the backbone and neck, which are most of the work, are split where that
costs least. Careful rounding wins back about as much as the splitting loses.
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
from orthoseg.training.int8_layers import KERNEL_CHANNELS
from orthoseg.training.low_rank import Factors, choose_ranks
from orthoseg.training.rounding import round_weights

_WORK_LEFT = 0.62
"""Of the convolutions that may be split."""
_TRUNK = ("backbone.stages", "neck")
_KEPT_WHOLE = "backbone.stages.0"
"""Its faint edges ride on large, even values, and would be lost to rounding between the halves."""
_ROUNDED = (*_TRUNK, "coarser", "mask_branch", "head.class_tower", "head.box_tower.expand")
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
    may_split: bool
    inputs: Any = 0
    slopes: Any = 0
    cells: int = 0

    def sample(self, given: Tensor, slope: Tensor, count: int, chance: torch.Generator) -> None:
        """Mostly where the layer matters to the answers, which is on and around plants."""
        matters = slope.square().sum(1).sqrt()
        shares = (matters + 0.1 * matters.mean() + 1e-20).flatten()
        drawn = torch.multinomial(shares, count, replacement=True, generator=chance)
        places = torch.unravel_index(drawn, matters.shape)
        patches = _patches(given, places, self.conv.kernel_size, self.conv.stride[0])
        self.inputs += patches.T @ patches
        if self.may_split:
            rows = _patches(slope, places, (3, 1)).unflatten(1, (3, -1)).flip(1).flatten(1)
            rows *= (shares.sum() / (count * shares[drawn, None])).sqrt()
            self.slopes += rows.T @ rows
            self.cells = matters[0].numel()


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
    hooks = [stem.register_forward_hook(lambda _stem, _given, output: output.requires_grad_())]
    for name, conv in network.named_modules():
        if isinstance(conv, nn.Conv2d) and conv.groups == 1 and name.startswith(_ROUNDED):
            is_plain = conv.kernel_size == (3, 3) and conv.stride == (1, 1)
            is_in_trunk = name.startswith(_TRUNK) and not name.startswith(_KEPT_WHOLE)
            watched[name] = _Watched(conv, is_plain and is_in_trunk)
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


def _split_stem(backbone: Any, images: Sequence[NDArray[np.uint8]]) -> None:
    """A row of a 7 x 7 kernel holds 21 values, of which 16 mixtures tell all but noise."""
    conv, norm, _ = backbone.stem
    if getattr(conv, "kernel_size", None) != (7, 7):
        return
    pixels = backbone.standardise(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).float())
    patches = pixels.unfold(2, 7, 11).unfold(3, 7, 11).permute(0, 2, 3, 4, 5, 1).reshape(-1, 147)
    gains = norm.weight**2 / (norm.running_var + norm.eps)
    factors = Factors(conv, patches.T @ patches, torch.diag(gains.repeat(7)))
    backbone.stem[0] = factors.split(KERNEL_CHANNELS)


@torch.no_grad()
def compressed(network: LeafInst, images: Sequence[NDArray[np.uint8]]) -> LeafInst:
    """`images` are typical (H, W, 3) crops of one size, with plants."""
    network = deepcopy(network).cpu().eval().requires_grad_(False)
    watched = _watch(network, images)
    factors = {
        name: Factors(each.conv, each.inputs, each.slopes)
        for name, each in watched.items()
        if each.may_split
    }
    choices = [each.choices(watched[name].cells) for name, each in factors.items()]
    ranks = dict(zip(factors, choose_ranks(choices, _WORK_LEFT), strict=True))
    for name, each in watched.items():
        if ranks.get(name):
            network.set_submodule(name, factors[name].split(ranks[name]))
        else:
            round_weights(each.conv, each.inputs)
    _split_stem(network.backbone, images)
    return network
