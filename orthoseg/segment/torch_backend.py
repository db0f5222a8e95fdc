"""Either network in torch: on a GPU in half precision, or on a CPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file

from orthoseg.errors import OrthosegError
from orthoseg.networks.build import Network, build_network
from orthoseg.networks.settings import LeafInstSettings
from orthoseg.segment.folder import WEIGHTS, ModelSettings
from orthoseg.segment.leafinst import LeafInstSegmenter
from orthoseg.segment.masks import SoftMask, padded, separate
from orthoseg.segment.protocol import Instance, Segmenter


def load_network(folder: Path, settings: ModelSettings) -> Network:
    """A model folder's network, on the CPU and ready to predict."""
    network = build_network(settings.network, len(settings.classes), pretrained=False)
    try:
        network.load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise OrthosegError(
            f"{folder / WEIGHTS} is missing, damaged or another network's: copy the model again."
        ) from error
    return network.eval()


def _predict(network: Network, images: NDArray[np.uint8], *arguments: float) -> Any:
    device = next(network.parameters()).device
    pixels = torch.tensor(images, device=device).permute(0, 3, 1, 2).float()
    with torch.inference_mode(), torch.autocast(device.type, enabled=device.type == "cuda"):
        return network(pixels, *arguments)


@dataclass(frozen=True)
class TorchForward:
    network: Network

    def __call__(self, images: NDArray[np.uint8]) -> Sequence[NDArray[np.float32]]:
        return [each.cpu().float().numpy() for each in _predict(self.network, images)]


@dataclass
class MaskRcnnSegmenter:
    network: Network
    classes: Sequence[str]
    score_threshold: float

    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        _, height, width, _ = images.shape
        grown = padded(images, self.network.settings.size_multiple_px)
        results = []
        for found in _predict(self.network, grown, self.score_threshold):
            columns = (
                found[key].float().cpu().numpy() for key in ("boxes", "scores", "labels", "masks")
            )
            masks = []
            for box, score, label, mask in zip(*columns, strict=True):
                x0, y0, x1, y1 = box.round().astype(int).tolist()
                if x0 < min(x1, width) and y0 < min(y1, height):
                    soft = np.asarray(cv2.resize(mask[0], (x1 - x0, y1 - y0))) - 0.5
                    shown = soft[: height - y0, : width - x0]
                    masks.append(SoftMask(shown, y0, x0, float(score), int(label) - 1))
            results.append(separate(masks, height, width))
        return results


def torch_segmenter(network: Network, classes: Sequence[str], score_threshold: float) -> Segmenter:
    """Run a network where it lies. It must be in evaluation mode."""
    if isinstance(network.settings, LeafInstSettings):
        return LeafInstSegmenter(TorchForward(network), network.settings, classes, score_threshold)
    return MaskRcnnSegmenter(network, classes, score_threshold)
