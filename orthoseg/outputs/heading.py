"""What heads a report and a printed map: the title, the flight's date and the logo."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import PureWindowsPath
from typing import Any

from orthoseg.analysis.results import Results
from orthoseg.mosaic.parts import date_in
from orthoseg.mosaic.reader import Mosaic


@dataclass(frozen=True)
class Heading:
    title: str
    logo: str | None = None
    """A data URL."""
    flown: date | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any], logo: str | None, folder: str, *days: str) -> "Heading":
        """What the options leave open comes from the folder's name, and the first of `days`."""
        named = folder.removesuffix("_survey").replace("_", " ").strip() or folder
        title = " ".join(options.get("title", "").split()) or named[:1].upper() + named[1:]
        for day in (options.get("flight_date", ""), *days):
            with suppress(ValueError):
                return cls(title, logo, date.fromisoformat(day))
        return cls(title, logo)


def survey_heading(results: Results, mosaic: Mosaic | None) -> Heading:
    # A survey made on one system may be analysed on another, and this class reads both.
    named = date_in(PureWindowsPath(results.manifest.mosaic.path).name)
    tags = mosaic.source.dataset.tags() if mosaic else {}
    # OpenDroneMap notes when the photos were taken; in this tag, others note when they saved.
    is_odm = tags.get("TIFFTAG_SOFTWARE", "").startswith("ODM")
    tagged = tags.get("TIFFTAG_DATETIME", "")[:10].replace(":", "-") if is_odm else ""
    return Heading.of(results.options.stored(), results.manifest.logo, results.name, named, tagged)
