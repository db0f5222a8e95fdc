"""The dynamic anomalous regression head (DARH) and its four DASP branches."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, grid_sample

from orthoseg.networks.leafinst.blocks import SharedBlock, Tower, conv

RESIDUAL_WEIGHT = 0.3


class DeformableConv(nn.Module):
    """A 3 x 3 deformable convolution, as `grid_sample` and a 1 x 1 convolution.

    It equals torchvision's `deform_conv2d`, but trains several times faster on a CPU and exports
    to any ONNX Runtime.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.offsets = nn.Conv2d(channels, 18, 3, padding=1)  # (dx, dy) for each tap
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)
        self.weight = nn.Parameter(conv(9 * channels, channels, 1).weight.detach())
        taps = torch.tensor([(x, y) for y in (-1.0, 0.0, 1.0) for x in (-1.0, 0.0, 1.0)])
        self.taps: Tensor
        self.register_buffer("taps", taps, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        count, channels, height, width = features.shape
        # Positions stay in single precision: half precision cannot tell pixels apart.
        offsets = self.offsets(features).float().reshape(count, 9, 2, height, width)
        shifts = offsets.permute(0, 1, 3, 4, 2) + self.taps.view(1, 9, 1, 1, 2)
        cols = torch.arange(width, device=features.device).view(1, 1, 1, -1) + 0.5
        rows = torch.arange(height, device=features.device).view(1, 1, -1, 1) + 0.5
        x = (shifts[..., 0] + cols) * 2 / width - 1
        y = (shifts[..., 1] + rows) * 2 / height - 1
        grid = torch.stack((x, y), -1).reshape(count, 9 * height, width, 2)
        sampled = grid_sample(features.float(), grid, align_corners=False).to(features.dtype)
        return conv2d(sampled.reshape(count, channels * 9, height, width), self.weight)


class Dasp(nn.Module):
    """Equations 10-15: an equal share of the channels through each shape of convolution."""

    def __init__(self, channels: int, levels: int, *, asymmetric_only: bool) -> None:
        super().__init__()
        self.share = share = channels // (2 if asymmetric_only else 4)
        self.horizontal = Tower(share, [(1, 3), (3, 1)], levels)
        self.vertical = Tower(share, [(3, 1), (1, 3)], levels)
        self.asymmetric_only = asymmetric_only
        if not asymmetric_only:
            self.deep = Tower(share, [3, 3], levels)
            self.deformable = SharedBlock(DeformableConv(share), share, levels)
        self.linear = nn.Conv2d(channels, channels, 1)

    def forward(self, features: Tensor, level: int) -> Tensor:
        square = () if self.asymmetric_only else (self.deep, self.deformable)
        branches = (self.horizontal, self.vertical, *square)
        parts = zip(branches, features.split(self.share, 1), strict=True)
        return self.linear(torch.cat([branch(part, level) for branch, part in parts], 1))


class Darh(nn.Module):
    """Equations 3-5. The inner residual scales the expanded input, as in equation 16."""

    def __init__(
        self,
        channels: int,
        expansion: int,
        levels: int,
        *,
        residuals: bool,
        asymmetric_only: bool = False,
    ) -> None:
        super().__init__()
        wide = channels * expansion
        separable = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
            conv(channels, wide, 1),
        )
        self.expand = SharedBlock(separable, wide, levels)
        self.dasp = Dasp(wide, levels, asymmetric_only=asymmetric_only)
        self.restore = SharedBlock(conv(wide, channels, 1), channels, levels)
        self.residuals = residuals

    def forward(self, features: Tensor, level: int) -> Tensor:
        expanded = self.expand(features, level)
        mixed = self.dasp(expanded, level)
        if not self.residuals:
            return self.restore(mixed, level)
        return RESIDUAL_WEIGHT * features + self.restore(RESIDUAL_WEIGHT * expanded + mixed, level)
