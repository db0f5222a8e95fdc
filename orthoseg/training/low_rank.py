"""A 3 x 3 convolution as one along rows and one down columns, with few channels between them.

After Jaderberg, Vedaldi and Zisserman (2014). Here the channels that go are those which least
change the network's answers on typical images.
"""

import torch
from torch import Tensor, nn

from orthoseg.training.int8_layers import conv_with
from orthoseg.training.rounding import round_weights, steadied


def split(whole: nn.Conv2d, inputs: Tensor, slopes: Tensor, rank: int) -> nn.Sequential:
    """The two convolutions, with their weights rounded. `whole` has stride 1.

    They are fitted to second moments: of the inputs under its kernel, and of the answers' gradient
    over three rows of outputs, from the bottom up.
    """
    by_rows = inputs.unflatten(1, (3, -1)).unflatten(0, (3, -1)).transpose(1, 2)
    in_a_row = by_rows.diagonal().mean(-1)
    of_slopes = torch.linalg.cholesky(steadied(slopes))
    weights = of_slopes.T @ whole.weight.permute(2, 0, 3, 1).flatten(0, 1).flatten(1)
    whitened = weights @ torch.linalg.cholesky(steadied(in_a_row))
    _, directions = torch.linalg.eigh(whitened @ whitened.T)
    # Turned at random, so that the channels are of a size and one 8-bit scale suits them all.
    turn, _ = torch.linalg.qr(torch.randn(rank, rank, generator=torch.Generator().manual_seed(0)))
    kept = directions[:, -rank:] @ turn
    first = kept.T @ weights
    second = torch.linalg.solve_triangular(of_slopes.T, kept, upper=True)
    spread = float(first.std()) or 1.0  # A layer's weights may all be zero.
    first, second = first / spread, second * spread
    across = conv_with(first.reshape(rank, 1, 3, -1).permute(0, 3, 1, 2), None, padding=(0, 1))
    down = conv_with(second.reshape(3, -1, 1, rank).permute(1, 3, 0, 2), whole.bias, padding=(1, 0))
    round_weights(across, in_a_row)
    round_weights(down, (first @ by_rows @ first.T).transpose(1, 2).reshape(3 * rank, -1))
    return nn.Sequential(across, down)
