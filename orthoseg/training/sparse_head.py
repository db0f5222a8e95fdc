"""LeafInst's head for export: boxes and mask parameters only where the class map sees a plant.

On most ground that is a few cells in a hundred. Each convolution is worked out at those cells, and
as far around them as the later ones read, so the values are those of the whole map.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, max_pool2d, pad
from torch.nn.utils import fuse_conv_bn_eval

from orthoseg.networks.leafinst.blocks import Tower
from orthoseg.networks.leafinst.darh import RESIDUAL_WEIGHT, Darh, DeformableConv
from orthoseg.networks.leafinst.network import Head


class _Cells:
    """The cells of a map that lie within `reach` of the chosen ones, in the order of its rows."""

    def __init__(self, chosen: Tensor, reach: int) -> None:
        """`chosen` is (1, 1, h, w), of ones and zeros."""
        self.height, self.width = chosen.shape[2:]
        self.near = max_pool2d(chosen, 2 * reach + 1, 1, reach) if reach else chosen
        self.index = self.near.flatten().nonzero().flatten()
        self.rows = torch.div(self.index, self.width, rounding_mode="trunc")
        self.cols = self.index - self.rows * self.width

    def pick(self, features: Tensor) -> Tensor:
        """(1, C, h, w) to (cells, C)."""
        return features.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, self.index)

    def among(self, wider: "_Cells") -> Tensor:
        """(cells, 9): each cell's neighbours as rows of `wider`, from 1. Off the map it is 0."""
        is_near = pad(wider.near, (1, 1, 1, 1)).flatten().long()
        across = self.width + 2
        steps = torch.arange(3).view(3, 1) * across + torch.arange(3)
        corners = self.rows * across + self.cols
        return (is_near.cumsum(0) * is_near)[corners[:, None] + steps.view(1, 9)]


class _Rings:
    """The chosen cells at reach 0, and ever more of their surroundings."""

    def __init__(self, chosen: Tensor, widest: int) -> None:
        self.cells = [_Cells(chosen, reach) for reach in range(widest + 1)]
        self.neighbours = [a.among(b) for a, b in pairwise(self.cells)]


class _Conv(nn.Module):
    """A convolution of up to 3 x 3, at the cells of `reach`. Over 1 x 1 it reads one ring more."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        down, across = (slice(0, 3) if side == 3 else slice(1, 2) for side in conv.kernel_size)
        self.taps = torch.arange(9).view(3, 3)[down, across].flatten()
        self.weight = conv.weight.detach().permute(2, 3, 1, 0).flatten(0, 2).contiguous()
        self.bias = conv.get_parameter("bias").detach()

    def forward(self, values: Tensor, rings: _Rings, reach: int) -> Tensor:
        if self.taps.numel() > 1:
            neighbours = rings.neighbours[reach].index_select(1, self.taps)
            values = pad(values, (0, 0, 1, 0))[neighbours].flatten(1)
        return torch.addmm(self.bias, values, self.weight)


def _folded(block: Any, level: int) -> _Conv:
    return _Conv(fuse_conv_bn_eval(block.layer, block.norms[level]))


class _Tower(nn.Module):
    """From the cells of reach `depth` + 1 to those of reach 1."""

    def __init__(self, tower: Tower, level: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(_folded(block, level) for block in tower.blocks)
        self.depth = len(self.convs)

    def forward(self, features: Tensor, rings: _Rings) -> Tensor:
        values = rings.cells[self.depth + 1].pick(features)
        for done, conv in enumerate(self.convs):
            values = conv(values, rings, self.depth - done).relu()
        return values


class _Deformable(nn.Module):
    """At the cells of reach 1. Its taps may fall anywhere, so they sample the whole map."""

    def __init__(self, block: Any, level: int) -> None:
        super().__init__()
        layer: DeformableConv = block.layer
        mix = nn.Conv2d(layer.weight.shape[1], layer.weight.shape[0], 1, bias=False).eval()
        mix.weight = layer.weight
        self.mix = _Conv(fuse_conv_bn_eval(mix, block.norms[level]))
        self.offsets, self.taps = _Conv(layer.offsets), layer.taps.flatten()

    def forward(self, features: Tensor, rings: _Rings) -> Tensor:
        cells = rings.cells[1]
        shifts = (self.offsets(rings.cells[2].pick(features), rings, 1) + self.taps).t() + 0.5
        x = (shifts[0::2] + cells.cols) * 2 / cells.width - 1
        y = (shifts[1::2] + cells.rows) * 2 / cells.height - 1
        sampled = grid_sample(features, torch.stack((x, y), -1)[None], align_corners=False)
        return self.mix(sampled.flatten(0, 2).t(), rings, 1).relu()


class _Darh(nn.Module):
    """What follows `Darh.expand`, at the cells of reach 1."""

    def __init__(self, darh: Darh, level: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            _Tower(branch, level) if isinstance(branch, Tower) else _Deformable(branch, level)
            for branch in darh.dasp.children()
            if branch is not darh.dasp.linear
        )
        self.share = darh.dasp.linear.in_channels // len(self.branches)
        self.linear, self.restore = _Conv(darh.dasp.linear), _folded(darh.restore, level)
        self.residuals = darh.residuals
        self.depth = len(darh.dasp.horizontal.blocks)

    def forward(self, features: Tensor, expanded: Tensor, rings: _Rings) -> Tensor:
        parts = [
            branch(expanded[:, number * self.share : (number + 1) * self.share], rings)
            for number, branch in enumerate(self.branches)
        ]
        mixed, cells = self.linear(torch.cat(parts, 1), rings, 1), rings.cells[1]
        if not self.residuals:
            return self.restore(mixed, rings, 1).relu()
        restored = self.restore(RESIDUAL_WEIGHT * cells.pick(expanded) + mixed, rings, 1).relu()
        return RESIDUAL_WEIGHT * cells.pick(features) + restored


def whole_maps(head: Head, features: Tensor, level: int) -> tuple[Tensor, ...]:
    """What is worked out at every cell of a (1, C, h, w) pyramid level, for `SparseLevel`."""
    for_classes = head.class_tower(features, level)
    expanded = [head.box_tower.expand(features, level)] if isinstance(head.box_tower, Darh) else []
    return head.classes(for_classes), for_classes, features, *expanded


class SparseLevel(nn.Module):
    """`whole_maps` to a row for each cell whose chance of a plant is `least_chance` or more.

    A row is the cell's channels of the output map, then its column and row.
    """

    def __init__(self, head: Head, level: int) -> None:
        super().__init__()
        tower: Any = head.box_tower
        self.tower = _Darh(tower, level) if isinstance(tower, Darh) else _Tower(tower, level)
        self.box, self.controller, self.classes = map(
            _Conv, (head.box, head.controller, head.classes)
        )

    def forward(
        self, least_chance: Tensor, logits: Tensor, for_classes: Tensor, *for_boxes: Tensor
    ) -> Tensor:
        odds = logits.exp().sum(1, keepdim=True)
        is_chosen = odds >= least_chance / (1 - least_chance)
        rings = _Rings(is_chosen.float(), self.tower.depth + 1)
        shape, chosen = self.tower(*for_boxes, rings), rings.cells[0]
        own_rows = rings.neighbours[0][:, 4] - 1
        columns = (
            self.box(shape, rings, 0),
            self.controller(shape[own_rows], rings, 0),
            # Again, since the map that chose the cells may be rounded to 8 bits.
            self.classes(rings.cells[1].pick(for_classes), rings, 0),
            torch.stack((chosen.cols, chosen.rows), 1).float(),
        )
        return torch.cat(columns, 1)
