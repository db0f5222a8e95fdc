"""Mask2Former from transformers, with SilvaScenes' focal loss on the classes."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from orthoseg.datasets.records import LabelledImage
from orthoseg.networks.backbone import Standardise
from orthoseg.networks.settings import Mask2FormerSettings
from orthoseg.networks.transformers_models import config_text, loading, pretrained_model
from orthoseg.networks.whole_masks import require_outlines, whole_masks

_LOSSES = {"loss_cross_entropy": "loss_class", "loss_mask": "loss_mask", "loss_dice": "loss_dice"}


def _library_model(settings: Mask2FormerSettings, class_count: int, pretrained: bool) -> Any:
    with loading("Mask2Former", "mask2former", settings.checkpoint):
        from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation

        stored = json.loads(settings.config) if settings.config else None
        table = stored or Mask2FormerConfig.get_config_dict(settings.checkpoint)[0]
        if table.get("model_type") != "mask2former":
            raise ValueError("it is no Mask2Former")
        config = Mask2FormerConfig.from_dict(table)
        config.num_labels, config.num_queries = class_count, settings.queries or config.num_queries
        if not pretrained:
            return Mask2FormerForUniversalSegmentation(config)
        return pretrained_model(Mask2FormerForUniversalSegmentation, settings.checkpoint, config)


def _focal_class_loss(
    criterion: Any, logits: Tensor, labels: Sequence[Tensor], matches: Any, *, gamma: float
) -> dict[str, Tensor]:
    """In place of the library's `loss_labels`, whose weighted cross-entropy it is at `gamma` 0."""
    nothing = logits.shape[2] - 1
    wanted = torch.full(logits.shape[:2], nothing, device=logits.device)
    for row, own, (queries, matched) in zip(wanted, labels, matches, strict=True):
        row[queries] = own[matched]
    surprise = nn.functional.cross_entropy(logits.transpose(1, 2), wanted, reduction="none")
    weights = torch.where(wanted == nothing, criterion.eos_coef, 1.0)
    doubt = (1 - torch.exp(-surprise)).clamp(min=1e-6)
    return {"loss_cross_entropy": (weights * doubt**gamma * surprise).sum() / weights.sum()}


class _Trunk(nn.Module):
    """The library's backbone, taking RGB in 0-255, with what the trainer asks of one."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.standardise = Standardise()

    def freeze(self, parts: int) -> None:
        """Stop Swin's patch embedding and first `parts` - 1 stages from learning."""
        early = ["embeddings.", *(f"encoder.layers.{n}." for n in range(parts))][:parts]
        for name, parameter in self.encoder.named_parameters():
            if any(part in name for part in early):
                parameter.requires_grad_(False)

    def forward(self, pixels: Tensor) -> Any:
        return self.encoder(self.standardise(pixels).contiguous())


class Mask2Former(nn.Module):
    """Takes (N, 3, H, W) RGB in 0-255, with H and W multiples of 32."""

    def __init__(
        self, settings: Mask2FormerSettings, class_count: int, *, pretrained: bool = False
    ) -> None:
        super().__init__()
        whole = _library_model(settings, class_count, pretrained)
        self.settings = replace(settings, config=config_text(whole))
        # The trunk moves here, where the trainer looks for it, and the library only calls it.
        pixel_level = whole.model.pixel_level_module
        self.backbone = _Trunk(pixel_level.encoder)
        del pixel_level.encoder
        pixel_level.encoder = self.backbone.forward
        focal = partial(_focal_class_loss, gamma=settings.focal_gamma)
        whole.criterion.loss_labels = MethodType(focal, whole.criterion)
        self.rest = whole

    def losses(self, pixels: Tensor, images: Sequence[LabelledImage]) -> dict[str, Tensor]:
        """The three losses with the library's weights, each summed over the decoder's layers."""
        require_outlines(images, "Mask2Former")
        pixels, masks = whole_masks(pixels, images)
        labels = [
            masks[0].new_tensor([x.label for x in i.labels], dtype=torch.long) for i in images
        ]
        found = self.rest(pixels, output_auxiliary_logits=True)
        layers = [{k: v.float() for k, v in one.items()} for one in found.auxiliary_logits]
        # The matcher sums over thousands of points, which half precision cannot.
        with torch.autocast(pixels.device.type, enabled=False):
            parts = self.rest.get_loss_dict(
                found.masks_queries_logits.float(),
                found.class_queries_logits.float(),
                [stack.float() for stack in masks],
                labels,
                layers,
            )
        return {
            ours: torch.stack([parts[name] for name in parts if name.startswith(theirs)]).sum()
            for theirs, ours in _LOSSES.items()
        }

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Each query's class chances, (N, Q, classes), and mask logits, (N, Q, H / 4, W / 4)."""
        found = self.rest(pixels)
        return found.class_queries_logits.softmax(-1)[..., :-1], found.masks_queries_logits
