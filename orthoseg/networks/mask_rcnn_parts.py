"""The parts of Mask R-CNN in its two sizes: the paper's, and a compact one for a CPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import interpolate
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import (
    RegionProposalNetwork,
    RPNHead,
    concat_box_prediction_layers,
)
from torchvision.ops import MultiScaleRoIAlign

from orthoseg.networks.leafinst.afpn import Afpn
from orthoseg.networks.leafinst.blocks import conv_block
from orthoseg.networks.mask_rcnn_losses import Target, excuse
from orthoseg.networks.settings import COMPACT, MaskRcnnSettings

_UNLIMITED = 2**31 - 1


@dataclass(frozen=True)
class Size:
    """What a recipe's `size` fixes. Stored models depend on it. The defaults are torchvision's."""

    stages: int = 4
    anchor_iou: tuple[float, float] = (0.7, 0.3)
    """An anchor is a plant above the first, and ground below the second."""
    anchors_per_image: int = 256
    proposal_iou: float = 0.7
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


SIZES = {
    "paper": Size(),
    "compact": Size(
        stages=3,
        anchor_iou=(0.55, 0.4),
        anchors_per_image=512,
        proposal_iou=0.6,
        third_level_px=96,
        samples_per_bin=1,
        box_channels=256,
        plant_share=0.75,
        mask_levels=1,
        mask_layers=3,
        mask_narrowing=2,
    ),
}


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


class Proposer(RegionProposalNetwork):
    """torchvision's region proposal network, which here learns nothing from unknown ground."""

    def assign_targets_to_anchors(self, anchors: list[Tensor], targets: list[Target]) -> Any:
        labels, boxes = super().assign_targets_to_anchors(anchors, targets)
        for own, places, wanted in zip(labels, anchors, targets, strict=True):
            excuse(own, places, wanted["known"])
        return labels, boxes

    def compute_loss(
        self, objectness: Tensor, shifts: Tensor, labels: list[Tensor], wanted: list[Tensor]
    ) -> Any:
        if all((own < 0).all() for own in labels):  # A mean over no anchors would be NaN.
            return 0 * objectness.sum(), 0 * shifts.sum()
        return super().compute_loss(objectness, shifts, labels, wanted)

    def propose(
        self, image: ImageList, features: dict[str, Tensor], most: int, least_score: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """One image's proposals, as `forward` gives them, and their scores, which it drops."""
        self._pre_nms_top_n["testing"], self._post_nms_top_n["testing"] = 2 * most, most
        levels = list(features.values())
        logits, shifts = self.head(levels)
        counts = [level.numel() for level in logits]
        logits, shifts = concat_box_prediction_layers(logits, shifts)
        [anchors] = self.anchor_generator(image, levels)
        boxes = self.box_coder.decode_single(shifts, anchors)[None]
        self.score_thresh = least_score
        [boxes], [scores] = self.filter_proposals(boxes, logits, image.image_sizes, counts)
        self.score_thresh = 0.0  # Training needs poor proposals too.
        return boxes, scores


def proposer(settings: MaskRcnnSettings, size: Size) -> Proposer:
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


def region_heads(settings: MaskRcnnSettings, size: Size, class_count: int) -> RoIHeads:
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
