"""Whole generated fields: a layout of plants, pasted with their shadows on generated ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from orthoseg.datasets.generated import paint
from orthoseg.datasets.generated.ground import furrows, ground
from orthoseg.datasets.generated.paint import Floats, log_uniform
from orthoseg.datasets.generated.sprites import Sprite, drawn_species, weathered
from orthoseg.datasets.records import Label, LabelledImage

_MOST_PLANTS = 220


@dataclass(frozen=True)
class Materials:
    """Real things to compose with. With none, everything is drawn."""

    cut_outs: Sequence[Sequence[Sprite]] = ()
    """One sequence for each source."""
    grounds: Sequence[NDArray[np.uint8]] = ()
    plants: Sequence[LabelledImage] = ()
    """Images of one plant each, with its leaves labelled."""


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

    def _window(self, x: int, y: int, side: int) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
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
        there, within = self._window(left, top, side)
        if not self._owner[there].size:
            return
        warp = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle_deg, scale)
        warp[:, 2] += (x - left - width / 2, y - top - height / 2)
        opacity = np.asarray(cv2.warpAffine(sprite.opacity, warp, (side, side)), np.float32)
        rgb = cv2.warpAffine(sprite.rgb, warp, (side, side), borderMode=cv2.BORDER_REPLICATE)

        dx, dy = self.sun.shadow
        below, part = self._window(left + round(dx * size), top + round(dy * size), side)
        shade = cv2.blur(opacity, (1 + side // 16,) * 2)[part] * self.sun.darkness
        shade *= np.where(self._owner[below] < 0, self.sun.on_ground, 0.45)
        self.image[below] *= 1 - shade[..., None]
        ramp = np.linspace(-1.3, 1.3, side, dtype=np.float32) / float(np.hypot(dx, dy) + 1e-6)
        light = 1 - self.sun.relief * (ramp * dx + ramp[:, None] * dy)
        paint.blend(self.image[there], (rgb * light[..., None] * tint)[within], opacity[within])
        solid = opacity > 0.45
        self._owner[there][solid[within]] = len(self._plants)
        self._plants.append((*there, int(solid.sum())))

    def result(self, name: str = "generated") -> LabelledImage:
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
        return LabelledImage(name, width, height, pixels, tuple(labels), complete=complete)


def _rows(rng: Generator, image: Floats, plant_px: float) -> NDArray[np.float64]:
    """(plants, 2) positions in rows with gaps; the closest plants touch on all sides."""
    size_px = len(image)
    along = plant_px * (rng.uniform(0.68, 1.05) if rng.random() < 0.55 else rng.uniform(1, 2.6))
    across = max(along, plant_px * log_uniform(rng, 0.75, 4))
    angle = rng.uniform(0, np.pi) if rng.random() < 0.7 else rng.integers(2) * np.pi / 2
    if rng.random() < 0.45:
        furrows(rng, image, angle, across / rng.integers(1, 3))
    u, v = np.meshgrid(
        *(np.arange(-size_px, size_px, step) + rng.uniform(0, step) for step in (along, across))
    )
    u += rng.random((len(u), 1)) * along * (rng.random() < 0.6)
    sown = rng.random(u.shape) > rng.uniform(0, 0.5) * (rng.random() < 0.7)
    if rng.random() < 0.4:  # plots with alleys
        for axis, count in enumerate(u.shape):
            alley = (np.arange(count) + rng.integers(9)) % rng.integers(5, 10) < 2
            sown &= ~np.expand_dims(alley, 1 - axis)
    turned = (u + 1j * v)[sown] * np.exp(1j * angle)
    positions = np.stack((turned.real, turned.imag), 1) + size_px / 2
    return positions + rng.normal(0, rng.uniform(0.02, 0.09) * along, positions.shape)


def _scatter(rng: Generator, size_px: int, plant_px: float, count: int) -> NDArray[np.float64]:
    """Random positions, thinned so that no plant hides another."""
    positions = rng.uniform(-0.05, 1.05, (count, 2)) * size_px
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    return positions[~np.tril(distances < 0.62 * plant_px, -1).any(1)]


def _tone(rng: Generator, backdrop: Floats, *, dim: bool) -> Floats:
    """A colour that shows on the ground. With `dim` it may be little more than darker ground."""
    if dim and rng.random() < 0.4:
        greener = np.exp(rng.uniform(0.02, 0.16) * np.array([-1, 0.5, rng.uniform(-1.5, 1.5)]))
        hue = backdrop if backdrop.argmax() == 1 else np.full(3, backdrop.mean())
        return (hue * greener * rng.uniform(0.42, 0.82)).astype(np.float32)
    while True:
        tone = paint.foliage_colour(rng)
        if np.abs(np.log((tone + 10) / (backdrop + 10))).max() > 0.28:
            return tone


def _species(
    rng: Generator, materials: Materials, plant_px: float, backdrop: Floats
) -> list[Sprite]:
    sprites: list[Sprite] = []
    if materials.cut_outs and rng.random() < 0.55:
        source = materials.cut_outs[int(rng.integers(len(materials.cut_outs)))]
        picked = (source[n] for n in rng.integers(len(source), size=20))
        sprites = [sprite for sprite in picked if max(sprite.opacity.shape) > 0.8 * plant_px][:6]
    natural = bool(sprites) and rng.random() < 0.25
    drawn_px = int(np.clip(2 * plant_px, 48, 128))
    sprites = sprites or drawn_species(rng, drawn_px, woody=rng.random() < 0.55)
    # Only compact plants are frayed, since thin leaves would vanish.
    compact = sprites[0].opacity.mean() > 0.5
    fray = rng.uniform(0, 0.07 if compact else 0.012)
    sparkle = rng.uniform(0, 0.35 if compact else 0.15)
    sprites = [weathered(rng, sprite.resized(plant_px), fray, sparkle) for sprite in sprites]
    tone = sprites[0].mean_colour if natural else _tone(rng, backdrop, dim=compact)
    variety = rng.uniform(0.3, 0.9)
    return [Sprite(paint.recolour(s.rgb, s.mean_colour, tone, variety), s.opacity) for s in sprites]


def generate_field(
    rng: Generator,
    size_px: int,
    materials: Materials | None = None,
    plant_size_px: tuple[float, float] = (9, 130),
) -> LabelledImage:
    """A square field of one crop in rows or scattered, often with weeds. All are labelled."""
    materials = materials or Materials()
    image = ground(rng, size_px, materials.grounds, turf=rng.random() < 0.38)
    backdrop = np.array(cv2.mean(image)[:3], np.float32)
    low, high = np.log(plant_size_px)
    plant_px = float(np.exp(rng.triangular(low, 0.58 * low + 0.42 * high, high)))
    layout, spread = rng.random(), rng.uniform(0.04, 0.2)
    if layout < 0.6:
        positions = _rows(rng, image, plant_px)
    elif layout < 0.92:
        count = int(log_uniform(rng, 0.08, 1.6) * (size_px / plant_px) ** 2) + 1
        positions, spread = _scatter(rng, size_px, plant_px, min(count, 200)), spread * 1.8
    else:
        positions = np.empty((0, 2))
    positions = positions[(np.abs(positions - size_px / 2) < (size_px + plant_px) / 2).all(1)]
    nearest = np.linalg.norm(positions - rng.uniform(0, size_px, 2), axis=1).argsort()
    stands = [(plant_px, rng.permutation(positions[nearest[:_MOST_PLANTS]]), spread)]
    if len(positions) and rng.random() < 0.3:
        weed_px = max(9.0, plant_px * rng.uniform(0.2, 0.7))
        stands.insert(0, (weed_px, _scatter(rng, size_px, weed_px, int(rng.integers(2, 14))), 0.25))

    shadow = log_uniform(rng, 0.04, 0.55) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    sun = Sun((float(shadow.real), float(shadow.imag)), rng.uniform(0, 0.8), rng.uniform(0, 0.35))
    canvas = Canvas(image, sun)
    for stand_px, places, spread in stands:
        sprites = _species(rng, materials, stand_px, backdrop)
        for x, y in places.tolist():
            tint = np.exp(rng.normal(0, 0.07) + rng.normal(0, 0.03, 3)).astype(np.float32)
            scale = float(np.exp(rng.normal(0, spread)).clip(0.45, 1.45))
            sprite = sprites[rng.integers(len(sprites))]
            canvas.paste(sprite, x, y, scale, rng.uniform(0, 360), tint)
    grain = paint.noise(rng, size_px, size_px, rng.uniform(1, 2.2))
    canvas.image *= 1 + rng.uniform(0, 0.13) * grain[..., None]
    return canvas.result()
