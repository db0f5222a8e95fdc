"""Single leaves to paste, drawn or cut out of real plants. Each points to the right."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from orthoseg.datasets.generated.paint import Floats, log_uniform, noise
from orthoseg.datasets.generated.sprites import Sprite, shaded
from orthoseg.datasets.records import LabelledImage


@dataclass(frozen=True)
class LeafForm:
    """What the leaves of one species share. Lengths are shares of the blade's."""

    breadth: float
    """Half the width."""
    widest: float
    """How far along the blade it is widest."""
    base_power: float
    tip_power: float
    """0.5 is round, 1 pointed, and more is drawn out."""
    lobes: float
    lobe_depth: float
    side_veins: float
    vein_light: float
    rim_light: float
    relief: float
    gloss: float
    notch: float = -0.1
    """How far the tip is cut in, as on many seed leaves."""


def random_form(rng: Generator) -> LeafForm:
    """Round, spoon-shaped, ovate, heart-shaped or narrow, with a smooth, toothed or lobed edge."""
    u = rng.uniform
    outline = (
        (u(0.3, 0.52), u(0.42, 0.6), u(0.4, 0.65), u(0.42, 0.6)),
        (u(0.2, 0.42), u(0.55, 0.7), u(0.7, 1.3), u(0.42, 0.6)),
        (u(0.2, 0.4), u(0.35, 0.5), u(0.5, 0.9), u(0.7, 1.3)),
        (u(0.33, 0.52), u(0.22, 0.38), u(0.3, 0.55), u(0.8, 1.6)),
        (u(0.09, 0.2), u(0.35, 0.6), u(0.6, 1), u(0.6, 1.1)),
    )[rng.choice(5, p=(0.28, 0.22, 0.2, 0.22, 0.08))]
    edge = ((1.0, 0.0), (u(7, 18), u(0.01, 0.05)), (u(2, 5), u(0.04, 0.22)))
    return LeafForm(
        *outline,
        *edge[rng.choice(3, p=(0.55, 0.3, 0.15))],
        side_veins=u(3, 8),
        vein_light=rng.normal(0.25, 0.3) * (rng.random() < 0.8),
        rim_light=rng.normal(0.02, 0.16),
        relief=u(0.04, 0.3),
        gloss=log_uniform(rng, 0.05, 0.7) * (rng.random() < 0.55),
        notch=u(0.05, 0.25) if outline[3] < 0.6 and rng.random() < 0.25 else -0.1,
    )


def drawn_leaf(rng: Generator, form: LeafForm, length_px: float, stalk: float) -> Sprite:
    """A leaf of which the stalk takes the share `stalk`."""
    blade_px = length_px * (1 - stalk)
    breadth, bend = form.breadth * rng.uniform(0.8, 1.15), rng.normal(0, 0.05)
    width, height = int(length_px) + 2, int(blade_px * (2.5 * breadth + abs(bend))) + 6
    along = (np.arange(width, dtype=np.float32) - length_px * stalk) / blade_px
    spine = 2 * bend * (along * (1 - along)).clip(-0.3)
    across = (np.arange(height, dtype=np.float32)[:, None] - height / 2) / blade_px - spine

    to_base = (1 - along / form.widest).clip(0, 1)
    to_tip = ((along - form.widest) / (1 - form.widest)).clip(0, 1)
    half = breadth * (1 - to_base**2) ** form.base_power * (1 - to_tip**2) ** form.tip_power
    half *= 1 + form.lobe_depth * np.sin(2 * np.pi * form.lobes * along + rng.uniform(0, 6))
    sides = half * (1 + rng.uniform(0, 0.07) * noise(rng, 2, width, max(3.0, blade_px / 4)))
    sides[rng.integers(2)] *= rng.uniform(0.7, 1)  # one half is tilted away
    stalk_half = max(0.9 / blade_px, rng.uniform(0.02, 0.055)) * (along < 0.4) * (stalk > 0)
    depth_px = np.maximum(np.where(across < 0, *sides), stalk_half) - np.abs(across)
    depth_px = np.minimum(depth_px, np.abs(across) + 1 - form.notch - along) * blade_px

    bumps = noise(rng, height, width, blade_px / rng.uniform(1.5, 4))
    light = form.relief * (0.5 * bumps + rng.normal(0, 0.7) * np.tanh(across * 25))
    light += form.relief * rng.normal(0, 1) * across / breadth
    light += rng.uniform(0, 0.07) * noise(rng, height, width, rng.uniform(1.5, 6))
    ribs = form.side_veins * (along - 1.1 * np.abs(across) ** 0.9) + 0.4 * (across < 0)
    rib_px = np.abs(ribs % 1 - 0.5) * blade_px / form.side_veins
    line_px = max(0.6, blade_px / 70)
    midrib = np.exp(-((across * blade_px / (line_px * (1.9 - along.clip(0, 1)))) ** 2))
    light += form.vein_light * np.maximum(midrib, 0.5 * np.exp(-((rib_px / line_px) ** 2)))
    light += form.rim_light * np.exp(-depth_px.clip(0) / (1.5 * line_px))
    light += rng.uniform(0, 0.5) * (along < 0)
    sprite = shaded(rng, np.exp(light), (depth_px + 0.5).clip(0, 1) * (half + stalk_half > 0))
    sheen = form.gloss * 110 * (bumps + rng.normal(-0.4, 0.6)).clip(0, 1.5)
    return Sprite((sprite.rgb + sheen[..., None]).astype(np.float32), sprite.opacity)


