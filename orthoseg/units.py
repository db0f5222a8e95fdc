"""Lengths, areas and weights as people write them."""

import re
import unicodedata
from collections.abc import Container, Mapping
from dataclasses import dataclass

from orthoseg.errors import OrthosegError

METRES = {"mm": 1e-3, "cm": 1e-2, "dm": 0.1, "m": 1.0, "km": 1e3, "in": 0.0254, "ft": 0.3048}
SQUARE_METRES = {f"{unit}2": metres**2 for unit, metres in METRES.items()}
GRAMS = {"mg": 1e-3, "g": 1.0, "kg": 1e3, "oz": 28.349523125, "lb": 453.59237}

_QUANTITY = re.compile(r"(\d+(?:[.,]\d*)?|[.,]\d+)\s*([a-z]+2?)")
_WEED_LEVEL = re.compile(r"(\d+(?:[.,]\d*)?|[.,]\d+)\s*(?:%?|(?:plants)?\s*(/|per)\s*m2)")


@dataclass(frozen=True)
class WeedLevel:
    """Percent of the ground covered, or plants per square metre."""

    amount: float
    is_density: bool

    @classmethod
    def of(cls, value: str | float) -> "WeedLevel":
        """From `5%` or `3/m2`. A bare number is a percentage: a batch file would swallow the %."""
        if match := _WEED_LEVEL.fullmatch(plain(str(value))):
            level = cls(float(match[1].replace(",", ".")), bool(match[2]))
            if level.is_density or level.amount < 100:
                return level
        raise OrthosegError(
            f"--weed-level is {value!r}. Give a cover under 100%, such as 5%, or a density, such "
            "as 3/m2."
        )

    def __str__(self) -> str:
        return f"{self.amount:g} plants per m²" if self.is_density else f"{self.amount:g}% cover"


def plain(text: str) -> str:
    """Lower case, with `cm²` and `cm^2` as `cm2`."""
    return unicodedata.normalize("NFKC", text).casefold().replace("^", "").strip()


def in_pixels(name: str) -> str:
    """`area_m2` as `area_px2`, for what was measured in pixels of no known size."""
    stem, _, unit = name.rpartition("_")
    is_size = unit in ("m", "m2") and stem.endswith(("area", "width", "height", "length", "meter"))
    return f"{stem}_px{unit[1:]}" if is_size else name


def sized(columns: Container[str], name: str) -> str:
    """The column `name`, or its twin in pixels if the table has that instead."""
    return in_pixels(name) if in_pixels(name) in columns else name


def size_text(metres: float) -> str:
    """A size as it would be typed after `--plant-size` or `--resolution`."""
    return f"{metres:.3g} m" if metres >= 1 else f"{metres * 100:.3g} cm"


def length_m(value: str | float, option: str) -> float:
    """`30cm` in metres. A number is in metres already; text must name its unit."""
    return _quantity(value, METRES, option, "30cm or 1.5m")


def size_limit(value: str | float, option: str) -> tuple[str, float]:
    """A length or an area, as the column of the plants that it applies to and its value."""
    if isinstance(value, str) and plain(value).endswith("2") and not value.strip().isdigit():
        return "area_m2", _quantity(value, SQUARE_METRES, option, "8cm or 25cm2")
    return "length_m", _quantity(value, METRES, option, "8cm or 25cm2")


def pixels(value: object, option: str) -> tuple[str, float] | None:
    """As `size_limit`, for `30px` or `1000px2`. None for a size in any other unit."""
    if not isinstance(value, str) or not plain(value).endswith(("px", "px2")):
        return None
    amount = _quantity(value, {"px": 1, "px2": 1}, option, "30px or 1000px2")
    return "area_m2" if plain(value).endswith("2") else "length_m", amount


def least_size(value: str | float, option: str, pixel_m: float | None) -> tuple[str, float]:
    """As `size_limit`, in ground units or pixels. With no `pixel_m`, the column is in pixels."""
    if typed := pixels(value, option):
        column, least = typed
        # A hair less, so that rounding does not turn away a shape of exactly that many pixels.
        least *= (pixel_m or 1) ** (2 if column == "area_m2" else 1) * (1 - 1e-6)
        return column if pixel_m else in_pixels(column), least
    if pixel_m is None:
        raise OrthosegError(
            f"{option} is {value!r}, but the photos' scale is unknown. Give --pixel-size, or a "
            "size in pixels, such as 30px or 1000px2."
        )
    return size_limit(value, option)


def _quantity(value: str | float, units: Mapping[str, float], option: str, example: str) -> float:
    if isinstance(value, str):
        match = _QUANTITY.fullmatch(plain(value))
        known = match and match[2] in units
        amount = float(match[1].replace(",", ".")) * units[match[2]] if match and known else 0.0
    else:
        amount = float(value)
    if not 0 < amount < float("inf"):
        raise OrthosegError(
            f"{option} is {value!r}. Give a size above zero with its unit, such as {example}."
        )
    return amount
