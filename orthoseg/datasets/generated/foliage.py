"""Generated scenes with every leaf labelled: rosettes, branches and closed canopies."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from orthoseg.datasets.augment import random_crop
from orthoseg.datasets.crops import paint as paint_label
from orthoseg.datasets.generated import backdrops, leaves, paint
from orthoseg.datasets.generated.canvas import Canvas, Sun
from orthoseg.datasets.generated.materials import Materials
from orthoseg.datasets.generated.paint import Floats, log_uniform
from orthoseg.datasets.generated.sprites import Sprite
from orthoseg.datasets.records import LabelledImage

_MOST_LEAVES = 70

PlaceLeaf = Callable[[complex, float, float, float, float], None]
"""Takes the leaf's base as x + iy, its direction, length in pixels, stalk's share and tilt."""


def _leaf_colour(rng: Generator) -> Floats:
    """A light bench or sky leaves many photos so dark that the leaves are nearly black."""
    if rng.random() < 0.2:
        return paint.colour(rng.uniform(70, 160), rng.uniform(0.25, 0.7), rng.uniform(0.12, 0.28))
    if rng.random() < 0.5:  # with many grey leaves, bits of pot and road pass for leaves
        return paint.colour(rng.uniform(70, 135), rng.uniform(0.35, 0.85), rng.uniform(0.25, 0.8))
    return paint.foliage_colour(rng)


def _species(rng: Generator, canvas: Canvas, materials: Materials) -> PlaceLeaf:
    form, tone, variety = leaves.random_form(rng), _leaf_colour(rng), rng.uniform(0.4, 1)
    real = None
    if materials.cut_outs and rng.random() < 0.4:
        counts = np.array([len(source) for source in materials.cut_outs])
        real = materials.cut_outs[int(rng.choice(len(counts), p=counts / counts.sum()))]
    unevenness, sickly = log_uniform(rng, 0.05, 0.35), rng.random() < 0.15

    def place(base: complex, angle: float, length_px: float, stalk: float, tilt: float) -> None:
        centre = base + length_px / 2 * np.exp(1j * angle)
        middle = len(canvas.image) / 2
        if max(abs(centre.real - middle), abs(centre.imag - middle)) > middle + length_px / 2:
            return
        if real:
            leaf = real[int(rng.integers(len(real)))].resized(length_px * (1 - stalk))
            leaf = leaves.with_stalk(rng, leaf, stalk) if stalk else leaf
        else:
            leaf = leaves.drawn_leaf(rng, form, length_px, stalk)
        size = (int(length_px) + 2, max(3, round(len(leaf.opacity) * tilt)))
        rgb = paint.recolour(leaf.rgb, leaf.mean_colour, tone, variety)
        leaf = Sprite(np.asarray(cv2.resize(rgb, size)), np.asarray(cv2.resize(leaf.opacity, size)))
        if sickly and rng.random() < 0.6:
            leaf = leaves.blemished(rng, leaf)
        tint = np.exp(rng.normal(0, unevenness) + rng.normal(0, unevenness / 4, 3))
        turn_deg = -float(np.degrees(angle))
        canvas.paste(leaf, centre.real, centre.imag, 1.0, turn_deg, tint.astype(np.float32))

    return place


def _rosettes(rng: Generator, canvas: Canvas, place: PlaceLeaf, leaf_px: float, pots: bool) -> None:
    """The younger leaves lie over the older. A leaf includes its stalk."""
    size_px, step = len(canvas.image), leaf_px * rng.uniform(1.7, 3.2)
    first = complex(*(size_px / 2 + rng.uniform(-0.3, 0.3, 2) * size_px))
    turn = np.exp(1j * rng.uniform(0, np.pi))
    hearts = [first + turn * step * complex(u, v) for u in (0, -1, 1) for v in (0, -1, 1)]
    hearts = [h for h in hearts if h == first or rng.random() < 0.6]
    if pots:
        for heart in hearts[:3]:
            backdrops.pot(
                rng, canvas.image, heart.real, heart.imag, leaf_px * log_uniform(rng, 0.3, 1.4)
            )
    most, stalk = log_uniform(rng, 3, 16), rng.uniform(0.1, 0.5) * (rng.random() < 0.8)
    for heart in hearts:
        count, angle = max(2, round(most * rng.uniform(0.7, 1.2))), rng.uniform(0, 2 * np.pi)
        lengths = np.linspace(1, rng.uniform(0.15, 0.7), count) * rng.uniform(0.8, 1.1, count)
        if count > 3 and rng.random() < 0.5:  # the seed leaves stay small, and end up underneath
            lengths[:2] *= rng.uniform(0.4, 0.8)
        for index, length in enumerate(lengths):
            angle += (np.pi, np.pi / 2, np.pi)[index - 1] if 0 < index < 4 else 2.4
            angle += rng.normal(0, 0.3)
            own = stalk * rng.uniform(0.6, 1.2) * min(1, 0.3 + length)
            base = heart + 0.03 * leaf_px * np.exp(1j * angle)
            place(base, angle, max(8, length * leaf_px * 1.25), own, rng.uniform(0.7, 1.1))


def _branches(rng: Generator, canvas: Canvas, place: PlaceLeaf, leaf_px: float) -> None:
    """Blades at all tilts on unlabelled twigs and stalks."""
    size_px, blades = len(canvas.image), []
    bark = paint.colour(rng.uniform(0, 90), rng.uniform(0.1, 0.6), rng.uniform(0.15, 0.7)).tolist()

    def twig(start: complex, end: complex, girth: float) -> None:
        first, last = ((round(point.real), round(point.imag)) for point in (start, end))
        cv2.line(canvas.image, first, last, bark, max(1, round(girth * leaf_px)))

    for _ in range(rng.integers(1, int(3 + size_px / leaf_px / 2))):
        heading, girth = rng.uniform(0, 2 * np.pi), rng.uniform(0.03, 0.12)
        node = complex(*rng.uniform(0.15, 0.85, 2)) * size_px - size_px / 2 * np.exp(1j * heading)
        step, stalk = leaf_px * rng.uniform(0.25, 0.8), leaf_px * rng.uniform(0, 0.6)
        for index in range(int(size_px * rng.uniform(0.6, 1.2) / step) + 1):
            heading += rng.normal(0, 0.1)
            twig(node, node := node + step * np.exp(1j * heading), girth)
            angle = heading + (-1) ** index * rng.normal(1, 0.5)
            twig(node, base := node + stalk * np.exp(1j * angle), 0.025)
            blades.append((base, angle + rng.normal(0, 0.6)))
    for index in rng.permutation(len(blades))[:_MOST_LEAVES]:
        length_px = max(9, leaf_px * np.exp(rng.normal(0.1, 0.25)))
        base, angle = blades[index]
        place(base, angle, length_px, 0, min(1.15, rng.uniform(0.3, 1.6)))


def _canopy(rng: Generator, canvas: Canvas, place: PlaceLeaf, leaf_px: float) -> None:
    """Layer upon layer, darker towards the bottom."""
    size_px = len(canvas.image)
    count = min(_MOST_LEAVES, int(rng.uniform(1, 3.5) * (size_px / leaf_px) ** 2) + 2)
    dimming = rng.uniform(0.55, 1)
    for index in range(count):
        if index in (0, count // 3):
            canvas.image *= dimming
        base, angle = complex(*rng.uniform(0, size_px, 2)), rng.uniform(0, 2 * np.pi)
        place(base, angle, max(9, leaf_px * rng.uniform(0.7, 1.3)), 0, rng.uniform(0.55, 1.15))


def _real_plant(
    rng: Generator, plant: LabelledImage, backdrop: Floats, leaf_px: float
) -> LabelledImage:
    """Its labelled leaves on `backdrop`, or on its own ground, of which nothing is then known."""
    scale = min(2.0, leaf_px / float(np.median([label.size_px for label in plant.labels])))
    crop = random_crop(rng, plant, len(backdrop), scale, plant.labels[0])
    leafy = np.zeros(backdrop.shape[:2], bool)
    for label in crop.labels:
        paint_label(leafy, label)
    if rng.random() < 0.3:
        return replace(crop, complete=leafy)
    opacity = cv2.morphologyEx(leafy.astype(np.float32), cv2.MORPH_CLOSE, np.ones((3, 3)))
    sprite = Sprite(
        crop.pixels().astype(np.float32), np.asarray(cv2.GaussianBlur(opacity, (3, 3), 0.6))
    )
    shadow = np.roll(cv2.blur(opacity, (9, 9)), rng.integers(-12, 13, 2), (0, 1))
    backdrop *= 1 - rng.uniform(0, 0.6) * shadow[..., None]
    tone = sprite.mean_colour if rng.random() < 0.2 else _leaf_colour(rng)
    paint.blend(backdrop, paint.recolour(sprite.rgb, sprite.mean_colour, tone), sprite.opacity)
    return replace(crop, source=backdrop.clip(0, 255).astype(np.uint8), complete=None)


def generate_foliage(
    rng: Generator,
    size_px: int,
    materials: Materials | None = None,
    leaf_size_px: tuple[float, float] = (14, 150),
) -> LabelledImage:
    """A square scene of one species."""
    materials = materials or Materials()
    low, high = np.log(leaf_size_px)
    leaf_px = float(np.exp(rng.triangular(low, 0.35 * low + 0.65 * high, high)))
    layout = rng.choice(("real", "rosettes", "branches", "canopy"), p=(0.17, 0.38, 0.35, 0.1))
    indoors = rng.random() < (0.1 if layout == "branches" else 0.5)
    if indoors:
        image = backdrops.bench(rng, size_px)
    elif layout == "branches":
        image = backdrops.outdoors(rng, size_px, materials)
    else:
        image = backdrops.stony_ground(rng, size_px, materials, turf_chance=0.25)
    if layout == "real" and materials.plants:
        plant = materials.plants[int(rng.integers(len(materials.plants)))]
        return _real_plant(rng, plant, image, 0.8 * leaf_px)

    shadow = log_uniform(rng, 0.02, 0.25) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    sun = Sun((float(shadow.real), float(shadow.imag)), rng.uniform(0, 0.8), rng.uniform(0, 0.3))
    canvas = Canvas(image, replace(sun, on_ground=layout != "branches" or indoors))
    place = _species(rng, canvas, materials)
    if layout == "branches":
        _branches(rng, canvas, place, 0.8 * leaf_px)
    elif layout == "canopy":
        _canopy(rng, canvas, place, max(leaf_px, 30))
    else:
        _rosettes(rng, canvas, place, leaf_px, pots=rng.random() < (0.8 if indoors else 0.15))
    return canvas.result()
