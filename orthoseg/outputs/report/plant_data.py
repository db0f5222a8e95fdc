"""Every plant's place and facts, packed for the script that zooms the main map (zoom.js)."""

import zlib
from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from orthoseg.measure.indices import TITLES, leading_index
from orthoseg.outputs.report.numbers import AREA, LENGTH, MASS, Units, decimals, unit_for
from orthoseg.outputs.report.sheet import WIDTH, Sheet
from orthoseg.outputs.report.tables import cut, has_values

MAX_PLANTS = 1_200_000
MAX_WITH_FACTS = 100_000
"""In a larger survey, a plant has only its place, its size and its number."""
_MAX_NAMES = 5_000
_STEPS = 100
"""In one unit of the sheet."""
_WORDS = {"plot_id": "Plot", "weak_because": "Weak"}
_COUNTS = {"row_id": "Row", "position": "Place in the row"}

Packed = tuple[dict[str, Any], ArrayLike]
"""A column's description, and its whole numbers. In a fact's column, 0 means no value."""


def plant_data(plants: pd.DataFrame, sheet: Sheet, weight_name: str) -> dict[str, Any]:
    """`plants` have `x`, `y`, `radius_m`, `plant_id`, and `look`, which numbers their kind."""
    xy = sheet.place(plants[["x", "y"]])
    kept = np.flatnonzero(((xy >= 0) & (xy <= [WIDTH, sheet.height])).all(axis=1))
    if len(kept) > MAX_PLANTS:
        kept = np.sort(np.random.default_rng(0).choice(kept, MAX_PLANTS, replace=False))
    plants, (x, y) = plants.iloc[kept], xy[kept].T * _STEPS
    radius = _floats(plants["radius_m"]) * WIDTH / sheet.width_m * _STEPS
    facts = _facts(plants, weight_name) if len(plants) <= MAX_WITH_FACTS else []
    fixed = [x, y, radius, plants["look"], _floats(plants["plant_id"])]
    planes = b"".join(map(_byte_planes, [*fixed, *(values for _, values in facts)]))
    return {
        "count": len(plants),
        "steps": _STEPS,
        "facts": [description for description, _ in facts],
        "columns": b64encode(zlib.compress(planes, 1)).decode("ascii"),
    }


def _floats(values: pd.Series) -> NDArray[np.float64]:
    return pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)


def _byte_planes(values: ArrayLike) -> bytes:
    """All the lowest bytes first: the high ones are much alike, and then compress to nothing."""
    whole = np.rint(np.nan_to_num(np.asarray(values, float)).clip(0, 2**32 - 1)).astype("<u4")
    return whole.view(np.uint8).reshape(-1, 4).T.tobytes()


def _facts(plants: pd.DataFrame, weight_name: str) -> list[Packed]:
    measures: dict[str, tuple[str, Units, float]] = {
        "length_m": ("Across", LENGTH, 1),
        "area_m2": ("Area", AREA, 1),
        "height_m": ("Height", LENGTH, 1),
        "dry_weight_g": (weight_name.capitalize(), MASS, 0.001),
    }
    if index := leading_index(plants.columns):
        measures[index] = (TITLES[index], ((1, ""),), 1)
    facts: list[Packed] = []
    for name, title in (_WORDS | _COUNTS).items():
        if name in _COUNTS and has_values(plants, name):
            facts.append(({"title": title}, _floats(plants[name])))
        elif has_values(plants, name):
            codes, names = pd.factorize(plants[name])
            if len(names) <= _MAX_NAMES:
                facts.append(({"title": title, "names": list(map(cut, names))}, codes + 1))
    for name, (title, units, factor) in measures.items():
        if has_values(plants, name):
            facts.append(_measure(title, _floats(plants[name]) * factor, units))
    return facts


def _measure(title: str, values: NDArray[np.float64], units: Units) -> Packed:
    """In the unit that suits the typical plant, to three digits of its value."""
    typical = float(np.nanmedian(np.abs(values)))
    size, unit = unit_for(typical, units)
    places = decimals(typical / size) if unit else 2
    steps = np.rint(values / size * 10**places)
    least = int(np.nanmin(steps)) - 1
    return {"title": title, "unit": unit, "places": places, "least": least}, steps - least
