"""The mask branch: top-down concatenation-decoder feature fusion (TCFU), or plain addition."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from orthoseg.networks.leafinst.blocks import conv_block
from orthoseg.networks.leafinst.outputs import MASK_CHANNELS


class _Step(nn.Module):
    """Equation 18: narrow, upsample by a transposed convolution, and join the finer map.

    The finer map is narrowed too, unless `whole_fine`: then the result is `fine` channels deeper.
    Without `concatenate` it is equation 17: upsample bilinearly and add.
    """

    def __init__(
        self, coarse: int, fine: int, width: int, *, concatenate: bool, whole_fine: bool
    ) -> None:
        super().__init__()
        self.concatenate = concatenate
        share = width // 2 if concatenate and not whole_fine else width
        up = (
            nn.ConvTranspose2d(share, share, 2, 2)
            if concatenate
            else nn.Upsample(scale_factor=2, mode="bilinear")
        )
        self.coarse = nn.Sequential(conv_block(coarse, share), up)
        self.fine = nn.Identity() if whole_fine else conv_block(fine, share, 1)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        coarse, fine = self.coarse(coarse), self.fine(fine)
        return torch.cat((coarse, fine), 1) if self.concatenate else coarse + fine


class MaskBranch(nn.Module):
    """Maps from fine to coarse, an octave apart, to (N, 8, h, w) features at the finest."""

    def __init__(
        self,
        inputs: Sequence[int],
        widths: Sequence[int],
        *,
        concatenate: bool,
        whole_fine: bool = False,
    ) -> None:
        """`widths` is the depth of the step at each map but the coarsest."""
        super().__init__()
        fused = [w + fine * whole_fine for w, fine in zip(widths, inputs[:-1], strict=True)]
        coarser = [*fused[1:], inputs[-1]]
        self.steps = nn.ModuleList(
            _Step(coarse, fine, width, concatenate=concatenate, whole_fine=whole_fine)
            for coarse, fine, width in zip(coarser, inputs[:-1], widths, strict=True)
        )
        self.output = nn.Conv2d(fused[0], MASK_CHANNELS, 3, padding=1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        fused = maps[-1]
        for index in reversed(range(len(self.steps))):
            fused = self.steps[index](fused, maps[index])
        return self.output(fused)
