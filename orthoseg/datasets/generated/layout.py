"""Where the plants of a generated field stand."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Places = NDArray[np.float64]
"""(plants, 2) x and y."""

_MOST_PLANTS = 200


@dataclass(frozen=True)
class Layout:
    places: Places
    spread: float = 0.0
    """The standard deviation of the log of the plants' widths."""
    angle_rad: float = 0.0
    row_spacing_px: float | None = None


def _in_view(rng: Generator, places: Places, size_px: int, plant_px: float) -> Places:
    places = places[(np.abs(places - size_px / 2) < (size_px + plant_px) / 2).all(1)]
    nearest = np.linalg.norm(places - rng.uniform(0, size_px, 2), axis=1).argsort()
    return rng.permutation(places[nearest[:_MOST_PLANTS]])


def rows(rng: Generator, size_px: int, plant_px: float, along: float, across: float) -> Layout:
    """Rows with gaps. The distances `along` and `across` them are in plant widths."""
    along_px, across_px = along * plant_px, max(along, across) * plant_px
    angle = rng.uniform(0, np.pi) if rng.random() < 0.7 else rng.integers(2) * np.pi / 2
    steps = (along_px, across_px)
    u, v = np.meshgrid(*(np.arange(-size_px, size_px, s) + rng.uniform(0, s) for s in steps))
    u += rng.random((len(u), 1)) * along_px * (rng.random() < 0.7)
    if along > 1 and rng.random() < 0.5:  # drilled, not planted: even only on average
        u += rng.uniform(-0.5, 0.5, u.shape) * (along - 0.7) * plant_px
    sown = rng.random(u.shape) > rng.uniform(0, 0.45) * (rng.random() < 0.7)
    if rng.random() < 0.3:  # plots with alleys
        for axis, count in enumerate(u.shape):
            alley = (np.arange(count) + rng.integers(9)) % rng.integers(5, 10) < 2
            sown &= ~np.expand_dims(alley, 1 - axis)
    turned = (u + 1j * v)[sown] * np.exp(1j * angle)
    places = np.stack((turned.real, turned.imag), 1) + size_px / 2
    places += rng.normal(0, rng.uniform(0.02, 0.09) * min(along, 1.5) * plant_px, places.shape)
    spread = rng.uniform(0.04, 0.3 if along > 1 else 0.16)
    return Layout(_in_view(rng, places, size_px, plant_px), spread, angle, across_px)


def scattered(rng: Generator, size_px: int, plant_px: float, count: int) -> Layout:
    """Random places, thinned so that no plant hides another."""
    places = rng.uniform(-0.05, 1.05, (min(count, _MOST_PLANTS), 2)) * size_px
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    return Layout(places[~np.tril(distances < 0.62 * plant_px, -1).any(1)], rng.uniform(0.08, 0.36))
