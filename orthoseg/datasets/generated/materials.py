"""What generated scenes borrow from real images."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.datasets.generated.sprites import Sprite
from orthoseg.datasets.records import LabelledImage

_SWARD_SCALE = 0.25


@dataclass(frozen=True)
class Materials:
    """Real things to compose with. With none, everything is drawn."""

    cut_outs: Sequence[Sequence[Sprite]] = ()
    """One sequence for each source."""
    grounds: Sequence[NDArray[np.uint8]] = ()
    plants: Sequence[LabelledImage] = ()
    """Images of one plant each, with its leaves labelled."""
    swards: Sequence[NDArray[np.uint8]] = ()


def bare_ground(image: LabelledImage) -> NDArray[np.uint8]:
    """A real image with its labelled plants covered by ground from nearby."""
    pixels = image.pixels().copy()
    planted = np.zeros(pixels.shape[:2], bool)
    for label in image.labels:
        x0, y0, x1, y1 = (int(edge) for edge in label.box)
        planted[max(0, y0 - 6) : y1 + 6, max(0, x0 - 6) : x1 + 6] = True
    for shift in ((0, 97), (113, 0), (0, -151), (-171, 59), (211, 233), (41, -277)):
        free = planted & ~np.roll(planted, shift, (0, 1))
        pixels[free] = np.roll(pixels, shift, (0, 1))[free]
        planted &= ~free
    pixels[planted] = cv2.mean(pixels)[:3]
    return pixels


def sward(image: LabelledImage) -> NDArray[np.uint8]:
    """Weedy ground, shrunk until no single weed can be made out."""
    scale = _SWARD_SCALE
    small = cv2.resize(bare_ground(image), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)
