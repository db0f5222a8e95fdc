"""An Ultralytics YOLO segmentation network behind `Segmenter`."""

from collections.abc import Sequence
from copy import deepcopy
from math import inf
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from orthoseg.segment.enlarged import enlarged_mask
from orthoseg.segment.masks import padded, separate, warn_of_cap
from orthoseg.segment.protocol import Instance

USUAL_THRESHOLD = 0.25
"""Ultralytics' own, as is the IoU."""
_SUPPRESSION_IOU = 0.7
CAP = 3000
"""Ten times Ultralytics' own, which a tile of seedlings would pass."""


class YoloSegmenter:
    """Images are not resized, and masks are made at their full resolution."""

    def __init__(self, network: Any, classes: Sequence[str], score_threshold: float) -> None:
        """`network` is Ultralytics', and runs where it lies."""
        # A copy, since fusing removes layers that training needs.
        self._network = deepcopy(network).float().eval().fuse(verbose=False)
        self._network.model[-1].max_det = CAP
        self._device = next(network.parameters()).device
        self.classes, self.score_threshold = classes, score_threshold

    @torch.inference_mode()
    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        from ultralytics.utils.nms import non_max_suppression

        _, height, width, _ = images.shape
        grown = padded(images, int(self._network.stride.max()))
        pixels = torch.tensor(grown, device=self._device).permute(0, 3, 1, 2) / 255
        (raw, prototypes), _ = self._network(pixels)
        detections = non_max_suppression(
            raw,
            self.score_threshold,
            _SUPPRESSION_IOU,
            max_det=CAP,
            nc=len(self.classes),
            max_time_img=inf,
            end2end=getattr(self._network, "end2end", False),
        )
        return [
            self._instances(rows.cpu().numpy(), own.cpu().numpy(), grown.shape[1], height, width)
            for rows, own in zip(detections, prototypes, strict=True)
        ]

    def _instances(
        self,
        rows: NDArray[np.float32],
        prototypes: NDArray[np.float32],
        padded_height: int,
        height: int,
        width: int,
    ) -> list[Instance]:
        """`rows` hold a box, a score, a class and a weight for each (h, w) prototype."""
        if np.count_nonzero(rows[:, 4] >= USUAL_THRESHOLD) >= CAP:
            warn_of_cap("YOLO", CAP)
        stride = padded_height // prototypes.shape[1]
        masks = []
        for row in rows[np.argsort(-rows[:, 4])]:
            box = np.rint(row[:4]).clip(0, (width, height) * 2).astype(int).tolist()
            if soft := enlarged_mask(prototypes, row[6:], stride, box, float(row[4]), int(row[5])):
                masks.append(soft)
        return separate(masks, height, width)
