"""Which of a raster's bands are red, green, blue and transparency."""

import re
from collections.abc import Sequence

from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from orthoseg.errors import OrthosegError

_COLOURS = ("red", "green", "blue")


def colour_bands(
    dataset: DatasetReader, name: str, asked: str | Sequence[int] | None, alpha: int | None
) -> tuple[int, ...]:
    """The numbers, from 1, of the red, green and blue bands."""
    if asked is not None:
        return _check_asked(asked, dataset.count, name)
    # Descriptions come first: GDAL tags any three 8-bit bands as RGB unless told otherwise.
    described = [_colour_in(text or "") for text in dataset.descriptions]
    for names in (described, [meaning.name for meaning in dataset.colorinterp]):
        if all(colour in names for colour in _COLOURS):
            return tuple(names.index(colour) + 1 for colour in _COLOURS)
    others = tuple(band for band in dataset.indexes if band != alpha)
    if len(others) == 3:
        return others
    if ColorInterp.palette in dataset.colorinterp:
        raise OrthosegError(
            f"{name} holds palette numbers, not colours. Convert it with "
            "gdal_translate -expand rgb, or in QGIS with Raster > Conversion > PCT to RGB."
        )
    if len(others) < 3:
        raise OrthosegError(
            f"{name} has {len(others)} band{'s' * (len(others) != 1)}, like an elevation model or "
            "an index map. Give the colour orthomosaic, or --bands 1,1,1 for a grey photograph."
        )
    raise OrthosegError(
        f"{name} has {dataset.count} bands and does not say which are red, green and blue. "
        "Name them in that order, as in --bands 3,2,1."
    )


def alpha_band(dataset: DatasetReader) -> int | None:
    """The number of the band that is declared to be transparency."""
    for band, meaning, text in zip(
        dataset.indexes, dataset.colorinterp, dataset.descriptions, strict=True
    ):
        # GDAL also tags a fourth 8-bit band as alpha by default, be it near infrared.
        named = (text or "").strip().lower()
        if named == "alpha" or (meaning == ColorInterp.alpha and not _is_spectral(named)):
            return int(band)
    return None


def _is_spectral(description: str) -> bool:
    return bool(_colour_in(description) or re.search(r"nir|infra|edge", description))


def _colour_in(description: str) -> str | None:
    words = re.findall(r"[a-z]+", description.lower())
    if {"edge", "infra", "coastal"} & set(words):
        return None
    return next((c for c in _COLOURS if c in words or description.lower() == c[0]), None)


def _check_asked(asked: str | Sequence[int], count: int, name: str) -> tuple[int, ...]:
    parts = re.split(r"[,;\s]+", asked.strip()) if isinstance(asked, str) else list(map(str, asked))
    if len(parts) != 3 or not all(part.isdecimal() and 1 <= int(part) <= count for part in parts):
        raise OrthosegError(
            f"--bands {','.join(parts)} does not fit {name}. Give three numbers from 1 to "
            f"{count}: red, green and blue."
        )
    return tuple(map(int, parts))
