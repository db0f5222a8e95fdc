"""LeafInst assembled: backbone, neck, shared head and mask branch."""

from collections.abc import Sequence
from math import log

import torch
from torch import Tensor, nn

from orthoseg.datasets.records import LabelledImage
from orthoseg.networks.backbone import Backbone
from orthoseg.networks.leafinst.afpn import Afpn, Fpn
from orthoseg.networks.leafinst.blocks import Kernel, Tower, conv_block
from orthoseg.networks.leafinst.darh import Darh
from orthoseg.networks.leafinst.losses import leafinst_losses
from orthoseg.networks.leafinst.outputs import MASK_PARAMETERS
from orthoseg.networks.leafinst.tcfu import MaskBranch
from orthoseg.networks.settings import LeafInstSettings

_PRIOR_SCORE = 0.02


def _starting_mask_head() -> Tensor:
    """Parameters that draw a blob filling the box, so that masks are useful from the first step."""
    parameters = torch.zeros(MASK_PARAMETERS)
    parameters[:64].view(8, 8)[4:] = 0.3 * torch.randn(4, 8)
    parameters[64:72] = torch.tensor([1.0, 0, -1, 0, 0, 1, 0, -1])
    parameters[88:152] = torch.eye(8).flatten()
    parameters[160:] = torch.tensor([-2.0, -2, -2, -2, 1, -1, 1, -1, 2.2])
    return parameters


class Head(nn.Module):
    """One pyramid level to its output map (see `outputs`)."""

    def __init__(self, settings: LeafInstSettings, class_count: int) -> None:
        super().__init__()
        width, levels = settings.channels, settings.levels
        kernels: list[Kernel] = [3] * settings.tower_depth
        self.class_tower = Tower(width, kernels, levels)
        self.box_tower: nn.Module = (
            Tower(width, kernels, levels)
            if settings.head == "plain"
            else Darh(
                width,
                settings.expansion,
                levels,
                residuals=settings.head == "darh",
                asymmetric_only=settings.head == "asymmetric",
            )
        )
        self.classes = nn.Conv2d(width, class_count, 3, padding=1)
        self.box = nn.Conv2d(width, 5, 3, padding=1)
        self.controller = nn.Conv2d(width, MASK_PARAMETERS, 1)
        biases: tuple[float | Tensor, ...] = (
            log(_PRIOR_SCORE / (1 - _PRIOR_SCORE)),
            0.0,
            _starting_mask_head(),
        )
        with torch.no_grad():
            for layer, bias in zip((self.classes, self.box, self.controller), biases, strict=True):
                layer.weight.normal_(std=0.01)
                layer.get_parameter("bias")[:] = bias

    def forward(self, features: Tensor, level: int) -> Tensor:
        shape = self.box_tower(features, level)
        classes = self.classes(self.class_tower(features, level))
        return torch.cat((self.box(shape), self.controller(shape), classes), 1)


class LeafInst(nn.Module):
    """(N, 3, H, W) RGB in 0-255 to the mask features, then one output map per level.

    H and W are multiples of `settings.size_multiple_px`.
    """

    def __init__(
        self, settings: LeafInstSettings, class_count: int, *, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.settings = settings
        stages, width = len(settings.neck_channels), settings.channels
        self.backbone = Backbone(settings.backbone, stages, pretrained=pretrained)
        neck = Afpn if settings.neck == "afpn" else Fpn
        self.neck = neck(self.backbone.channels[1:], settings)
        self.coarser = nn.ModuleList(
            conv_block(width, width, stride=2) for _ in range(settings.levels - stages + 1)
        )
        self.head = Head(settings, class_count)

        # Below stride 8 the mask branch goes on through the backbone's own maps, narrowing.
        self.details = {2: slice(0, 2), 4: slice(1, 2), 8: slice(0, 0)}[settings.mask_stride]
        self.fused_levels = min(3, stages - 1)
        fusion = settings.fusion_channels
        self.mask_branch = MaskBranch(
            [*self.backbone.channels[self.details], *[width] * self.fused_levels],
            [*[fusion // 2, fusion][self.details], *[fusion] * (self.fused_levels - 1)],
            concatenate=settings.fusion != "add",
            whole_fine=settings.fusion == "tcfu_paper",
        )

    def features(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The mask features, and the pyramid that the head reads."""
        maps = self.backbone(images)
        pyramid = self.neck(maps[1:])
        for coarser in self.coarser:
            pyramid.append(coarser(pyramid[-1]))
        return self.mask_branch([*maps[self.details], *pyramid[: self.fused_levels]]), pyramid

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features, pyramid = self.features(images)
        return features, *(self.head(level, index) for index, level in enumerate(pyramid))

    def losses(self, pixels: Tensor, images: Sequence[LabelledImage]) -> dict[str, Tensor]:
        """The four losses, unweighted, for `pixels` and the `images` that they came from."""
        maps = self(pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            every_cell = self.settings.losses == "paper"
            return leafinst_losses(maps, images, self.settings.strides, every_cell=every_cell)
