"""Layers remade to give the same values in shapes that ONNX Runtime's int8 kernels are quick at.

Those kernels keep a pixel's channels together, so neighbouring pixels can be read as the channels
of one at no cost. They read channels in fours, work out 16 at a time, and have no transposed
convolution.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils import fuse_conv_bn_eval

from orthoseg.networks.backbone import IMAGENET_MEAN, IMAGENET_STD

_KERNEL_CHANNELS = 16
MID_GREY = 114
"""Taken from the bytes, so that the rounding of the first weights adds up to little."""


def conv_with(weight: Tensor, bias: Tensor | None, **settings: Any) -> nn.Conv2d:
    outputs, inputs, down, across = weight.shape
    conv = nn.Conv2d(inputs, outputs, (down, across), bias=False, **settings)
    conv.weight = nn.Parameter(weight.contiguous(), requires_grad=False)
    conv.bias = None if bias is None else nn.Parameter(bias, requires_grad=False)
    return conv


def _pixels_apart(wide: Tensor, channels: int, rows: int = 1) -> Tensor:
    """(1, n x channels, h, rows x w) to (1, channels, rows x h, n x w)."""
    in_memory = wide.permute(0, 2, 3, 1)
    return in_memory.reshape(1, rows * in_memory.shape[1], -1, channels).permute(0, 3, 1, 2)


class OnBytes(nn.Module):
    """Standardising, and a first convolution of stride 2, on (1, H, W, 3) bytes as tiles come.

    It reads four pixels as one, and gives two from them. It pads with the colour that would
    standardise to zero.
    """

    def __init__(self, first: nn.Conv2d, after: nn.Module) -> None:
        super().__init__()
        mean, std = (255 * torch.tensor(each) for each in (IMAGENET_MEAN, IMAGENET_STD))
        weight, side = first.weight.detach() / std.view(3, 1, 1), first.kernel_size[0]
        bias = (weight * (MID_GREY - mean).view(3, 1, 1)).sum((1, 2, 3))
        bias += 0 if first.bias is None else first.bias.detach()
        spare = -(side + 2) % 4
        both = torch.cat((pad(weight, (0, 2 + spare)), pad(weight, (2, spare))))
        taps = both.unflatten(3, (-1, 4)).permute(0, 4, 1, 2, 3).flatten(1, 2)
        self.conv = conv_with(taps, bias.repeat(2), stride=(2, 1))
        self.after, self.channels = after, first.out_channels
        self.border, self.right = side // 2, both.shape[3] - 4 - side // 2
        self.colour = mean.round().byte()

    def forward(self, image: Tensor) -> Tensor:
        left, right = (
            self.colour.expand(1, image.shape[1], width, 3) for width in (self.border, self.right)
        )
        image = torch.cat((left, image, right), 2)
        ends = self.colour.expand(1, self.border, image.shape[2], 3)
        image = torch.cat((ends, image, ends), 1)
        fours = image.reshape(1, image.shape[1], -1, 12).permute(0, 3, 1, 2)
        return _pixels_apart(self.after(self.conv(_LessMidGrey.apply(fours))), self.channels)


def on_bytes(stem: nn.Module) -> nn.Sequential:
    """A backbone's stem with `OnBytes` for its first convolution."""
    layers: list[Any] = [layer for layer in stem.modules() if not isinstance(layer, nn.Sequential)]
    conv, norm, relu, *rest = layers
    if not isinstance(norm, nn.BatchNorm2d):
        return nn.Sequential(OnBytes(conv, nn.Identity()), *layers[1:])
    return nn.Sequential(OnBytes(fuse_conv_bn_eval(conv, norm), relu), *rest)


class _LessMidGrey(torch.autograd.Function):
    """Exported as dequantising, so that an int8 graph can take the bytes as they are."""

    @staticmethod
    def forward(_context: Any, image: Tensor) -> Tensor:
        return image.float() - MID_GREY

    @staticmethod
    def symbolic(graph: Any, image: Any) -> Any:
        numbers = torch.tensor(1.0), torch.tensor(MID_GREY, dtype=torch.uint8)
        scale, zero = (graph.op("Constant", value_t=each) for each in numbers)
        return graph.op("DequantizeLinear", image, scale, zero)


class _InPairs(nn.Module):
    """A convolution with few outputs, worked out for two neighbouring pixels at once."""

    def __init__(self, conv: nn.Conv2d, after: nn.Module) -> None:
        super().__init__()
        weight, bias = conv.weight.detach(), conv.get_parameter("bias").detach()
        both = torch.cat((pad(weight, (0, 1)), pad(weight, (1, 0))))
        self.conv = conv_with(both, bias.repeat(2), stride=(1, 2), padding=conv.padding)
        self.after, self.channels = after, conv.out_channels

    def forward(self, features: Tensor) -> Tensor:
        return _pixels_apart(self.after(self.conv(features)), self.channels)


class _Upsampling(nn.Module):
    """A 2 x 2 transposed convolution, as one 1 x 1 convolution for each of its rows."""

    def __init__(self, up: nn.ConvTranspose2d) -> None:
        super().__init__()
        bias, self.channels = up.get_parameter("bias").detach().repeat(2), up.out_channels
        rows = up.weight.detach().permute(2, 3, 1, 0).flatten(1, 2)
        self.rows = nn.ModuleList(conv_with(row[..., None, None], bias) for row in rows)

    def forward(self, features: Tensor) -> Tensor:
        return _pixels_apart(torch.cat([row(features) for row in self.rows], 3), self.channels, 2)


def _is_narrow(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and 2 * layer.out_channels <= _KERNEL_CHANNELS


def remake(module: nn.Module) -> None:
    """Replace the layers of a mask branch that have a quicker form, in place."""
    for name, child in module.named_children():
        layer: Any = child
        if isinstance(layer, nn.ConvTranspose2d):
            setattr(module, name, _Upsampling(layer))
        elif _is_narrow(layer):
            setattr(module, name, _InPairs(layer, nn.Identity()))
        elif isinstance(layer, nn.Sequential) and _is_narrow(layer[0]):
            block: list[Any] = list(layer)
            conv, norm, relu = block
            setattr(module, name, _InPairs(fuse_conv_bn_eval(conv, norm), relu))
        else:
            remake(layer)
