"""LeafInst's neck: the asymptotic feature pyramid, and the plain pyramid that it is set against."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from orthoseg.networks.leafinst.blocks import Residual, conv_block
from orthoseg.networks.settings import LeafInstSettings

_GATE_CHANNELS = 8


def _align(channels: Sequence[int], source: int, target: int) -> nn.Module:
    """Equation 1: bring one level to another's resolution and depth."""
    factor = 1 << abs(target - source)
    if source < target:
        down = nn.Conv2d(channels[source], channels[target], factor, factor, bias=False)
        return nn.Sequential(down, nn.BatchNorm2d(channels[target]), nn.ReLU(inplace=True))
    if source > target:
        up = nn.Upsample(scale_factor=factor, mode="bilinear")
        return nn.Sequential(conv_block(channels[source], channels[target], 1), up)
    return nn.Identity()


class Asff(nn.Module):
    """Equation 2: one level as a sum of all levels, with weights chosen at each position."""

    def __init__(self, channels: Sequence[int], target: int, blocks: int) -> None:
        super().__init__()
        count, depth = len(channels), channels[target]
        self.align = nn.ModuleList(_align(channels, source, target) for source in range(count))
        self.gate = nn.Sequential(
            conv_block(count * depth, count * _GATE_CHANNELS, 1),
            nn.Conv2d(count * _GATE_CHANNELS, count, 1),
        )
        self.refine = nn.Sequential(*(Residual(depth) for _ in range(blocks)))

    def forward(self, maps: list[Tensor]) -> Tensor:
        aligned = [align(level) for align, level in zip(self.align, maps, strict=True)]
        weights = self.gate(torch.cat(aligned, 1)).softmax(1)
        fused = aligned[0] * weights[:, :1]
        for index in range(1, len(aligned)):
            fused = fused + aligned[index] * weights[:, index : index + 1]
        return self.refine(fused)


class Afpn(nn.Module):
    """Fuses the two finest stages, then takes in one coarser stage at a time.

    Takes maps from stride 4 on, and gives maps from stride 8 on.
    """

    def __init__(self, inputs: Sequence[int], settings: LeafInstSettings) -> None:
        super().__init__()
        depths = settings.neck_channels
        self.reduce = nn.ModuleList(
            conv_block(wide, narrow, 1) for wide, narrow in zip(inputs, depths, strict=True)
        )
        self.rounds = nn.ModuleList()
        for count in range(2, len(depths) + 1):
            first = 1 if count == len(depths) else 0  # nothing reads the last stride-4 map
            fusions = (Asff(depths[:count], n, settings.neck_blocks) for n in range(first, count))
            self.rounds.append(nn.ModuleList(fusions))
        self.outputs = nn.ModuleList(conv_block(n, settings.channels, 1) for n in depths[1:])

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        reduced = [reduce(level) for reduce, level in zip(self.reduce, maps, strict=True)]
        fused = reduced[:1]
        for fusions, coarser in zip(self.rounds, reduced[1:], strict=True):
            fused = [fuse([*fused, coarser]) for fuse in fusions.children()]
        return [output(level) for output, level in zip(self.outputs, fused, strict=True)]


class Fpn(nn.Module):
    """The baseline's top-down pyramid, with the inputs and outputs of `Afpn`."""

    def __init__(self, inputs: Sequence[int], settings: LeafInstSettings) -> None:
        super().__init__()
        width = settings.channels
        self.lateral = nn.ModuleList(conv_block(depth, width, 1) for depth in inputs[1:])
        self.outputs = nn.ModuleList(conv_block(width, width) for _ in inputs[1:])

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        levels = [lateral(level) for lateral, level in zip(self.lateral, maps[1:], strict=True)]
        for index in reversed(range(len(levels) - 1)):
            levels[index] = levels[index] + interpolate(levels[index + 1], scale_factor=2.0)
        return [output(level) for output, level in zip(self.outputs, levels, strict=True)]
