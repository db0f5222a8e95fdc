"""Numbers as a reader wants them: few digits, and a unit that suits their size."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd

MISSING = "\N{EN DASH}"

Units = Sequence[tuple[float, str]]
"""Units from small to large, each with its size in the base unit."""

LENGTH: Units = ((0.001, "mm"), (0.01, "cm"), (1, "m"), (1000, "km"))
AREA: Units = ((1e-6, "mm²"), (1e-4, "cm²"), (1, "m²"), (1e4, "ha"))
MASS: Units = ((0.001, "g"), (1, "kg"), (1000, "t"))


def number(value: Any, digits: int = 3) -> str:
    """At least `digits` significant digits, and never an exponent. No value gives a dash."""
    if pd.isna(value) or math.isinf(value):
        return MISSING
    return f"{value:,.{decimals(value, digits)}f}"


def decimals(value: float, digits: int = 3) -> int:
    """The decimal places that show `digits` significant digits of a finite value."""
    if not value:
        return 0
    exponent = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return min(6, max(0, digits - 1 - exponent))


def fixed(value: Any, places: int = 0) -> str:
    return MISSING if pd.isna(value) or math.isinf(value) else f"{value:z,.{places}f}"


def percent(value: Any, places: int = 1) -> str:
    """A value that is already in hundredths."""
    return MISSING if pd.isna(value) else f"{fixed(value, places)}%"


def counted(count: int, things: str) -> str:
    """`1 plant`, `2 plants`, `1 leaf`."""
    return f"{count:,} {singular(things) if count == 1 else things}"


def singular(things: str) -> str:
    return "leaf" if things == "leaves" else things.removesuffix("s")


def long_date(day: date) -> str:
    return f"{day.day}\N{NO-BREAK SPACE}{day:%B %Y}"


def unit_for(value: float, units: Units) -> tuple[float, str]:
    """The largest unit in which `value` is at least one; for nothing, the base unit."""
    if not value > 0:
        return next(unit for unit in units if unit[0] == 1)
    return next((unit for unit in reversed(units) if value >= unit[0] * 0.9995), units[0])


def quantity(value: Any, units: Units) -> str:
    if pd.isna(value):
        return MISSING
    size, name = unit_for(value, units)
    return f"{number(value / size)}\N{NO-BREAK SPACE}{name}"


def span(low: Any, high: Any, units: Units) -> str:
    """An interval's two ends, in one unit and to the same decimal place."""
    if pd.isna(low) or pd.isna(high):
        return MISSING
    size, name = unit_for((low + high) / 2, units)
    places = decimals((low + high) / 2 / size) if math.isfinite(low + high) else 0
    return f"{fixed(low / size, places)} to {fixed(high / size, places)}\N{NO-BREAK SPACE}{name}"


def round_step(at_most: float) -> float:
    """The largest of 1, 2, 5, 10, 20, ... (or their tenths) that does not exceed `at_most`."""
    power = 10.0 ** math.floor(math.log10(at_most))
    return max(step for step in (1, 2, 5) if step * power <= at_most * 1.000001) * power
