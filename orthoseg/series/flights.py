"""Which flights a batch holds: the mosaics of a folder, or the rows of a manifest."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from orthoseg.errors import OrthosegError
from orthoseg.inputs.table_files import read_table, split_sheet
from orthoseg.inputs.tables import Table, header_key
from orthoseg.mosaic.flight_files import MOSAIC_SUFFIXES, mosaics_in
from orthoseg.notices import notify
from orthoseg.options.dates import date_readings
from orthoseg.options.definition import Kind
from orthoseg.options.surveys import RunOptions
from orthoseg.segment.external import is_checkpoint
from orthoseg.segment.loading import is_factory
from orthoseg.text import some
from orthoseg.units import METRES, plain

MAX_FLIGHTS = 2_000
MAX_SHIFT_M = 100
_OPTIONS = {name: o.manifest for name, o in RunOptions.definitions().items() if o.manifest}
_MOSAIC_HEADERS = ("mosaic", "orthomosaic", "file", "path")
_HEIGHT_MODEL = re.compile(r"(?<![a-z])(dsm|dtm|dem|chm)(?![a-z])", re.IGNORECASE)
_DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")
_SHIFT_HEADER = re.compile(rf"shift_(east|north)_({'|'.join(METRES)})")


@dataclass(frozen=True)
class Flight:
    """One mosaic of one site. `shift_m` is how far east and north it shows the plots."""

    mosaic: Path
    site: str
    day: date | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """Options of `run`; None switches one off that the whole batch has."""
    shift_m: tuple[float, float] = (0.0, 0.0)
    columns: Mapping[str, str] = field(default_factory=dict)
    """The manifest's other cells, which are passed on to the table of surveys."""
    has_shift: bool = False
    """Whether its row gives a shift, be it 0. Otherwise the shift is looked for."""

    @property
    def title(self) -> str:
        return f"{self.site}, {self.day}" if self.day else self.site

    @property
    def name(self) -> str:
        """For files: safe on every system, and the same whichever other flights there are."""
        site = re.sub(r"[^\w -]", "_", self.site)[:40]
        if site != self.site:
            site += "-" + sha256(self.site.encode(errors="replace")).hexdigest()[:4]
        return f"{site}_{self.day}" if self.day else site


def find_flights(source: Path) -> list[Flight]:
    """The flights, by site and then date."""
    if source.suffix.lower() in MOSAIC_SUFFIXES and source.is_file():
        raise OrthosegError(f"{source.name} is one mosaic. Use orthoseg run, or name its folder.")
    if not split_sheet(source)[0].exists():
        raise OrthosegError(f"There is no {source}. Name a folder of mosaics, or a manifest.")
    flights = _in_folder(source) if source.is_dir() else _in_manifest(source)
    if not 0 < len(flights) <= MAX_FLIGHTS:
        raise OrthosegError(
            f"{source} has {len(flights):,} mosaics. A batch takes 1 to {MAX_FLIGHTS:,}, "
            f"as {', '.join(MOSAIC_SUFFIXES)} files in a folder or as rows of a manifest; "
            "or a folder of JPEG or PNG photos."
        )
    seen: dict[str, Flight] = {}
    for flight in flights:
        if (other := seen.setdefault(flight.name.casefold(), flight)) is not flight:
            raise OrthosegError(
                f"{other.mosaic.name} and {flight.mosaic.name} are both {flight.title}. "
                "Give each its own site or date in a manifest."
            )
    sites = {site: at for at, site in enumerate(dict.fromkeys(f.site for f in flights))}
    return sorted(flights, key=lambda f: (sites[f.site], f.day or date.min))


def _in_folder(folder: Path) -> list[Flight]:
    rasters = mosaics_in(folder)
    heights = [path for path in rasters if _HEIGHT_MODEL.search(path.stem)]
    for path in heights:
        notify("batch.height_model", f"{path.name} is named as a height model, and was left out.")
    return [named_flight(path) for path in rasters if path not in heights]


def named_flight(path: Path) -> Flight:
    """`north_2024-05-01.tif` is site `north` on that date."""
    stem = path.name if path.is_dir() else path.stem
    if match := _DATE_IN_NAME.search(stem):
        try:
            day = date(*(int(match[part]) for part in (1, 3, 4)))
        except ValueError:
            return Flight(path, stem)
        around = (stem[: match.start()].strip("-_. "), stem[match.end() :].strip("-_. "))
        return Flight(path, "_".join(filter(None, around)) or path.parent.name, day)
    return Flight(path, stem)


