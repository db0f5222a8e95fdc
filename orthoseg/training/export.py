"""LeafInst as an ONNX graph, in single precision or in int8.

The graph takes one (1, H, W, 3) image of bytes, of any size, and the least chance of a plant that
is of interest. It gives (1, h, w, 8) mask features, and each level's rows of `SparseLevel`.
"""

import io
import warnings
from collections.abc import Sequence
from copy import deepcopy
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from orthoseg.networks.leafinst.network import LeafInst
from orthoseg.segment.onnx_backend import IMAGE, LEAST_CHANCE
from orthoseg.training.compression import compressed
from orthoseg.training.int8_graph import quantise
from orthoseg.training.int8_layers import on_bytes, remake
from orthoseg.training.sparse_head import SparseLevel, whole_maps

_CROPS_FOR_RANGES = 16
"""More would only add rarer extremes, and so coarsen the steps."""


class _Dense(nn.Module):
    """The image to the mask features and each level's `whole_maps`: the part for int8."""

    def __init__(self, network: LeafInst) -> None:
        super().__init__()
        self.network = network = deepcopy(network)
        network.backbone.standardise = nn.Identity()
        network.backbone.stem = on_bytes(network.backbone.stem)
        remake(network.mask_branch)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        features, pyramid = self.network.features(image)
        maps = (whole_maps(self.network.head, each, level) for level, each in enumerate(pyramid))
        return features.permute(0, 2, 3, 1), *chain(*maps)


class _Sparse(nn.Module):
    def __init__(self, network: LeafInst) -> None:
        super().__init__()
        levels = range(network.settings.levels)
        self.levels = nn.ModuleList(SparseLevel(network.head, level) for level in levels)

    def forward(self, least_chance: Tensor, *maps: Tensor) -> tuple[Tensor, ...]:
        each = len(maps) // len(self.levels)
        return tuple(
            level(least_chance, *maps[number * each : (number + 1) * each])
            for number, level in enumerate(self.levels)
        )


def _traced(
    part: nn.Module, inputs: dict[str, Tensor], outputs: list[str], sized: dict[str, list[int]]
) -> onnx.ModelProto:
    """`sized` names the axes that vary with the image."""
    graph = io.BytesIO()
    # The tracing exporter takes a tenth of the time, which counts in a five-minute budget.
    torch.onnx.export(
        part.eval(),
        tuple(inputs.values()),
        graph,  # type: ignore[arg-type]
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes=sized,
        opset_version=17,
        dynamo=False,
    )
    return onnx.load_from_string(graph.getvalue())


def _simplified(model: onnx.ModelProto) -> bytes:
    """With the work done that ONNX Runtime would repeat at each load, and that suits any CPU."""
    with TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(Path(scratch, "graph.onnx"))
        options.log_severity_level = 3
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        simple = onnx.load(options.optimized_model_filepath)
    # It lists all sets of operators that it knows, of which an older release would refuse some.
    used = {node.domain for node in simple.graph.node}
    sets = [each for each in simple.opset_import if each.domain in used]
    del simple.opset_import[:], simple.graph.value_info[:]
    simple.opset_import.extend(sets)
    return bytes(simple.SerializeToString())


def export_graph(network: LeafInst, typical: Sequence[NDArray[np.uint8]] = ()) -> bytes:
    """In single precision; or in int8, fitted to `typical` (H, W, 3) crops of one size."""
    network = compressed(network, typical) if len(typical) else deepcopy(network).cpu().eval()
    dense, side = _Dense(network), 2 * network.settings.size_multiple_px
    image = torch.zeros(1, side, side, 3, dtype=torch.uint8)
    # The exporter gives advice that is of no use to whoever is training.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        maps = {f"map{number}": each for number, each in enumerate(dense(image)[1:])}
        sized = {name: [2, 3] for name in maps}
        first = _traced(
            dense, {IMAGE: image}, ["features", *maps], sized | {IMAGE: [1, 2], "features": [1, 2]}
        )
        if len(typical):
            quantise(first, ({IMAGE: crop[None]} for crop in typical[:_CROPS_FOR_RANGES]))
        levels = [f"level{level}" for level in range(network.settings.levels)]
        second = _traced(_Sparse(network), {LEAST_CHANCE: torch.tensor(0.0), **maps}, levels, sized)
    second = onnx.compose.add_prefix(second, "cells", rename_inputs=False, rename_outputs=False)
    read = [(each.name, each.name) for each in second.graph.input if each.name in maps]
    whole = onnx.compose.merge_graphs(
        first.graph, second.graph, read, outputs=["features", *levels]
    )
    first.graph.CopyFrom(whole)
    return _simplified(first)
