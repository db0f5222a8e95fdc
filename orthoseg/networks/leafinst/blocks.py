"""Layers that LeafInst's parts share."""

from torch import Tensor, nn

Kernel = int | tuple[int, int]


def conv(inputs: int, outputs: int, kernel: Kernel = 3, stride: int = 1) -> nn.Conv2d:
    """A convolution with no bias that keeps the size, or divides it by its stride."""
    height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = ((height - 1) // 2, (width - 1) // 2)
    return nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU."""
    return nn.Sequential(
        conv(inputs, outputs, kernel, stride), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class Residual(nn.Module):
    """ResNet's basic block."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        norm = nn.BatchNorm2d(channels)
        nn.init.constant_(norm.weight, 0.2)
        self.body = nn.Sequential(conv_block(channels, channels), conv(channels, channels), norm)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.body(features)).relu()


class SharedBlock(nn.Module):
    """A layer shared by all pyramid levels, then each level's own batch normalisation, and ReLU.

    Group normalisation, the usual choice in a shared head, would make a plant's score depend on
    the rest of its tile.
    """

    def __init__(self, layer: nn.Module, channels: int, levels: int) -> None:
        super().__init__()
        self.layer = layer
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels) for _ in range(levels))

    def forward(self, features: Tensor, level: int) -> Tensor:
        return self.norms[level](self.layer(features)).relu()


class Tower(nn.Module):
    """Shared blocks in a row, one for each kernel shape."""

    def __init__(self, channels: int, kernels: list[Kernel], levels: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            SharedBlock(conv(channels, channels, kernel), channels, levels) for kernel in kernels
        )

    def forward(self, features: Tensor, level: int) -> Tensor:
        for block in self.blocks:
            features = block(features, level)
        return features
