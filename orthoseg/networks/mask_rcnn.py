"""torchvision's Mask R-CNN, with no resizing and no limit on detections, in two sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from orthoseg.datasets.records import LabelledImage
from orthoseg.networks.backbone import Backbone
from orthoseg.networks.leafinst.afpn import Afpn
from orthoseg.networks.leafinst.blocks import conv_block
from orthoseg.networks.mask_rcnn_losses import Proposer, region_losses, target
from orthoseg.networks.settings import COMPACT, MaskRcnnSettings

Shape = tuple[int, int]
_PROPOSALS_PER_PLANT = 6
_UNLIMITED = 2**31 - 1
_REGIONS_AT_ONCE = 256
"""This bounds the heads' memory, however many plants a tile holds."""
_SPARE_REGIONS, _REGIONS_PER_LABEL = 32, 4
"""The compact size learns from a crop's best proposals, which are those that it meets in use."""


@dataclass(frozen=True)
class _Size:
    """What a recipe's `size` fixes. Stored models depend on it. The defaults are torchvision's."""

    stages: int = 4
    anchor_iou: tuple[float, float] = (0.7, 0.3)
    """An anchor is a plant above the first, and ground below the second."""
    anchors_per_image: int = 256
    proposal_iou: float = 0.7
    first_proposals: int = 1000
    least_objectness: float = 0.0
    """Of a proposal in use."""
    third_level_px: int = 224
    """Regions this wide are pooled from the pyramid's third level."""
    samples_per_bin: int = 2
    box_channels: int = 1024
    plant_share: float = 0.25
    """Of the regions sampled, at most."""
    mask_levels: int = 4
    """How many of the finest levels masks are pooled from."""
    mask_layers: int = 4
    mask_narrowing: int = 1


_SIZES = {
    "paper": _Size(),
    "compact": _Size(
        stages=3,
        anchor_iou=(0.55, 0.4),
        anchors_per_image=512,
        proposal_iou=0.6,
        first_proposals=4000,
        least_objectness=0.1,
        third_level_px=96,
        samples_per_bin=1,
        box_channels=256,
        plant_share=0.75,
        mask_levels=1,
        mask_layers=3,
        mask_narrowing=2,
    ),
}


