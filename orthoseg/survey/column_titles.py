"""A column's name as a person reads it."""

import re

from orthoseg.measure.indices import TITLES

_UNITS = {
    "g_per_m2": "g per m²",
    "kg_per_ha": "kg per hectare",
    "per_m2": "per m²",
    "per_ha": "per hectare",
    "percent": "%",
    "m2": "m²",
    "m3": "m³",
    "px2": "square pixels",
    "px": "pixels",
    **{unit: unit for unit in ("m", "g", "kg")},
}
_UNIT = re.compile(rf"(.+?)_({'|'.join(_UNITS)})(?:_(.+))?")
_COUNT = re.compile(r"((?:lesion_)?count)()_(?!reliable$|doubt$)(.+)")
_WORDS = {**TITLES, "lgci": "LGCI", "sd": "SD"}


def title_and_unit(name: str) -> tuple[str, str]:
    """`mean_area_m2` is Mean area, in m². `cover_percent_weed` is Cover of weed, in %."""
    match = _UNIT.fullmatch(name) or _COUNT.fullmatch(name)
    stem, unit, of_class = match.groups() if match else (name, "", "")
    title = " ".join(_WORDS.get(word, word) for word in stem.split("_"))
    if of_class:
        title += f" of {of_class.replace('_', ' ')}"
    return title[:1].upper() + title[1:], _UNITS.get(unit, "")
