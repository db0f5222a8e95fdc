"""What maps and charts are drawn with: SVG paths and embedded pictures."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from orthoseg import palette


@dataclass(frozen=True)
class Mark:
    """An SVG path. With a `legend` it is explained under the figure, by a swatch of `shape`."""

    path: str
    stroke: str = "none"
    width: float = 1.0
    fill: str = "none"
    opacity: float = 1.0
    dashed: bool = False
    legend: str = ""
    shape: str = "line"
    role: Literal["", "far", "outline"] = ""
    """Its class in the style sheet. What is `far` gives way to single plants on zooming in."""


@dataclass(frozen=True)
class Label:
    x: float
    y: float
    text: str


def dots(xy: NDArray[np.float64]) -> str:
    """Lines of no length, which round caps turn into dots: the shortest way to write many."""
    return "M%g %gh0" * len(xy) % tuple(xy.round(1).ravel().tolist())


def rings(xy: NDArray[np.float64], radius: float) -> str:
    """A circle round each place, which leaves the ground in it to be seen."""
    circle = f"M%g %ga{radius:g} {radius:g} 0 1 0 0.01 0z"
    return circle * len(xy) % tuple((xy - [0, radius]).round(2).ravel().tolist())


def lines(parts: Iterable[NDArray[np.float64]], closed: bool = False) -> str:
    """One path through each (N, 2) array."""
    if not (drawn := [part for part in parts if len(part)]):
        return ""
    # One call formats them all, several times as fast as one for each number.
    pattern = "".join("M%g" + " %g" * (part.size - 1) + "z" * closed for part in drawn)
    return pattern % tuple(np.concatenate(drawn).round(2).ravel().tolist())


def jpeg(rgb: NDArray[np.uint8], quality: int = 80) -> str:
    """An (H, W, 3) photograph as a data URL."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    _, data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return "data:image/jpeg;base64," + b64encode(data.tobytes()).decode("ascii")


def png(rgba: NDArray[np.uint8]) -> str:
    """An (H, W, 4) drawing as a data URL."""
    _, data = cv2.imencode(".png", rgba[..., [2, 1, 0, 3]], [cv2.IMWRITE_PNG_COMPRESSION, 4])
    return "data:image/png;base64," + b64encode(data.tobytes()).decode("ascii")


def shade(values: ArrayLike, low: float, high: float, ramp: Sequence[str]) -> NDArray[np.uint8]:
    """Each value's RGBA colour along `ramp`; clear where there is no value."""
    known = np.asarray(values, dtype=float)
    stops = np.linspace(low, high, len(ramp))
    channels = np.transpose([palette.rgb(colour) for colour in ramp])
    colour = [np.interp(np.nan_to_num(known), stops, channel) for channel in channels]
    return np.stack([*colour, 255 * np.isfinite(known)], axis=-1).round().astype(np.uint8)
