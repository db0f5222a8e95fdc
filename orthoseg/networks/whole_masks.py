"""Training targets for other people's networks, which want whole masks and know no ignoring."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from orthoseg.datasets.crops import paint
from orthoseg.datasets.records import LabelledImage
from orthoseg.errors import OrthosegError


def require_outlines(images: Sequence[LabelledImage], network: str) -> None:
    """For a network that would learn a box as a rectangular plant."""
    if any(label.mask is None for image in images for label in image.labels):
        raise OrthosegError(
            f"{network} learns from outlines, and some labels are boxes: outline them with "
            "orthoseg label, or leave their set out."
        )


def whole_masks(pixels: Tensor, images: Sequence[LabelledImage]) -> tuple[Tensor, list[Tensor]]:
    """(N, 3, H, W) pixels with unknown ground painted out, and each image's (labels, H, W)."""
    pixels, stacks = pixels.clone(), []
    for own, image in zip(pixels, images, strict=True):
        masks = np.zeros((len(image.labels), image.height, image.width), bool)
        for mask, label in zip(masks, image.labels, strict=True):
            paint(mask, label)
        stacks.append(torch.from_numpy(masks).to(pixels.device))
        if image.complete is not None:
            unknown = torch.from_numpy(~(image.complete | masks.any(0))).to(pixels.device)
            own[:, unknown] = own.mean((1, 2))[:, None]
    return pixels, stacks
