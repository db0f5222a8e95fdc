"""A square convolution as one along rows and one down columns, with few channels between them.

After Jaderberg, Vedaldi and Zisserman (2014). Here the channels that go are those which least
change the network's answers on typical images.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from orthoseg.training.int8_layers import KERNEL_CHANNELS, conv_with
from orthoseg.training.rounding import round_weights, steadied

_OUTPUT_COST = 40
"""Rounding and storing one value takes as long as this many products."""


class Choice(NamedTuple):
    rank: int
    """0 for no split."""
    work: float
    error: float


class Factors:
    """One square convolution's components, the weightiest first."""

    def __init__(self, conv: nn.Conv2d, inputs: Tensor, slopes: Tensor) -> None:
        """From second moments: of the inputs under its kernel, and of the answers' gradient over
        as many rows of outputs, from the bottom up.
        """
        self._conv, side = conv, conv.kernel_size[0]
        self._by_rows = inputs.unflatten(1, (side, -1)).unflatten(0, (side, -1)).transpose(1, 2)
        self._in_a_row = self._by_rows.diagonal().mean(-1)
        self._of_slopes = torch.linalg.cholesky(steadied(slopes))
        self._weights = self._of_slopes.T @ conv.weight.permute(2, 0, 3, 1).flatten(0, 1).flatten(1)
        whitened = self._weights @ torch.linalg.cholesky(steadied(self._in_a_row))
        errors, directions = torch.linalg.eigh(whitened @ whitened.T)
        self._errors, self._directions = errors.flip(0), directions.flip(1)

    def choices(self, cells: int) -> list[Choice]:
        """For a 3 x 3 convolution of stride 1 at so many cells. The first leaves it whole."""
        inputs, outputs = self._conv.in_channels, self._conv.out_channels
        per_rank = cells * (3 * (inputs + outputs) + _OUTPUT_COST)
        ranks = range(KERNEL_CHANNELS, 3 * min(inputs, outputs) // 2, KERNEL_CHANNELS)
        split = [Choice(rank, rank * per_rank, float(self._errors[rank:].sum())) for rank in ranks]
        return [Choice(0, cells * 9 * inputs * outputs, 0.0), *split]

    def split(self, rank: int) -> nn.Sequential:
        """The two convolutions, with their weights rounded."""
        whole, (side, _), (stride, _) = self._conv, self._conv.kernel_size, self._conv.stride
        # Turned at random, so that the channels are of a size and one 8-bit scale suits them all.
        chance = torch.Generator().manual_seed(0)
        turn, _ = torch.linalg.qr(torch.randn(rank, rank, generator=chance))
        kept = self._directions[:, :rank] @ turn
        first = kept.T @ self._weights
        second = torch.linalg.solve_triangular(self._of_slopes.T, kept, upper=True)
        spread = float(first.std()) or 1.0  # A layer's weights may all be zero.
        first, second = first / spread, second * spread
        across = conv_with(
            first.reshape(rank, 1, side, -1).permute(0, 3, 1, 2),
            None,
            stride=(1, stride),
            padding=(0, side // 2),
        )
        down = conv_with(
            second.reshape(side, -1, 1, rank).permute(1, 3, 0, 2),
            whole.bias,
            stride=(stride, 1),
            padding=(side // 2, 0),
        )
        between = (first @ self._by_rows @ first.T).transpose(1, 2).reshape(side * rank, -1)
        round_weights(across, self._in_a_row)
        round_weights(down, between)
        return nn.Sequential(across, down)


def choose_ranks(choices: Sequence[Sequence[Choice]], share: float) -> list[int]:
    """For each layer, the rank that brings their work down to `share` with the least error."""
    chosen = [each[0] for each in choices]
    allowed = share * sum(each.work for each in chosen)
    while sum(each.work for each in chosen) > allowed:
        cuts = [
            ((other.error - now.error) / (now.work - other.work), layer, other)
            for layer, now in enumerate(chosen)
            for other in choices[layer]
            if other.work < now.work
        ]
        if not cuts:
            break
        _, layer, cheapest = min(cuts)
        chosen[layer] = cheapest
    return [each.rank for each in chosen]
