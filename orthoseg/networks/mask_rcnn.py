"""torchvision's Mask R-CNN, with no resizing and no limit on detections, in two sizes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FeaturePyramidNetwork, clip_boxes_to_image
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from orthoseg.datasets.records import LabelledImage
from orthoseg.networks.backbone import Backbone
from orthoseg.networks.mask_rcnn_losses import region_losses, target
from orthoseg.networks.mask_rcnn_parts import SIZES, FusedPyramid, proposer, region_heads
from orthoseg.networks.settings import MaskRcnnSettings

Features = dict[str, Tensor]
"""The pyramid's levels, the finest first."""

_REGIONS_AT_ONCE = 256
"""This bounds the heads' memory, however many plants a tile holds."""
_FIRST_PROPOSALS, _PROPOSALS_PER_PLANT = 1000, 6
# The rest are the compact size's.
_SPARE_REGIONS, _REGIONS_PER_LABEL = 32, 4
"""It learns from a crop's best proposals, which are those that it meets in use."""
_LEAST_OBJECTNESS = 0.1
_PIXELS_PER_PROPOSAL = 32
"""A limit that only an untrained network reaches."""
_OBJECTNESS_POWER = 0.3
"""The first stage's share in a score. The two stages seldom make the same mistake."""


def _in_float32(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    """A hook. torchvision makes anchors and boxes in the type of these outputs, and under mixed
    precision a coordinate of 1,000 would be rounded to the nearest 4 pixels.
    """
    if isinstance(outputs, Tensor):
        return outputs.float()
    if isinstance(outputs, dict):
        return {name: each.float() for name, each in outputs.items()}
    return type(outputs)(_in_float32(module, inputs, each) for each in outputs)


class MaskRcnn(nn.Module):
    """Takes (N, 3, H, W) RGB in 0-255, with H and W multiples of 32."""

    def __init__(
        self, settings: MaskRcnnSettings, class_count: int, *, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.settings = settings
        size = SIZES[settings.size]
        pool = not settings.fine_strides
        self.backbone = Backbone(settings.backbone, size.stages, pretrained=pretrained, pool=pool)
        inputs, width = self.backbone.channels[1:], settings.channels
        self.pyramid = (
            FusedPyramid(inputs, width)
            if settings.is_compact
            else FeaturePyramidNetwork(inputs, width, LastLevelMaxPool(), nn.BatchNorm2d)
        )
        self.rpn = proposer(settings, size)
        self.roi_heads = region_heads(settings, size, class_count)
        predictors = self.roi_heads.box_predictor, self.roi_heads.mask_predictor
        for part in (self.pyramid, self.rpn.head, *predictors):
            part.register_forward_hook(_in_float32)

    def _features(self, pixels: Tensor) -> tuple[ImageList, dict[str, Tensor]]:
        stages = {str(index): stage for index, stage in enumerate(self.backbone(pixels)[1:])}
        return ImageList(pixels, [tuple(pixels.shape[2:])] * len(pixels)), self.pyramid(stages)

    def losses(self, pixels: Tensor, images: Sequence[LabelledImage]) -> dict[str, Tensor]:
        """The five losses for `pixels` and the `images` that they came from."""
        targets, compact = [target(i, pixels.device) for i in images], self.settings.is_compact
        batch, features = self._features(pixels)
        proposals, losses = self.rpn(batch, features, targets)
        if compact:
            proposals = [
                own[: _SPARE_REGIONS + _REGIONS_PER_LABEL * len(image.labels)]
                for own, image in zip(proposals, images, strict=True)
            ]
        heads = self.roi_heads
        return {
            **losses,
            **region_losses(heads, features, proposals, images, targets, compact=compact),
        }

    def _judged(self, image: ImageList, features: Features, proposals: Tensor) -> list[Tensor]:
        """The proposals' class logits, and the shifts of their boxes."""
        heads, shapes = self.roi_heads, image.image_sizes
        parts = [
            heads.box_predictor(heads.box_head(heads.box_roi_pool(features, [some], shapes)))
            for some in proposals.split(_REGIONS_AT_ONCE)
        ]
        return [torch.cat(column) for column in zip(*parts, strict=True)]

    def _best_boxes(self, image: ImageList, features: Features, min_score: float) -> list[Tensor]:
        """torchvision's, the best first, after suppression within each class."""
        self.roi_heads.score_thresh, allowed = min_score, _FIRST_PROPOSALS
        while True:
            proposals, _ = self.rpn.propose(image, features, allowed)
            logits, shifts = self._judged(image, features, proposals)
            [boxes], [scores], [labels] = self.roi_heads.postprocess_detections(
                logits, shifts, [proposals], image.image_sizes
            )
            # Where plants are many against the proposals, more of them may have been cut off.
            wanted = int((scores >= 0.5).sum()) * _PROPOSALS_PER_PLANT
            if wanted <= allowed:
                return [boxes, scores, labels]
            allowed = 2 * wanted

    def _all_boxes(self, image: ImageList, features: Features, min_score: float) -> list[Tensor]:
        """Several for each plant. Classes' odds add up, so doubt between two loses no plant."""
        [shape] = image.image_sizes
        allowed = shape[0] * shape[1] // _PIXELS_PER_PROPOSAL
        proposals, objectness = self.rpn.propose(image, features, allowed, _LEAST_OBJECTNESS)
        logits, shifts = self._judged(image, features, proposals)
        plant, labels = 1 - logits.softmax(1)[:, 0], logits[:, 1:].argmax(1) + 1
        scores = plant ** (1 - _OBJECTNESS_POWER) * objectness**_OBJECTNESS_POWER
        shifts = shifts.unflatten(1, (-1, 4))[torch.arange(len(labels)), labels]
        boxes = self.roi_heads.box_coder.decode_single(shifts, proposals)
        boxes = clip_boxes_to_image(boxes, shape)
        kept = (scores > min_score) & (boxes[:, 2:] - boxes[:, :2] > 1).all(1)
        return [boxes[kept], scores[kept], labels[kept]]

    def forward(self, pixels: Tensor, min_score: float) -> list[dict[str, Any]]:
        """Per image: `boxes`, `scores`, `labels` (from 1), and the `features` that `masks` takes.

        The compact size leaves it to the caller to choose among boxes that overlap.
        """
        batch, features = self._features(pixels)
        find = self._all_boxes if self.settings.is_compact else self._best_boxes
        results = []
        for index, shape in enumerate(batch.image_sizes):
            # RoIAlign would otherwise copy each level into this layout at every call.
            own = {name: level[index, None].contiguous() for name, level in features.items()}
            boxes, scores, labels = find(ImageList(pixels[index, None], [shape]), own, min_score)
            results.append({"boxes": boxes, "scores": scores, "labels": labels, "features": own})
        return results

    def masks(
        self, features: Features, boxes: Tensor, labels: Tensor, shape: tuple[int, int]
    ) -> Tensor:
        """(N, 28, 28) chances over the boxes of one image, whose height and width are `shape`."""
        heads, parts = self.roi_heads, []
        for some in torch.arange(len(boxes)).split(_REGIONS_AT_ONCE):
            pooled = heads.mask_roi_pool(features, [boxes[some]], [shape])
            logits = heads.mask_predictor(heads.mask_head(pooled))
            parts.append(logits[torch.arange(len(some)), labels[some]].sigmoid())
        return torch.cat(parts)
