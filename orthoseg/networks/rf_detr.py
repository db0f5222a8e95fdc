"""RF-DETR from transformers, with the library's matching and losses."""

import json
from collections.abc import Sequence
from dataclasses import replace
from math import ceil, sqrt
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from orthoseg.datasets.records import LabelledImage
from orthoseg.networks.backbone import Standardise
from orthoseg.networks.settings import RfDetrSettings
from orthoseg.networks.transformers_models import config_text, loading, pretrained_model
from orthoseg.networks.whole_masks import require_outlines, whole_masks
from orthoseg.notices import notify

_USUAL_QUERIES = 100


class _Layers(nn.ModuleList):
    """The backbone as the trainer wants it. The library's network still owns the layers."""

    def freeze(self, parts: int) -> None:
        for layer in list(self)[:parts]:
            layer.requires_grad_(False)


def _centred_boxes(image: LabelledImage) -> Tensor:
    """(labels, 4): each box's centre, width and height."""
    boxes = torch.tensor([label.box for label in image.labels]).float().view(-1, 4)
    return torch.cat(((boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]), 1)


def _on_dinov2(dinov2: dict[str, Any]) -> dict[str, Any]:
    """The shape of an RF-DETR with this backbone."""
    stages = sorted({ceil(dinov2["num_hidden_layers"] * quarter / 4) for quarter in (1, 2, 3, 4)})
    own = {"model_type": "rf_detr_dinov2", "num_windows": 2, "out_indices": stages}
    backbone = dinov2 | own | {"out_features": [f"stage{n}" for n in stages]}
    # The usual 13 groups of queries would each take a mask of the whole crop, at every layer.
    return {"backbone_config": backbone, "num_queries": _USUAL_QUERIES, "group_detr": 1}


def _library_model(settings: RfDetrSettings, class_count: int, pretrained: bool) -> Any:
    with loading("RF-DETR", "rf-detr", settings.checkpoint):
        from transformers import Dinov2Model, RfDetrConfig, RfDetrForInstanceSegmentation

        stored = json.loads(settings.config) if settings.config else None
        table = stored or RfDetrConfig.get_config_dict(settings.checkpoint)[0]
        if table.get("model_type") not in ("dinov2", "rf_detr"):
            raise ValueError("it is neither a DINOv2 nor an RF-DETR")
        is_whole = table["model_type"] == "rf_detr"
        config = RfDetrConfig.from_dict(table if is_whole else _on_dinov2(table))
        config.num_labels, config.num_queries = class_count, settings.queries or config.num_queries
        # Its matcher compares masks at batch x queries / this many points: too few at the usual 16.
        config.mask_point_sample_ratio = 1
        if pretrained and is_whole:
            return pretrained_model(RfDetrForInstanceSegmentation, settings.checkpoint, config)
        whole = RfDetrForInstanceSegmentation(config)
        if pretrained:
            first = pretrained_model(Dinov2Model, settings.checkpoint)
            whole.model.model.backbone.backbone.load_state_dict(first.state_dict())
        return whole


class RfDetr(nn.Module):
    """Takes (N, 3, S, S) RGB in 0-255. Its boxes are shares of S, so S should not vary."""

    def __init__(
        self, settings: RfDetrSettings, class_count: int, *, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.whole = _library_model(settings, class_count, pretrained)
        self.settings = replace(settings, config=config_text(self.whole))
        self.standardise = Standardise()

    @property
    def backbone(self) -> _Layers:
        """DINOv2's patch embedding, and then its blocks."""
        dinov2 = self.whole.model.model.backbone.backbone
        return _Layers([dinov2.embeddings, *dinov2.encoder.layer, dinov2.layernorm])

    def _input(self, pixels: Tensor) -> Tensor:
        """Padded to whole windows of patches, and to a patch for each query."""
        config = self.whole.config
        patch_px, windows = config.backbone_config.patch_size, config.backbone_config.num_windows
        patches = max(pixels.shape[2] / patch_px, sqrt(config.num_queries))
        more = ceil(patches / windows) * windows * patch_px - pixels.shape[2]
        return pad(self.standardise(pixels), (0, more, 0, more)).contiguous()

    def losses(self, pixels: Tensor, images: Sequence[LabelledImage]) -> dict[str, Tensor]:
        """The library's weighted sum of class, box and mask losses, over all layers."""
        require_outlines(images, "RF-DETR")
        pixels, masks = whole_masks(pixels, images)
        inputs = self._input(pixels)
        most, queries = max(map(len, masks)), self.whole.config.num_queries
        if most > queries:
            notify(
                "training.cap",
                f"RF-DETR learns {queries} plants of a crop, and some crops hold more: "
                "raise queries, or lower crop_px.",
            )
        if not most:  # The library cannot match nothing. This is its loss for unmatched queries.
            logits = self.whole(inputs).logits.float()
            return {"rf_detr": (logits.sigmoid() ** 2 * softplus(logits)).sum()}
        side, more = inputs.shape[2], inputs.shape[2] - pixels.shape[2]
        labels = [
            {
                "class_labels": own.new_tensor([x.label for x in image.labels], dtype=torch.long),
                "boxes": _centred_boxes(image).to(own.device) / side,
                "masks": pad(own, (0, more, 0, more)),
            }
            for image, own in zip(images, masks, strict=True)
        ]
        return {"rf_detr": self.whole(inputs, labels=labels).loss}

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each query's class chances, its box's corners in pixels, and its mask at stride 4."""
        inputs = self._input(pixels)
        found = self.whole(inputs)
        centres, sides = (found.pred_boxes.float() * inputs.shape[2]).split(2, 2)
        boxes = torch.cat((centres - sides / 2, centres + sides / 2), 2)
        return found.logits.sigmoid(), boxes, found.pred_masks
