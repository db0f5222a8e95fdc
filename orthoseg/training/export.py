"""LeafInst as an ONNX graph, in single precision or in int8."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from orthoseg.networks.backbone import IMAGENET_MEAN, IMAGENET_STD
from orthoseg.networks.build import Network

# Rounding these to 8 bits costs accuracy and saves little: the last layers, and sampling offsets.
_KEPT_IN_FLOAT = (
    "/box/",
    "/box_",
    "/classes",
    "/controller",
    "/mask_branch/output",
    "/deformable",
    "/gate",
)


def _on_blocks(first: nn.Conv2d) -> nn.Module:
    """A 3 x 3 or 7 x 7 convolution of stride 2, remade to read 2 x 2 pixels as 12 channels."""
    outputs, side = first.out_channels, (first.kernel_size[0] + 1) // 2
    taps = pad(first.weight.detach(), (1, 0, 1, 0)).reshape(outputs, 3, side, 2, side, 2)
    remade = nn.Conv2d(12, outputs, side, bias=False)
    remade.weight = nn.Parameter(taps.permute(0, 3, 5, 1, 2, 4).reshape(outputs, 12, side, side))
    before, after = side // 2, side // 2 - 1
    return nn.Sequential(nn.ZeroPad2d((before, after, before, after)), remade)


class _FromBytes(nn.Module):
    """Takes (N, H, W, 3) bytes, as tiles come.

    ONNX Runtime is slow on three channels: standardising them and the first convolution would take
    a fifth of the time. Both are done on blocks of pixels instead, with the same result.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = deepcopy(network).cpu()
        self.network.backbone.standardise = nn.Identity()
        stem = self.network.get_submodule("backbone.stem")
        name, first = next((n, m) for n, m in stem.named_modules() if isinstance(m, nn.Conv2d))
        stem.set_submodule(name, _on_blocks(first))
        mean, std = (torch.tensor(each).repeat(4) for each in (IMAGENET_MEAN, IMAGENET_STD))
        self._gains, self._offsets = torch.diag(1 / (255 * std)), -mean / std

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        count, height, width, _ = images.shape
        blocks = images.reshape(count, height // 2, 2, width // 2, 6).transpose(2, 3)
        standard = linear(blocks.reshape(-1, 12).float(), self._gains, self._offsets)
        pixels = standard.reshape(count, height // 2, width // 2, 12).permute(0, 3, 1, 2)
        maps: tuple[Tensor, ...] = self.network(pixels)
        return maps


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantiser give advice that is of no use to whoever is training."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def export_graph(network: Network) -> bytes:
    """A graph for any batch and image size."""
    side = 2 * network.settings.size_multiple_px
    graph = io.BytesIO()
    with _quietly():
        # The tracing exporter takes a tenth of the time, which counts in a five-minute budget.
        torch.onnx.export(
            _FromBytes(network).eval(),
            (torch.zeros(1, side, side, 3, dtype=torch.uint8),),
            graph,  # type: ignore[arg-type]
            input_names=["images"],
            dynamic_axes={"images": {0: "count", 1: "height", 2: "width"}},
            opset_version=17,
            dynamo=False,
        )
    return graph.getvalue()


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, images: Sequence[NDArray[np.uint8]]) -> None:
        self._feeds = ({"images": image[None]} for image in images)

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        return next(self._feeds, None)


def quantise(graph: bytes, images: Sequence[NDArray[np.uint8]]) -> bytes:
    """The graph in int8, with ranges taken from typical (H, W, 3) `images`."""
    with TemporaryDirectory() as scratch, _quietly():
        raw, prepared, result = (Path(scratch, f"{name}.onnx") for name in ("a", "b", "c"))
        raw.write_bytes(graph)
        quantization.quant_pre_process(raw, prepared, skip_symbolic_shape=True)
        nodes = onnx.load(prepared).graph.node
        quantization.quantize_static(
            prepared,
            result,
            _Calibration(images),
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
            nodes_to_exclude=[n.name for n in nodes if any(p in n.name for p in _KEPT_IN_FLOAT)],
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # 8-bit weights overflow on processors without VNNI
        )
        return result.read_bytes()
