"""What a model costs: its time from pixels in memory to instances, its size and its arithmetic."""

import time
from collections.abc import Sequence
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from orthoseg.datasets.records import LabelledImage
from orthoseg.segment.protocol import Segmenter

_IMAGES = 12
_LARGEST_PX = 1024


def _tile(image: LabelledImage) -> NDArray[np.uint8]:
    return image.pixels()[None, :_LARGEST_PX, :_LARGEST_PX].copy()


def size(segmenter: Segmenter, images: Sequence[LabelledImage]) -> dict[str, float | None]:
    """Parameters, and operations on the image of median size. None unless it runs in torch.

    A multiplication and an addition are two operations. Only convolutions, matrix products and
    attention count, as is usual.
    """
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    image = sorted(images, key=lambda one: one.width * one.height)[len(images) // 2]
    modules: set[torch.nn.Module] = set()
    with (
        torch.nn.modules.module.register_module_forward_pre_hook(lambda one, _: modules.add(one)),
        sdpa_kernel(SDPBackend.MATH),  # The counter does not see into a CPU's fused attention.
        # Its hooks for a backward pass fail on RF-DETR's queries, which are views of a parameter.
        patch("torch.utils.module_tracker.register_multi_grad_hook"),
        FlopCounterMode(display=False) as counter,
    ):
        segmenter.segment(_tile(image))
    parameters = {parameter for module in modules for parameter in module.parameters()}
    return {
        "parameters": sum(parameter.numel() for parameter in parameters) or None,
        "gflops": counter.get_total_flops() / 1e9 or None,
    }


def latency(segmenter: Segmenter, images: Sequence[LabelledImage]) -> dict[str, float]:
    """One image at a time, after a warm-up. Of a large image, only one tile is timed."""
    chosen = images[:: -(-len(images) // _IMAGES)]
    tiles = [_tile(image) for image in chosen]
    segmenter.segment(tiles[0].copy())
    seconds = []
    for tile in tiles:
        started = time.perf_counter()
        segmenter.segment(tile)
        seconds.append(time.perf_counter() - started)
    megapixels = [tile[..., 0].size / 1e6 for tile in tiles]
    return {
        "latency_ms": 1000 * float(np.median(seconds)),
        "megapixels_per_s": float(np.median(np.divide(megapixels, seconds))),
    }
