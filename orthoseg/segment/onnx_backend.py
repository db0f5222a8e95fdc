"""An exported LeafInst in ONNX Runtime: the CPU's fast path, which needs no torch."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from orthoseg.cores import allowed_cores

IMAGE, LEAST_CHANCE = "image", "least_chance"


class OnnxForward:
    """Runs a graph from `training.export`, given as its file's bytes."""

    def __init__(self, graph: bytes) -> None:
        self._graph = graph
        self._gives_whole_maps = len(self._session.get_inputs()) == 1

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        # For a program that imported ONNX Runtime before orthoseg, and for Windows' own tracing.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # A plan for each shape of tile takes memory, and saves no time.
        options.enable_mem_pattern = False
        # Idle threads must sleep, since reading and outlining share the cores with the network.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Two tiles at once fill two cores. Sharing out each of their steps too takes 5% longer.
        if (cores := allowed_cores()) <= 2:
            options.intra_op_num_threads = 1
        # Left to itself it takes each physical core, also those meant for other processes.
        elif cores != os.cpu_count():
            options.intra_op_num_threads = cores
        return onnxruntime.InferenceSession(self._graph, options, ["CPUExecutionProvider"])

    def rest(self) -> None:
        """A session keeps all the memory that it ever needed. The next call starts a new one."""
        vars(self).pop("_session", None)

    def __call__(self, images: NDArray[np.uint8], least_chance: float = 0.0) -> Sequence[Any]:
        if self._gives_whole_maps:  # as in model folders of release 0.1.0
            return list(self._session.run(None, {"images": images}))
        least = np.array(least_chance, np.float32)
        each = [self._session.run(None, {IMAGE: one[None], LEAST_CHANCE: least}) for one in images]
        features, *levels = zip(*each, strict=True)
        return [[np.moveaxis(one[0], 2, 0) for one in features], *levels]