def with_stalk(rng: Generator, leaf: Sprite, stalk: float) -> Sprite:
    """A real blade on a drawn stalk, which takes the share `stalk` of the length."""
    height, width = leaf.opacity.shape
    added = round(width * stalk / (1 - stalk))
    opacity = np.pad(leaf.opacity, ((0, 0), (added, 0)))
    rgb = np.pad(leaf.rgb, ((0, 0), (added, 0), (0, 0)), "edge")
    line = np.zeros_like(opacity)
    girth = max(2, round(width * rng.uniform(0.04, 0.1)))
    cv2.line(line, (0, height // 2), (added + width // 3, height // 2), 1.0, girth)
    rgb[line > opacity] = leaf.mean_colour * rng.uniform(0.9, 1.5)
    return Sprite(rgb, np.maximum(opacity, line))


def blemished(rng: Generator, leaf: Sprite) -> Sprite:
    """With brown or yellow patches, which must not pass for a leaf's edge."""
    height, width = leaf.opacity.shape
    patches: Floats = noise(rng, height, width, width / rng.uniform(2, 10)) - rng.uniform(0.7, 1.6)
    stain = np.array([1.7, 1.05, 0.8], np.float32) * rng.uniform(0.5, 1.3)
    return Sprite(leaf.rgb * (1 + (stain - 1) * (2 * patches).clip(0, 1)[..., None]), leaf.opacity)


def whole_leaves(plants: Sequence[LabelledImage]) -> list[Sprite]:
    """The leaves that nothing covers, from images that each have one plant in the middle."""
    sprites = []
    for plant in plants:
        pixels = plant.pixels().astype(np.float32)
        for label in plant.labels:
            if label.mask is None or label.size_px < 20:
                continue
            hull = cv2.convexHull(cv2.findNonZero(label.mask.view(np.uint8)))
            if label.mask.sum() < 0.95 * cv2.contourArea(hull):
                continue
            centre = np.reshape(label.box, (2, 2)).mean(0)
            dx, dy = centre - (plant.width / 2, plant.height / 2)
            side = int(1.5 * max(label.mask.shape))
            angle_deg = np.degrees(np.arctan2(dy, dx))
            turn = np.array(cv2.getRotationMatrix2D(tuple(centre), angle_deg, 1), float)
            turn[:, 2] += side / 2 - centre
            rgb = cv2.warpAffine(pixels, turn, (side, side), borderMode=cv2.BORDER_REPLICATE)
            turn[:, 2] += turn[:, :2] @ (label.col, label.row)
            opacity = cv2.warpAffine(label.mask.astype(np.float32), turn, (side, side))
            x, y, width, height = cv2.boundingRect((opacity > 0.1).view(np.uint8))
            window = np.s_[y : y + height, x : x + width]
            sprites.append(Sprite(np.array(rgb[window]), np.array(opacity[window])))
    return sprites