def _in_float32(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    """A hook. torchvision makes anchors and boxes in the type of these outputs, and under mixed
    precision a coordinate of 1,000 would be rounded to the nearest 4 pixels.
    """
    if isinstance(outputs, Tensor):
        return outputs.float()
    if isinstance(outputs, dict):
        return {name: each.float() for name, each in outputs.items()}
    return type(outputs)(_in_float32(module, inputs, each) for each in outputs)


class FusedPyramid(nn.Module):
    """The compact LeafInst's neck, whose weights it can so take, with a finer and a coarser level.

    It takes and gives what torchvision's pyramid does.
    """

    def __init__(self, inputs: Sequence[int], channels: int) -> None:
        super().__init__()
        self.neck = Afpn(inputs, replace(COMPACT, channels=channels))
        self.lateral = conv_block(inputs[0], channels, 1)

    def forward(self, stages: dict[str, Tensor]) -> dict[str, Tensor]:
        middle, coarse = self.neck(list(stages.values()))
        fine = self.lateral(stages["0"]) + interpolate(middle, scale_factor=2.0, mode="bilinear")
        return {"0": fine, "1": middle, "2": coarse, "pool": coarse[..., ::2, ::2]}


def _proposer(settings: MaskRcnnSettings, size: _Size) -> Proposer:
    levels, sizes = size.stages + 1, settings.anchor_sizes_px
    each = len(sizes) // levels
    by_level = [sizes[n * each :][:each] if settings.is_compact else sizes for n in range(levels)]
    anchors = AnchorGenerator(by_level, (settings.anchor_ratios,) * levels)
    head = RPNHead(settings.channels, anchors.num_anchors_per_location()[0])
    # As torchvision's 2,000 are to its 512: suppressing more would only cost time.
    most = 4 * settings.regions_per_image
    return Proposer(
        anchors,
        head,
        *size.anchor_iou,
        size.anchors_per_image,
        positive_fraction=0.5,
        pre_nms_top_n={"training": most},
        post_nms_top_n={"training": most},
        nms_thresh=size.proposal_iou,
    )


def _heads(settings: MaskRcnnSettings, size: _Size, class_count: int) -> RoIHeads:
    def pool(side: int, levels: int) -> MultiScaleRoIAlign:
        names, scale = [str(index) for index in range(levels)], size.third_level_px
        return MultiScaleRoIAlign(names, side, size.samples_per_bin, canonical_scale=scale)

    width, narrow = settings.channels, settings.channels // size.mask_narrowing
    return RoIHeads(
        pool(7, size.stages),
        TwoMLPHead(width * 7**2, size.box_channels),
        FastRCNNPredictor(size.box_channels, class_count + 1),
        fg_iou_thresh=0.5,
        bg_iou_thresh=0.5,
        batch_size_per_image=settings.regions_per_image,
        positive_fraction=size.plant_share,
        bbox_reg_weights=None,
        score_thresh=0.0,
        nms_thresh=0.5,
        detections_per_img=_UNLIMITED,
        mask_roi_pool=pool(14, size.mask_levels),
        mask_head=MaskRCNNHeads(width, [narrow] * size.mask_layers, 1, nn.BatchNorm2d),
        mask_predictor=MaskRCNNPredictor(narrow, narrow, class_count + 1),
    )


class MaskRcnn(nn.Module):
    """Takes (N, 3, H, W) RGB in 0-255, with H and W multiples of 32."""

    def __init__(
        self, settings: MaskRcnnSettings, class_count: int, *, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.settings = settings
        self._size = size = _SIZES[settings.size]
        pool = not settings.fine_strides
        self.backbone = Backbone(settings.backbone, size.stages, pretrained=pretrained, pool=pool)
        inputs, width = self.backbone.channels[1:], settings.channels
        self.pyramid = (
            FusedPyramid(inputs, width)
            if settings.is_compact
            else FeaturePyramidNetwork(inputs, width, LastLevelMaxPool(), nn.BatchNorm2d)
        )
        self.rpn, self.roi_heads = _proposer(settings, size), _heads(settings, size, class_count)
        predictors = self.roi_heads.box_predictor, self.roi_heads.mask_predictor
        for part in (self.pyramid, self.rpn.head, *predictors):
            part.register_forward_hook(_in_float32)

    def _features(self, pixels: Tensor) -> tuple[ImageList, dict[str, Tensor]]:
        stages = {str(index): stage for index, stage in enumerate(self.backbone(pixels)[1:])}
        return ImageList(pixels, [tuple(pixels.shape[2:])] * len(pixels)), self.pyramid(stages)

    def losses(self, pixels: Tensor, images: Sequence[LabelledImage]) -> dict[str, Tensor]:
        """The five losses, unweighted, for `pixels` and the `images` that they came from."""
        targets, compact = [target(i, pixels.device) for i in images], self.settings.is_compact
        batch, features = self._features(pixels)
        self.rpn.score_thresh = 0.0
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

    def _boxes(self, features: dict[str, Tensor], proposals: Tensor, shape: Shape) -> list[Tensor]:
        """One image's boxes, scores and labels, the best first."""
        heads = self.roi_heads
        parts = [
            heads.box_predictor(heads.box_head(heads.box_roi_pool(features, [some], [shape])))
            for some in proposals.split(_REGIONS_AT_ONCE)
        ]
        logits, shifts = map(torch.cat, zip(*parts, strict=True))
        if self.settings.is_compact:
            # The likeliest class takes the odds of all, so that doubt between two loses no plant.
            named, plant = logits[:, 1:].argmax(1, True), logits[:, 1:].logsumexp(1, True)
            logits[:, 1:] = torch.full_like(logits[:, 1:], -torch.inf).scatter(1, named, plant)
        return [own for [own] in heads.postprocess_detections(logits, shifts, [proposals], [shape])]

    def _masks(
        self, features: dict[str, Tensor], boxes: Tensor, labels: Tensor, shape: Shape
    ) -> Tensor:
        heads, parts = self.roi_heads, []
        for some in torch.arange(len(boxes)).split(_REGIONS_AT_ONCE):
            pooled = heads.mask_roi_pool(features, [boxes[some]], [shape])
            logits = heads.mask_predictor(heads.mask_head(pooled))
            parts.append(logits[torch.arange(len(some)), labels[some]].sigmoid())
        return torch.cat(parts)

    def forward(
        self, pixels: Tensor, min_score: float, least_spare: float = 1.0, most_spares: int = 0
    ) -> list[dict[str, Tensor]]:
        """Per image: `boxes`, `scores`, `labels` (from 1), and 28 x 28 `masks` over the boxes.

        The best come first. Those over `min_score` are followed by spares down to `least_spare`.
        """
        batch, features = self._features(pixels)
        self.rpn.score_thresh = self._size.least_objectness
        self.roi_heads.score_thresh = min(min_score, least_spare)
        results = []
        for index, shape in enumerate(batch.image_sizes):
            image = ImageList(pixels[index, None], [shape])
            own = {name: level[index, None].contiguous() for name, level in features.items()}
            allowed = self._size.first_proposals
            while True:
                self.rpn._pre_nms_top_n["testing"] = 2 * allowed
                self.rpn._post_nms_top_n["testing"] = allowed
                [proposals], _ = self.rpn(image, own)
                boxes, scores, labels = self._boxes(own, proposals, shape)
                # Where plants are many against the proposals, more of them may have been cut off.
                wanted = int((scores >= 0.5).sum()) * _PROPOSALS_PER_PLANT
                if wanted <= allowed:
                    break
                allowed = 2 * wanted
            kept = slice(int((scores > min_score).sum()) + most_spares)
            found = {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}
            results.append(found | {"masks": self._masks(own, boxes[kept], labels[kept], shape)})
        return results
