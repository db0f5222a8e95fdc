"""The colours that the report and QGIS share, so that a thing looks the same in both."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

# Outlines lie on green plants and brown soil, so none of these is green or brown.
CLASSES = ("#ffe119", "#ff5ad9", "#35e0ff", "#ff8c1a", "#a98bff", "#ffb3b3", "#4d7dff", "#c8ffe6")
NOT_COUNTED = "#d9d9d9"
OTHER_PLANT = "#b9a7e8"
PLOT = "#ffffff"
QUADRAT = "#35e0ff"
ROW = "#9fd4ff"
GAP = "#ff3b30"
ADDED = "#ff8c1a"
SPRAY = "#00d5ff"
PATCH = "#ff8c1a"
SAMPLE = "#ff5ad9"
WEAK = "#c400ff"
CHECKED = "#4dffa6"
HOT = "#d7301f"
COLD = "#2166ac"

# Each ramp runs from light to dark, so that it also reads in grey and with colour blindness.
DENSITY = ("#fdf9d0", "#a9dcb5", "#41b0c0", "#2563a8", "#1b2a6b")
COVER = ("#f8fbdc", "#c6e59c", "#74bf72", "#2a8a4a", "#0a4a2c")
YIELD = ("#fff8d6", "#fdd283", "#f59a38", "#c9550f", "#6e2a08")
WEEDS = ("#fff7f3", "#fcc5c0", "#f768a1", "#ae017e", "#49006a")
VIGOUR = ("#fff3c4", "#d9d86a", "#8fbf4f", "#2f8a4c", "#08432f")

FATES = {"gone": GAP, "new": QUADRAT, "present": CLASSES[0], "not imaged": NOT_COUNTED}
"""What became of a plant that was followed from flight to flight."""


def class_colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each class, given the most frequent first."""
    return {name: CLASSES[index % len(CLASSES)] for index, name in enumerate(names)}


def rgb(colour: str) -> tuple[int, int, int]:
    """`#rrggbb` as three numbers from 0 to 255."""
    red, green, blue = bytes.fromhex(colour[1:])
    return red, green, blue


def ramp_top(values: ArrayLike) -> float:
    """The value that gets a ramp's darkest colour; a few extreme cells must not wash out a map."""
    flat = np.ravel(values)
    positive = flat[np.isfinite(flat) & (flat > 0)]
    return float(np.percentile(positive, 99)) if positive.size else 1.0


def index_range(values: ArrayLike) -> tuple[float, float]:
    """The ends of the ramp for a vegetation index. In a young crop, few cells are leaves."""
    low, high = np.nanpercentile(np.asarray(values), [2, 99.8])
    return float(low), float(max(high, low + 1e-6))
