"""Drawn rosettes whose pixels say which plant, leaf and lesion they are, and perfect models."""

from dataclasses import replace

import cv2
import numpy as np
from affine import Affine
from scipy import ndimage

from tests.id_fields import by_number

MILLIMETRE = Affine(0.001, 0, 500_000, 0, -0.001, 5_000_000)
SOIL, RUST, SCORCH = (0, 0, 90), 200, 230
"""Red is the plant's number, green its leaf's, and blue a lesion's kind."""


def draw_rosette(pixels, number, x, y, leaves, reach):
    for leaf in range(leaves):
        angle = 360 * leaf / leaves + 17 * number
        length = reach * (0.5 - 0.025 * leaf)
        along = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        centre, axes = tuple((x, y) + 0.97 * length * along), (2 * length, 0.8 * length)
        cv2.ellipse(pixels, (centre, axes, angle), (60 + number, 90 + 8 * leaf, 40), -1)


def rosettes(rows=2, cols=6):
    """Plants so near that a patch shows its neighbours' leaves. One stands on the seam at 512.

    Plant 1 has two spots of rust on its first leaf, and scorch on its second.
    """
    pixels = np.full((100 * rows + 40, 100 * cols + 30, 3), SOIL, np.uint8)
    for at in range(rows * cols):
        row, col = divmod(at, cols)
        draw_rosette(pixels, at + 1, 60 + 92 * col, 60 + 104 * row, 3 + at % 4, 42 + at)
    for leaf, kind, shift in ((90, RUST, -6), (90, RUST, 3), (98, SCORCH, 0)):
        y, x = np.argwhere((pixels[..., 0] == 61) & (pixels[..., 1] == leaf)).mean(0).astype(int)
        pixels[y - 2 : y + 2, x + shift : x + shift + 4, 2] = kind
    return pixels


def leaf_areas(pixels):
    """For each plant's red, the pixels of each of its leaves."""
    reds, greens = pixels[..., 0], pixels[..., 1]
    return {
        int(red): sorted(np.unique(greens[reds == red], return_counts=True)[1].tolist())
        for red in np.unique(reds[reds > 0])
    }


class Plants:
    classes = ("kale",)

    def __init__(self):
        self.calls = 0

    def segment(self, images):
        self.calls += len(images)
        return [self.instances(image.astype(int)) for image in images]

    def instances(self, image):
        return by_number(image[..., 0])


class Leaves(Plants):
    classes = ("leaf",)

    def instances(self, image):
        return by_number(image[..., 0] * 32 + image[..., 1] // 8)


class Lesions(Plants):
    classes = ("rust", "Leaf scorch")

    def instances(self, image):
        return [
            replace(spot, label=label)
            for label, kind in enumerate((RUST, SCORCH))
            for spot in by_number(ndimage.label(image[..., 2] == kind)[0])
        ]
