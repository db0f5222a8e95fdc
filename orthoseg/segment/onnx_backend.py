"""An exported LeafInst in ONNX Runtime: the CPU's fast path, which needs no torch."""

import os
from collections.abc import Sequence

import numpy as np
import onnxruntime
from numpy.typing import NDArray


class OnnxForward:
    """Runs a graph from `training.export`, given as its file's bytes."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Idle threads must sleep, since reading and outlining share the cores with the network.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # ONNX Runtime counts the machine's cores, also those that this process may not use.
        if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) != os.cpu_count():
            options.intra_op_num_threads = len(os.sched_getaffinity(0))
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, images: NDArray[np.uint8]) -> Sequence[NDArray[np.float32]]:
        maps: list[NDArray[np.float32]] = self._session.run(None, {"images": images})
        return maps
