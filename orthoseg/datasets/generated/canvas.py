"""Ground on which plants are placed, and the record of which pixel shows which plant."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.datasets.generated import paint
from orthoseg.datasets.generated.paint import Floats
from orthoseg.datasets.generated.sprites import Sprite
from orthoseg.datasets.records import Label, LabelledImage

Window = tuple[slice, slice]


@dataclass(frozen=True)
class Sun:
    """`shadow` is the (x, y) shift of a plant's shadow, in plant widths."""

    shadow: tuple[float, float] = (0.1, 0.1)
    darkness: float = 0.4
    relief: float = 0.15
    """How much brighter a plant's sunny side is."""
    on_ground: bool = True
    """False where the background is too far off to take shadows."""


class Canvas:
    """Ground on which plants are pasted, later ones over earlier ones."""

    def __init__(self, image: Floats, sun: Sun) -> None:
        self.image, self.sun = image, sun
        self._owner: NDArray[np.int32] = np.full(image.shape[:2], -1, np.int32)
        self._plants: list[tuple[slice, slice, int]] = []

    def window(self, x: int, y: int, side: int) -> tuple[Window, Window]:
        """The part of a square at (x, y) that is on the canvas: there, and within the square."""
        height, width = self._owner.shape
        top, bottom = (min(max(edge, 0), height) for edge in (y, y + side))
        left, right = (min(max(edge, 0), width) for edge in (x, x + side))
        within = (slice(top - y, bottom - y), slice(left - x, right - x))
        return (slice(top, bottom), slice(left, right)), within

    def paste(
        self, sprite: Sprite, x: float, y: float, scale: float, angle_deg: float, tint: Floats
    ) -> None:
        """Put a plant's centre at (x, y). `tint` multiplies its red, green and blue."""
        height, width = sprite.opacity.shape
        size = max(height, width) * scale
        side = int(size * 1.25) + 3
        left, top = int(x - side / 2), int(y - side / 2)
        there, within = self.window(left, top, side)
        if not self._owner[there].size:
            return
        warp = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle_deg, scale)
        warp[:, 2] += (x - left - width / 2, y - top - height / 2)
        opacity = np.asarray(cv2.warpAffine(sprite.opacity, warp, (side, side)), np.float32)
        rgb = cv2.warpAffine(sprite.rgb, warp, (side, side), borderMode=cv2.BORDER_REPLICATE)

        dx, dy = self.sun.shadow
        below, part = self.window(left + round(dx * size), top + round(dy * size), side)
        shade = cv2.blur(opacity, (1 + side // 16,) * 2)[part] * self.sun.darkness
        shade *= np.where(self._owner[below] < 0, self.sun.on_ground, 0.45)
        self.image[below] *= 1 - shade[..., None]
        ramp = np.linspace(-1.3, 1.3, side, dtype=np.float32) / float(np.hypot(dx, dy) + 1e-6)
        light = 1 - self.sun.relief * (ramp * dx + ramp[:, None] * dy)
        paint.blend(self.image[there], (rgb * light[..., None] * tint)[within], opacity[within])
        solid = opacity > 0.45
        self.claim(there, solid[within], int(solid.sum()))

    def claim(self, there: Window, shown: NDArray[np.bool_], whole_px: int) -> None:
        """Record a new plant, which would cover `whole_px` if nothing hid or cut it."""
        self._owner[there][shown] = len(self._plants)
        self._plants.append((*there, whole_px))

    def blank(self, outside: NDArray[np.bool_], rgb: Floats) -> None:
        """Cut ground and plants away, as the edge of a mosaic does."""
        self.image[outside], self._owner[outside] = rgb, -1

    def result(self) -> LabelledImage:
        """The picture and what shows of each plant. Mere slivers are marked as unknown ground."""
        complete: NDArray[np.bool_] = np.ones(self._owner.shape, bool)
        labels = []
        for index, (rows, cols, whole_px) in enumerate(self._plants):
            shown = self._owner[rows, cols] == index
            label = Label.from_mask(shown, rows.start, cols.start)
            if label and label.size_px >= 5 and shown.sum() >= 0.25 * whole_px:
                labels.append(label)
            else:
                complete[rows, cols] &= ~shown
        pixels = self.image.clip(0, 255).astype(np.uint8)
        height, width = complete.shape
        return LabelledImage("generated", width, height, pixels, tuple(labels), complete=complete)
