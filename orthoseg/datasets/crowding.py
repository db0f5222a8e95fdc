"""Copies of a crop's plants pasted against its others.

People label where plants are easy to tell apart, and then survey ground where they touch.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from orthoseg.datasets.crops import paint
from orthoseg.datasets.records import Label, LabelledImage

_LEAST_SHOWN = 0.7
_TRIES_PER_PLANT = 4


def crowded(rng: Generator, image: LabelledImage, most: int) -> LabelledImage:
    """The image with up to `most` more plants, each slid partly under a neighbour."""
    size = np.array([image.width, image.height])
    donors = [
        (label, label.mask)
        for label in image.labels
        if label.mask is not None and min(label.box) > 0 and (label.box[2:] < size).all()
    ]
    if not donors:
        return image
    original, labels = image.pixels(), list(image.labels)
    pixels = original.copy()
    taken = np.zeros(pixels.shape[:2], bool) if image.complete is None else ~image.complete
    for label in labels:
        paint(taken, label)
    for _ in range(_TRIES_PER_PLANT * most):
        donor, mask = donors[int(rng.integers(len(donors)))]
        neighbour = labels[int(rng.integers(len(labels)))]
        reach, angle = (
            (donor.size_px + neighbour.size_px) * rng.uniform(0.36, 0.5),
            rng.uniform(0, 7),
        )
        centre = (
            np.reshape(neighbour.box, (2, 2)).mean(0) + reach * np.r_[np.cos(angle), np.sin(angle)]
        )
        extent = np.array(mask.shape[::-1])
        col, row = (centre - extent / 2).clip(0, size - extent).astype(int).tolist()
        there = np.s_[row : row + mask.shape[0], col : col + mask.shape[1]]
        shown = mask & ~taken[there]
        copy = Label.from_mask(shown, row, col, donor.label)
        if not copy or shown.sum() < _LEAST_SHOWN * mask.sum():
            continue
        plant = original[donor.row :, donor.col :][: mask.shape[0], : mask.shape[1]]
        opacity = cv2.GaussianBlur(shown.astype(np.float32), (0, 0), 0.8)[..., None]
        lit = (plant * rng.uniform(0.88, 1.12)).clip(0, 255)
        pixels[there] = opacity * lit + (1 - opacity) * pixels[there]
        taken[there] |= shown
        labels.append(copy)
        if len(labels) == len(image.labels) + most:
            break
    return replace(image, source=pixels, labels=tuple(labels))
