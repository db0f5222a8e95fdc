"""A traced graph in int8: each value goes through a quantising and a dequantising node.

ONNX Runtime joins those to its int8 kernels as it loads the graph. Its own quantiser writes the
same form, but takes five times as long, which a teaching of a few minutes cannot spare.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from orthoseg.training.int8_layers import MID_GREY
from orthoseg.training.rounding import WEIGHT_STEPS

_MOVING = {"MaxPool", "Reshape", "Slice", "Transpose"}
"""These only pick values or move them about, so their output has their input's steps."""
_LARGEST_BIAS = 2**30

Steps = tuple[Any, Any]
"""The size of a step, and the number that stands for zero."""


def _ranges(model: onnx.ModelProto, feeds: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The least and the greatest of each map that is worked out. Zero lies between them."""
    # What goes into a ReLU is rounded after it.
    skipped = {node.input[0] for node in model.graph.node if node.op_type == "Relu"}
    names = [
        node.output[0]
        for node in model.graph.node
        if node.op_type not in {"Constant", "Identity", *_MOVING} and node.output[0] not in skipped
    ]
    probed = deepcopy(model)
    del probed.graph.output[:]
    probed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = onnxruntime.InferenceSession(
        probed.SerializeToString(), None, ["CPUExecutionProvider"]
    )
    ranges: dict[str, Any] = {}
    for feed in feeds:
        for name, values in zip(names, session.run(names, feed), strict=True):
            if values.dtype == np.float32 and values.ndim == 4:
                low, high = ranges.get(name, (0, 1e-6))
                ranges[name] = values.min(initial=low), values.max(initial=high)
    return ranges


class _Writer:
    def __init__(self, graph: onnx.GraphProto, ranges: dict[str, Any]) -> None:
        self._ranges = ranges
        self._constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._steps: dict[str, Steps] = {}
        self.stored: list[onnx.TensorProto] = []

    def _store(self, *arrays: Any) -> list[str]:
        names = [f"stored{len(self.stored) + number}" for number in range(len(arrays))]
        self.stored += map(numpy_helper.from_array, map(np.asarray, arrays), names)
        return names

    def _weights(self, conv: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        weights, *bias = (self._constants[name] for name in conv.input[1:])
        given = self._steps[conv.input[0]][0]
        step = np.abs(weights).max((1, 2, 3)).clip(1e-12) / WEIGHT_STEPS
        if bias:  # A channel that has died has a bias and next to no weights.
            step = np.maximum(step, np.abs(bias[0]) / given / _LARGEST_BIAS)
        parts = [(weights, step, np.int8), *((each, step * given, np.int32) for each in bias)]
        for place, (values, size, kind) in enumerate(parts, 1):
            whole = np.rint(values.T / size).T.astype(kind)
            inputs = self._store(whole, size, np.zeros(len(size), kind))
            conv.input[place] = f"{inputs[0]}/float"
            yield helper.make_node("DequantizeLinear", inputs, [conv.input[place]], axis=0)

    def nodes_for(self, node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        name, source = node.output[0], next(iter(node.input), "")
        if node.op_type == "Identity" and source in self._constants:  # The exporter's equal twins.
            self._constants[name] = self._constants[source]
            return
        if node.op_type == "DequantizeLinear":
            self._steps[name] = np.float32(1), np.uint8(MID_GREY)
            yield node
            return
        if node.op_type == "Shape" and source in self._steps:
            node.input[0] = f"{source}/bytes"
        if node.op_type == "Conv":
            yield from self._weights(node)
        if node.op_type in _MOVING and source in self._steps:
            self._steps[name] = self._steps[source]
        elif name in self._ranges:
            low, high = self._ranges[name]
            step = np.float32((high - low) / 255)
            self._steps[name] = step, np.uint8(np.rint(-low / step))
        else:
            yield node
            return
        steps, node.output[0] = self._store(*self._steps[name]), f"{name}/float"
        yield node
        yield helper.make_node("QuantizeLinear", [node.output[0], *steps], [f"{name}/bytes"])
        yield helper.make_node("DequantizeLinear", [f"{name}/bytes", *steps], [name])


def quantise(model: onnx.ModelProto, feeds: Iterable[dict[str, Any]]) -> None:
    """In place, with each map's range taken from typical inputs."""
    graph = model.graph
    writer = _Writer(graph, _ranges(model, feeds))
    nodes = [each for node in deepcopy(graph.node) for each in writer.nodes_for(node)]
    read = {name for node in nodes for name in node.input}
    stored = [each for each in (*graph.initializer, *writer.stored) if each.name in read]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, stored))
