"""Mask R-CNN's losses, for images that are labelled in part, or with boxes alone."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    one_hot,
    smooth_l1_loss,
)
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.ops import box_iou

from orthoseg.datasets.records import Label, LabelledImage

Target = dict[str, Tensor]
_MASKS_PER_IMAGE = 10
"""In the compact size. More cost time and teach little, since a crop's plants look alike."""
_BOX_WEIGHT = 0.4
"""In the compact size, most of whose regions are plants. Counts depend more on the scores."""


def target(image: LabelledImage, device: torch.device) -> Target:
    """As torchvision wants it, with `known` for the ground on which every plant is labelled."""
    whole = np.ones((image.height, image.width), bool)
    tensors = {
        "boxes": torch.tensor([label.box for label in image.labels]).float().view(-1, 4),
        "labels": torch.tensor([label.label + 1 for label in image.labels]).long(),
        "known": torch.tensor(whole if image.complete is None else image.complete),
    }
    return {name: tensor.to(device) for name, tensor in tensors.items()}


def excuse(labels: Tensor, boxes: Tensor, known: Tensor) -> None:
    """A box on unknown ground may hold a plant. Its label becomes -1, which is never sampled."""
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).long().T
    height, width = known.shape
    labels[(labels == 0) & ~known[y.clip(0, height - 1), x.clip(0, width - 1)]] = -1


def _sample(heads: RoIHeads, proposals: Tensor, wanted: Target) -> tuple[Tensor, ...]:
    """One image's regions to learn from, and for each its class, its label's index and box."""
    regions = torch.cat((proposals, wanted["boxes"]))
    [owners], [classes] = heads.assign_targets_to_proposals(
        [regions], [wanted["boxes"]], [wanted["labels"]]
    )
    excuse(classes, regions, wanted["known"])
    [kept] = heads.subsample([classes])
    boxes = wanted["boxes"][owners] if len(wanted["boxes"]) else regions
    return regions[kept], classes[kept], owners[kept], boxes[kept]


def _mask_over(label: Label, region: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    """The label's mask, or its filled box, on `side` x `side` cells over the region."""
    step = (region[2:] - region[:2]) / side
    first = region[:2] + step / 2
    if label.mask is None:
        x, y = (first + step * np.arange(side)[:, None]).T
        x0, y0, x1, y1 = label.box
        return np.outer((y >= y0) & (y < y1), (x >= x0) & (x < x1)).astype(np.float32)
    to_mask = np.c_[np.diag(step), first - (label.col, label.row) - 0.5]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    mask = cv2.warpAffine(label.mask.astype(np.float32), to_mask, (side, side), flags=flags)
    return np.asarray(mask, np.float32)


def _mask_loss(logits: Tensor, regions: Tensor, labels: Sequence[Label]) -> Tensor:
    """A label with no mask only asks that the mask's extents fill its box."""
    classes = torch.tensor([label.label + 1 for label in labels])
    found = logits[torch.arange(len(labels)), classes]
    pairs = zip(labels, regions.cpu().numpy(), strict=True)
    wanted = torch.from_numpy(np.stack([_mask_over(*pair, found.shape[1]) for pair in pairs]))
    wanted = wanted.to(found)

    def error(said: Tensor, true: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(said, true, reduction="none").flatten(1).mean(1)

    extents = sum(error(found.amax(axis), wanted.amax(axis)) for axis in (1, 2)) / 2
    outlined = torch.tensor([label.mask is not None for label in labels], device=found.device)
    return torch.where(outlined, error(found, wanted), extents).mean()


def region_losses(
    heads: RoIHeads,
    features: dict[str, Tensor],
    proposals: Sequence[Tensor],
    images: Sequence[LabelledImage],
    targets: Sequence[Target],
    *,
    compact: bool,
) -> dict[str, Tensor]:
    """The second stage's losses. A batch with no label has none for masks.

    The `compact` size learns to score a plant by how well its box fits, as in Generalized Focal
    Loss. Otherwise nearly all score 1, and neither the choice of a resolution nor the search for
    other plants could tell a sure one from a doubtful one.
    """
    sizes = [(image.height, image.width) for image in images]
    samples = [_sample(heads, *pair) for pair in zip(proposals, targets, strict=True)]
    regions, classes, _, boxes = map(torch.cat, zip(*samples, strict=True))
    weights = torch.cat(
        [regions.new_full((len(own[0]),), i.weight) for own, i in zip(samples, images, strict=True)]
    )
    weights /= weights.sum()
    pooled = heads.box_roi_pool(features, [own[0] for own in samples], sizes)
    logits, shifts = heads.box_predictor(heads.box_head(pooled))

    [plants] = classes.nonzero().T
    shifts = shifts.unflatten(1, (-1, 4))[plants, classes[plants]]
    wanted_shifts = heads.box_coder.encode_single(boxes[plants], regions[plants])
    box_error = smooth_l1_loss(shifts, wanted_shifts, beta=1 / 9, reduction="none").sum(1)
    chances = one_hot(classes, logits.shape[1]).float()
    if compact:
        moved = heads.box_coder.decode_single(shifts.detach(), regions[plants])
        fit = box_iou(moved, boxes[plants]).diagonal()
        chances[plants, classes[plants]], chances[plants, 0] = fit, 1 - fit
        box_error = _BOX_WEIGHT * box_error
    losses = {
        "loss_classifier": (cross_entropy(logits, chances, reduction="none") * weights).sum(),
        "loss_box_reg": (box_error * weights[plants]).sum(),
    }

    outlined, labels = [], []
    for image, (own, own_classes, owners, _) in zip(images, samples, strict=True):
        [chosen] = own_classes.nonzero().T
        if compact:
            chosen = chosen[torch.randperm(len(chosen))[:_MASKS_PER_IMAGE]]
        outlined.append(own[chosen])
        labels += [image.labels[owner] for owner in owners[chosen].tolist()]
    if labels:
        masks = heads.mask_predictor(
            heads.mask_head(heads.mask_roi_pool(features, outlined, sizes))
        )
        losses["loss_mask"] = _mask_loss(masks, torch.cat(outlined), labels)
    return losses