def _in_manifest(path: Path) -> list[Flight]:
    home, flights = split_sheet(path)[0].absolute().parent, []
    table = read_table(
        path, lambda key: key in _MOSAIC_HEADERS, choose=partial(_sheets_of_mosaics, home=home)
    )
    mosaics = table.require(*_MOSAIC_HEADERS, remedy="Add one with the path of each mosaic.")
    site_column, date_column = table.find("site"), table.find("date", "flight_date")
    options = {name: found for name in _OPTIONS if (found := table.find(name))}
    shifts = [column for column in table.cells if _SHIFT_HEADER.fullmatch(header_key(column))]
    used = {mosaics, site_column, date_column, *options.values(), *shifts}
    others = [column for column in table.cells if column not in used]
    for column in others:
        _refuse_misspelling(table, column)

    roles = {"mosaics": mosaics, "sites": site_column, "dates": date_column}
    reading = [f'{role} from "{column}"' for role, column in roles.items() if column]
    if setting := [f'"{column}"' for column in (*options.values(), *shifts)]:
        reading.append(f"options from {some(setting, 30)}")
    table.tell_reading("batch.read", ", ".join(reading))

    named = [named_flight(_located(cell, home)) for cell in table.cells[mosaics]]
    sites = _sites(table, site_column) if site_column else [flight.site for flight in named]
    dates = _dates(table, date_column) if date_column else [None] * len(named)
    shifts_m = _shifts_m(table, shifts)
    has_shift = np.isfinite([table.numbers(c, header_key(c).split("_")[2]) for c in shifts])
    cells = table.cells.copy()
    for column in (options[name] for name in options if _OPTIONS[name] == "site"):
        from_above = cells[column].where(cells[column] != "").groupby(np.array(sites)).ffill()
        cells[column] = from_above.groupby(np.array(sites)).bfill().fillna("")
    for at, row in enumerate(cells.to_dict("records")):
        if not row[mosaics]:
            raise table.fault(mosaics, at, "is empty. Name the mosaic, or remove the row.")
        given = {
            name: _option(table, name, column, at, row[column], home)
            for name, column in options.items()
            if row[column]
        }
        own = {column: row[column] for column in others}
        day = dates[at] or named[at].day
        shifted = any(column[at] for column in has_shift)
        flights.append(Flight(named[at].mosaic, sites[at], day, given, shifts_m[at], own, shifted))
    if others:
        text = f"Columns that set no option, and are only copied to surveys.csv: {some(others)}."
        notify("batch.other_columns", text)
    return flights


def _sheets_of_mosaics(sheets: list[Table], home: Path) -> list[Table]:
    """A legend, or a list of other files, has the word too."""

    def has_mosaic(sheet: Table) -> bool:
        cells = filter(None, sheet.cells[sheet.require(*_MOSAIC_HEADERS)])
        paths = (_located(cell, home) for cell in cells)
        # Unlike Path.is_dir, this takes a sentence that is too long for a name.
        return any(p.suffix.lower() in MOSAIC_SUFFIXES or os.path.isdir(p) for p in paths)  # noqa: PTH112

    return list(filter(has_mosaic, sheets)) or sheets


def _refuse_misspelling(table: Table, column: str) -> None:
    known = ["site", "date", "shift_east_m", "shift_north_m", *_OPTIONS]
    key = header_key(column)
    likely = get_close_matches(key, known, 1, cutoff=0.85)
    if likely or key.startswith("shift"):
        meant = likely[0] if likely else "shift_east_m or shift_north_m"
        raise OrthosegError(
            f"{table.name} has a column {column}. Name it {meant}, or, if it is a note of your "
            "own, something quite different."
        )


def _sites(table: Table, column: str) -> list[str]:
    """People name a site once above its flights, and not always in the same capitals."""
    spellings: dict[str, str] = {}
    sites: list[str] = []
    for at, cell in enumerate(table.cells[column]):
        if not cell and not sites:
            raise table.fault(column, at, "is empty. Name the site.")
        name = " ".join(cell.split()) or sites[-1]
        sites.append(spellings.setdefault(plain(name).rstrip("."), name))
    return sites


def _dates(table: Table, column: str) -> list[date | None]:
    """Day and month may come in either order, if some date of the column shows which."""
    texts = list(table.cells[column])
    readings = [date_readings(text) if text else (None, None) for text in texts]
    for at, (text, pair) in enumerate(zip(texts, readings, strict=True)):
        if text and not any(pair):
            raise table.fault(column, at, "is not a whole date. Write it as 2024-05-31.")
    orders = [
        order
        for order in zip(*readings, strict=True)
        if all(day or not text for day, text in zip(order, texts, strict=True))
    ]
    if readings and len(set(orders)) != 1:
        at = next(at for at, (one, other) in enumerate(readings) if one != other)
        raise table.fault(
            column, at, "may have the day or the month first. Write it as 2024-05-31."
        )
    return list(orders[0]) if orders else []


def _shifts_m(table: Table, columns: list[str]) -> list[tuple[float, float]]:
    shifts = {way: np.zeros(len(table.cells)) for way in ("east", "north")}
    for column in columns:
        _, way, unit = header_key(column).split("_")
        shifts[way] = np.nan_to_num(table.numbers(column, unit)) * METRES[unit]
        for at in np.flatnonzero(np.abs(shifts[way]) > MAX_SHIFT_M).tolist():
            raise table.fault(column, at, f"is over {MAX_SHIFT_M} m. Check its unit.")
    return list(zip(shifts["east"].tolist(), shifts["north"].tolist(), strict=True))


def _option(table: Table, name: str, column: str, at: int, cell: str, home: Path) -> str | None:
    if cell.casefold() in ("none", "na", "n/a", "-"):
        return None
    path, kind = _located(cell, home), RunOptions.kind(name)
    if kind is Kind.MODEL and is_checkpoint(path):
        complaint = (
            "is a pickle, which could run code. Give a YOLO checkpoint with --model instead."
        )
        raise table.fault(column, at, complaint)
    if kind is Kind.FILE or ((kind is Kind.MODEL or name == "config") and path.exists()):
        return str(path)
    if kind is Kind.MODEL and is_factory(cell):
        raise table.fault(column, at, "would run code. Give a plug-in with --model instead.")
    return cell


def _located(cell: str, home: Path) -> Path:
    """A path as typed on any system, or as Windows copies it, relative to the manifest."""
    return home / cell.strip('"').replace("\\", "/")
