"""Any network in torch: on a GPU in half precision, or on a CPU."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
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
from orthoseg.networks.settings import (
    LeafInstSettings,
    Mask2FormerSettings,
    MaskRcnnSettings,
    RfDetrSettings,
    YoloSettings,
)
from orthoseg.notices import notify
from orthoseg.segment.boxes import LEAST_SPARE, LEAST_VOTE
from orthoseg.segment.candidates import Sketches, most_spares
from orthoseg.segment.enlarged import enlarged_mask
from orthoseg.segment.folder import WEIGHTS, ModelSettings
from orthoseg.segment.leafinst import LeafInstSegmenter
from orthoseg.segment.mask_rcnn import Regions, by_score, by_vote, decode
from orthoseg.segment.masks import padded, separate, warn_of_cap
from orthoseg.segment.protocol import Instance, Segmenter
from orthoseg.segment.rf_detr import RfDetrSegmenter
from orthoseg.segment.yolo import YoloSegmenter

_FULL_QUERIES = 0.8
"""Some queries stay idle even where plants are missed, so this share in use is the cap."""
_IN_USE = 0.4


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


class _NotFinite(Exception):
    """A network gave NaN or infinity, which would decode as no plants."""


def _check_finite(_module: Any, _inputs: Any, outputs: Any) -> None:
    """A forward hook."""
    if isinstance(outputs, torch.Tensor):
        if not outputs.isfinite().all():
            raise _NotFinite
    else:
        for part in outputs.values() if isinstance(outputs, Mapping) else outputs:
            _check_finite(_module, _inputs, part)


def _starts_in_half(network: Network) -> bool:
    return next(network.parameters()).is_cuda


@dataclass
class _Predictor:
    """Runs a network where it lies: on a GPU in half precision, for as long as that works."""

    network: Network

    def __post_init__(self) -> None:
        self.is_half = _starts_in_half(self.network)

    def predict(self, images: NDArray[np.uint8], *arguments: float) -> Any:
        try:
            return self._checked(images, *arguments)
        except _NotFinite:
            if not self.is_half:
                raise OrthosegError(
                    "The model gives values that are no numbers. Copy or train it again, or on a "
                    "GPU try --device cpu."
                ) from None
        notify("device.float32", "Half precision failed here, so the model goes on in float32.")
        self.is_half = False
        return self.predict(images, *arguments)

    def _checked(self, images: NDArray[np.uint8], *arguments: float) -> Any:
        network: Any = self.network
        device = next(network.parameters()).device
        pixels = torch.tensor(images, device=device).permute(0, 3, 1, 2).float()
        watched = [network]
        if isinstance(network.settings, MaskRcnnSettings):  # It drops boxes that score NaN itself.
            watched += [network.rpn.head, network.roi_heads.box_predictor]
        with ExitStack() as hooks:
            for module in watched:
                hooks.enter_context(module.register_forward_hook(_check_finite))
            with torch.inference_mode(), torch.autocast(device.type, enabled=self.is_half):
                return network(pixels, *arguments)


class TorchForward(_Predictor):
    def __call__(self, images: NDArray[np.uint8], _least_chance: float = 0.0) -> Sequence[Any]:
        return [each.cpu().float().numpy() for each in self.predict(images)]


@dataclass
class MaskRcnnSegmenter(_Predictor):
    classes: Sequence[str]
    score_threshold: float

    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        return [found for found, _ in self._decoded(images, 0)]

    def segment_with_spares(
        self, images: NDArray[np.uint8]
    ) -> tuple[list[list[Instance]], list[Sketches]]:
        decoded = self._decoded(images, most_spares(images))
        return [found for found, _ in decoded], [spares for _, spares in decoded]

    def _decoded(
        self, images: NDArray[np.uint8], spares: int
    ) -> list[tuple[list[Instance], Sketches]]:
        network: Any = self.network
        _, height, width, _ = images.shape
        grown, threshold = padded(images, network.settings.size_multiple_px), self.score_threshold
        least, pick = LEAST_SPARE * threshold if spares else threshold, by_score
        if network.settings.is_compact:
            least, pick = min(least, LEAST_VOTE), by_vote
        decoded = []
        for found in self.predict(grown, least):
            every = Regions(*(found[key].cpu().numpy() for key in ("boxes", "scores", "labels")))
            regions, plants = pick(every, threshold, spares)
            boxes, labels = (
                found[key].new_tensor(getattr(regions, key)) for key in ("boxes", "labels")
            )
            with torch.inference_mode():
                masks = network.masks(found["features"], boxes, labels, grown.shape[1:3])
            decoded.append(decode(regions, plants, masks.cpu().numpy(), height, width))
        return decoded


@dataclass
class Mask2FormerSegmenter(_Predictor):
    """Masks are made at full resolution, where transformers passes them through 384 x 384."""

    classes: Sequence[str]
    score_threshold: float

    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        grown = padded(images, self.network.settings.size_multiple_px)
        chances, logits = (each.float().cpu().numpy() for each in self.predict(grown))
        stride = grown.shape[1] // logits.shape[2]
        return [
            self._instances(own, masks, stride, images.shape[1], images.shape[2])
            for own, masks in zip(chances, logits, strict=True)
        ]

    def _instances(
        self,
        chances: NDArray[np.float32],
        logits: NDArray[np.float32],
        stride: int,
        height: int,
        width: int,
    ) -> list[Instance]:
        """A score is the class's chance times the mask's mean chance, as in the paper."""
        if np.mean(chances.sum(1) >= _IN_USE) >= _FULL_QUERIES:
            warn_of_cap("Mask2Former", len(chances))
        masks, whole = [], np.ones(1, np.float32)
        for own, coarse in zip(chances, logits, strict=True):
            if not (inside := coarse > 0).any():
                continue
            score = float(own.max() * np.mean(1 / (1 + np.exp(-coarse[inside]))))
            x, y, across, down = cv2.boundingRect(inside.view(np.uint8))
            cells = np.array([x - 1, y - 1, x + across + 1, y + down + 1])
            box = (cells * stride).clip(0, (width, height) * 2).tolist()
            if score >= self.score_threshold and (
                soft := enlarged_mask(coarse[None], whole, stride, box, score, int(own.argmax()))
            ):
                masks.append(soft)
        return separate(sorted(masks, key=lambda soft: -soft.score), height, width)


def torch_segmenter(network: Network, classes: Sequence[str], score_threshold: float) -> Segmenter:
    """Run a network where it lies. It must be in evaluation mode."""
    if isinstance(network.settings, LeafInstSettings):
        return LeafInstSegmenter(TorchForward(network), network.settings, classes, score_threshold)
    if isinstance(network.settings, Mask2FormerSettings):
        return Mask2FormerSegmenter(network, classes, score_threshold)
    if isinstance(network.settings, RfDetrSettings):
        window_px = network.settings.window_px
        return RfDetrSegmenter(TorchForward(network), window_px, classes, score_threshold)
    if isinstance(network.settings, YoloSettings):
        return YoloSegmenter(network.whole, classes, score_threshold)
    return MaskRcnnSegmenter(network, classes, score_threshold)
