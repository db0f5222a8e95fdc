"""LeafInst's four losses (equations 19-24): focal, GIoU, centerness and Dice."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, grid_sample

from orthoseg.datasets.records import Label, LabelledImage
from orthoseg.networks.leafinst import outputs
from orthoseg.networks.leafinst.targets import assign, cell_grid

_ALPHA, _GAMMA = 0.25, 2.0
_MASK_POINTS = 24
"""A mask is compared at this many points a side, so that its cost is the same at any size."""
_MASKS_PER_IMAGE = 48


def _focal(logits: Tensor, wanted: Tensor) -> Tensor:
    error = (logits.sigmoid() - wanted).abs()
    entropy = binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return (wanted * _ALPHA + (1 - wanted) * (1 - _ALPHA)) * error**_GAMMA * entropy


def _giou_loss(a: Tensor, b: Tensor) -> Tensor:
    overlap = (a[:, 2:].minimum(b[:, 2:]) - a[:, :2].maximum(b[:, :2])).clip(0).prod(1)
    union = (a[:, 2:] - a[:, :2]).prod(1) + (b[:, 2:] - b[:, :2]).prod(1) - overlap
    hull = (a[:, 2:].maximum(b[:, 2:]) - a[:, :2].minimum(b[:, :2])).prod(1)
    return 2 - overlap / union - union / hull


def _dice(found: Tensor, wanted: Tensor) -> Tensor:
    return 1 - 2 * (found * wanted).sum(1) / ((found**2 + wanted**2).sum(1) + 1e-4)


def _mask_at(label: Label, x: NDArray[np.float32], y: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The label's mask, or its filled box, on the grid of points (y, x)."""
    x0, y0, x1, y1 = label.box
    inside = ((y >= y0) & (y < y1))[:, None] & ((x >= x0) & (x < x1))
    if label.mask is None:
        return inside
    rows = (y - label.row).astype(int).clip(0, label.mask.shape[0] - 1)
    cols = (x - label.col).astype(int).clip(0, label.mask.shape[1] - 1)
    return inside & label.mask[rows[:, None], cols]


def _mask_losses(
    features: Tensor, parameters: Tensor, boxes: Tensor, labels: list[Label], size: Tensor
) -> Tensor:
    """Dice for each instance of one image, whose mask is drawn around `boxes`.

    A label with no mask only asks that the mask's extents fill its box.
    """
    count, side = len(labels), _MASK_POINTS
    steps = torch.arange(side, device=size.device) + torch.rand(count, 2, 1, device=size.device)
    axes = (steps * 2 / side - 1) * (1 + 2 * outputs.MASK_MARGIN)
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    pixels = (centres[..., None] + axes * halves[..., None]).cpu().numpy()
    masks = [_mask_at(label, x, y) for label, (x, y) in zip(labels, pixels, strict=True)]
    wanted = torch.from_numpy(np.stack(masks)).to(features)

    positions = torch.stack(torch.broadcast_tensors(axes[:, 0, None], axes[:, 1, :, None]), 1)
    positions = positions.flatten(2)
    grid = (centres[:, None] + positions.transpose(1, 2) * halves[:, None]) * 2 / size - 1
    sampled = grid_sample(features[None], grid[None], padding_mode="border", align_corners=False)
    found = outputs.mask_logits(parameters, sampled[0].transpose(0, 1), positions).sigmoid()
    found = (found * (grid.abs() <= 1).all(2)).view(count, side, side)
    extents = sum(_dice(found.amax(axis), wanted.amax(axis)) for axis in (1, 2)) / 2
    outlined = torch.tensor([label.mask is not None for label in labels], device=size.device)
    return torch.where(outlined, _dice(found.flatten(1), wanted.flatten(1)), extents)


def leafinst_losses(
    maps: Sequence[Tensor],
    images: Sequence[LabelledImage],
    strides: Sequence[int],
    *,
    every_cell: bool = False,
) -> dict[str, Tensor]:
    """The unweighted losses of the network's `maps` for a batch of equally large `images`.

    With `every_cell` the box and mask losses are plain means over the plants' cells, as in the
    paper. Otherwise central cells' boxes count for more, and masks are drawn at a sample of cells.
    """
    features, *levels = (each.float() for each in maps)
    device, (height, width) = features.device, (images[0].height, images[0].width)
    grid = cell_grid(height, width, strides)
    targets = [assign(image, grid, strides) for image in images]
    owners = np.stack([target.owner for target in targets])
    image_of, cell_of = np.nonzero(owners >= 0)
    owner_of = owners[image_of, cell_of]
    labels = [images[int(n)].labels[owner] for n, owner in zip(image_of, owner_of, strict=True)]

    cells = torch.cat([level.flatten(2).transpose(1, 2) for level in levels], 1)
    logits = cells[..., outputs.CLASSES]
    wanted = torch.from_numpy(owners >= 0).to(logits)
    known = torch.from_numpy(np.stack([target.known for target in targets])).to(device)
    weight = torch.tensor([image.weight for image in images], device=device)[:, None]
    focal = (_focal(logits.logsumexp(2), wanted) * weight)[known]
    losses = {"class": focal.sum() / (wanted * weight).sum().maximum(4 * weight.sum())}
    if not labels:
        return losses
    if logits.shape[2] > 1:
        classes = torch.tensor([label.label for label in labels], device=device)
        losses["naming"] = cross_entropy(logits[image_of, cell_of], classes)

    chosen, where = cells[image_of, cell_of], torch.from_numpy(grid[cell_of]).to(device)
    raw, stride = chosen[:, outputs.BOX], where[:, 2:]
    centres = where[:, :2] + raw[:, :2] * stride
    halves = raw[:, 2:].clip(-4, 4).exp() * stride * outputs.BOX_UNIT_STRIDES / 2
    boxes = torch.cat((centres - halves, centres + halves), 1)
    true_boxes = torch.tensor([label.box for label in labels], dtype=boxes.dtype, device=device)
    centerness = torch.from_numpy(np.stack([t.centerness for t in targets])[image_of, cell_of])
    centerness = centerness.to(boxes)
    box_error = _giou_loss(boxes, true_boxes)
    box_weight = weight[image_of, 0] * (1 if every_cell else centerness)
    losses["box"] = (box_error * box_weight).sum() / box_weight.sum()
    losses["centerness"] = binary_cross_entropy_with_logits(
        chosen[:, outputs.CENTERNESS], centerness
    )

    # Masks are drawn around the predicted box, as they will be in use, once that box is fair.
    frames = torch.where(box_error[:, None] < 0.4, boxes, true_boxes).detach()
    size = torch.tensor([width, height], device=device)
    dice = []
    for index, image_features in enumerate(features.unbind()):
        own = np.flatnonzero(image_of == index)
        if len(own):
            if not every_cell:
                own = own[torch.randperm(len(own)).numpy()[:_MASKS_PER_IMAGE]]
            parameters, theirs = chosen[own][:, outputs.CONTROLLER], [labels[n] for n in own]
            dice.append(_mask_losses(image_features, parameters, frames[own], theirs, size))
    losses["mask"] = torch.cat(dice).mean()
    return losses
