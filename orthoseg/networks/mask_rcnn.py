"""torchvision's Mask R-CNN, with no resizing and no limit on detections."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from orthoseg.datasets.records import LabelledImage
from orthoseg.networks.backbone import Backbone
from orthoseg.networks.settings import MaskRcnnSettings
from orthoseg.networks.whole_masks import whole_masks

_FIRST_PROPOSALS = 1000
_PROPOSALS_PER_PLANT = 6
_UNLIMITED = 2**31 - 1


def _target(image: LabelledImage, masks: Tensor) -> dict[str, Tensor]:
    target = {
        "boxes": torch.tensor([label.box for label in image.labels]).float().view(-1, 4),
        "labels": torch.tensor([label.label + 1 for label in image.labels]).long(),
        "masks": masks.byte(),
    }
    return {name: tensor.to(masks.device) for name, tensor in target.items()}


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
        pool = not settings.fine_strides
        self.backbone = Backbone(settings.backbone, 4, pretrained=pretrained, pool=pool)
        self.pyramid = FeaturePyramidNetwork(
            self.backbone.channels[1:], settings.channels, LastLevelMaxPool(), nn.BatchNorm2d
        )
        self.pyramid.out_channels = width = settings.channels
        anchors = AnchorGenerator((settings.anchor_sizes_px,) * 5, (settings.anchor_ratios,) * 5)
        # Only the heads are kept: the whole model would resize images and paste full-size masks.
        whole = MaskRCNN(
            self.pyramid,
            box_predictor=FastRCNNPredictor(1024, class_count + 1),
            rpn_anchor_generator=anchors,
            mask_head=MaskRCNNHeads(width, [width] * 4, 1, nn.BatchNorm2d),
            mask_predictor=MaskRCNNPredictor(width, width, class_count + 1),
            box_detections_per_img=_UNLIMITED,
            box_batch_size_per_image=settings.regions_per_image,
            # As torchvision's 2,000 are to its 512: suppressing more would only cost time.
            rpn_pre_nms_top_n_train=4 * settings.regions_per_image,
            rpn_post_nms_top_n_train=4 * settings.regions_per_image,
        )
        self.rpn, self.roi_heads = whole.rpn, whole.roi_heads
        predictors = self.roi_heads.box_predictor, self.roi_heads.mask_predictor
        for part in (self.pyramid, self.rpn.head, *predictors):
            part.register_forward_hook(_in_float32)

    def _features(self, pixels: Tensor) -> tuple[ImageList, dict[str, Tensor]]:
        stages = {str(index): stage for index, stage in enumerate(self.backbone(pixels)[1:])}
        return ImageList(pixels, [tuple(pixels.shape[2:])] * len(pixels)), self.pyramid(stages)

    def losses(self, pixels: Tensor, images: Sequence[LabelledImage]) -> dict[str, Tensor]:
        """torchvision's five losses. An image with boxes teaches no masks."""
        pixels, masks = whole_masks(pixels, images)
        targets = [_target(*each) for each in zip(images, masks, strict=True)]
        batch, features = self._features(pixels)
        proposals, losses = self.rpn(batch, features, targets)
        outlined = [all(label.mask is not None for label in image.labels) for image in images]
        for with_masks in set(outlined):
            part = [index for index, flag in enumerate(outlined) if flag == with_masks]
            _, found = self.roi_heads(
                {name: level[part] for name, level in features.items()},
                *([each[n] for n in part] for each in (proposals, batch.image_sizes, targets)),
            )
            for name, loss in found.items():
                if with_masks or name != "loss_mask":
                    losses[name] = losses.get(name, 0) + loss * len(part) / len(images)
        return dict(losses)

    def forward(self, pixels: Tensor, min_score: float) -> list[dict[str, Tensor]]:
        """Per image: `boxes`, `scores`, `labels` (from 1), and 28 x 28 `masks` over the boxes."""
        batch, features = self._features(pixels)
        self.roi_heads.score_thresh = min_score
        allowed = _FIRST_PROPOSALS
        while True:
            self.rpn._pre_nms_top_n["testing"] = 2 * allowed
            self.rpn._post_nms_top_n["testing"] = allowed
            proposals, _ = self.rpn(batch, features)
            found: list[dict[str, Tensor]]
            found, _ = self.roi_heads(features, proposals, batch.image_sizes)
            # Where plants are many against the proposals, more of them may have been cut off.
            most = max(int((each["scores"] >= 0.5).sum()) for each in found)
            if most * _PROPOSALS_PER_PLANT <= allowed:
                return found
            allowed = max(2 * allowed, 2 * most * _PROPOSALS_PER_PLANT)
