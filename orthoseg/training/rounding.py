"""Weights rounded to 7 bits so that the errors cancel on typical inputs.

After GPTQ (Frantar and others, 2023). Rounding each weight to its nearest step is nearly all of
what a plain int8 graph loses.
"""

import numpy as np
import torch
from torch import Tensor, nn

WEIGHT_STEPS = 64
"""On each side of zero. Weights of 8 bits would overflow on processors without VNNI."""
_BLOCK = 64
_DOUBT_PER_INPUT = 3e-5
"""The more inputs there are, the less surely a sample shows how they go together."""


def steadied(moments: Tensor) -> Tensor:
    """Second moments, with room for images unlike those that they were taken from."""
    own = moments.diagonal()
    return moments + torch.diag(_DOUBT_PER_INPUT * len(own) * (own + 0.05 * own.mean()) + 1e-20)


def round_weights(conv: nn.Conv2d, moments: Tensor) -> None:
    """In place. `moments` are of the kernel's rows x columns x channels of input.

    Input by input, the error is made up for by the weights that are not yet rounded.
    """
    laid_out = conv.weight.detach().permute(0, 2, 3, 1)
    weights = laid_out.flatten(1)
    largest, at = weights.abs().max(1, keepdim=True)
    step = largest.clamp(1e-12) / WEIGHT_STEPS
    left = (weights / step).T.contiguous().numpy()
    # The graph takes each output's step from its largest weight, so that one must stay.
    pinned = (torch.zeros_like(weights).scatter(1, at, WEIGHT_STEPS) * weights.sign()).T.numpy()
    lowest, highest = (np.where(pinned, pinned, end) for end in (-WEIGHT_STEPS, WEIGHT_STEPS))
    backwards = torch.linalg.cholesky(steadied(moments).flip(0, 1)).flip(0, 1)
    carried = (backwards / backwards.diagonal()).T.contiguous().numpy()
    errors, steps = np.zeros_like(left), np.empty_like(left)
    for start in range(0, len(left), _BLOCK):
        block = slice(start, start + _BLOCK)
        wanted = left[block] + carried[block, :start] @ errors[:start]
        for row, own in enumerate(wanted, start):
            value = own + carried[row, start:row] @ errors[start:row]
            steps[row] = np.minimum(np.maximum(np.rint(value), lowest[row]), highest[row])
            errors[row] = left[row] - steps[row]
    laid_out.copy_((torch.from_numpy(steps).T * step).reshape(laid_out.shape))
