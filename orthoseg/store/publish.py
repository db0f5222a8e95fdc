"""Put finished results in their folder: whole, and at the cost of nothing that a person made."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from orthoseg.errors import OrthosegError
from orthoseg.store.geopackage import free_name
from orthoseg.store.survey import SURVEY_FILE

SUMMARY_FILE = "summary.json"


@contextmanager
def folder_lock(home: Path) -> Iterator[None]:
    """Keep other runs and analyses out of a folder, which is made if need be."""
    home.mkdir(parents=True, exist_ok=True)
    lock = FileLock(home / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise OrthosegError(
            f"Another orthoseg is working in {home}. Wait for it, or choose another folder."
        ) from error
    try:
        yield
    finally:
        lock.release()


def check_unlocked(home: Path) -> None:
    """Refuse if QGIS or another program holds the survey, or a result that must be replaced."""
    survey = home / SURVEY_FILE
    for name in (SURVEY_FILE, *_earlier_files(home)):
        try:
            if (home / name).is_file():
                # Windows refuses even this renaming while a file is open.
                (home / name).rename(home / name)
        except PermissionError as error:
            raise _in_use(home / name) from error
    if not survey.is_file():
        return
    try:
        # Getting the lock also folds in any saved edits that a crash left in survey.gpkg-wal.
        with closing(sqlite3.connect(survey, timeout=0.2)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.execute("BEGIN EXCLUSIVE")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise _in_use(survey) from error


def _in_use(path: Path) -> OrthosegError:
    return OrthosegError(
        f"{path} is locked by another program. Save your edits, close it in QGIS or Excel, "
        "and try again."
    )


def _earlier_files(home: Path) -> list[str]:
    """The files that the last analysis wrote here."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        listed = json.loads((home / SUMMARY_FILE).read_text(encoding="utf-8"))["files"]
        return [path.name for path in home.iterdir() if path.name in listed and path.is_file()]
    return []


def publish(staging: Path, home: Path) -> None:
    """Move the staged files into `home`, on the same disk, and remove results that are stale.

    A person's own file in the way, such as the `plots.shp` that they gave, becomes
    `plots_input.shp`. The survey goes last, so a folder that has it is complete.
    """
    home.mkdir(parents=True, exist_ok=True)
    check_unlocked(home)
    earlier = _earlier_files(home)
    staged = sorted(staging.iterdir(), key=lambda path: (path.name == SURVEY_FILE, path.name))
    theirs = [path for path in home.iterdir() if path.name not in earlier]
    stems = [path.stem for path in home.iterdir()]
    for path in theirs:
        always_ours = path.name in (SURVEY_FILE, SUMMARY_FILE) or path.suffix == ".qgs"
        if (staging / path.name).exists() and not always_ours:
            path.rename(path.with_stem(free_name(path.stem, stems, "input")))
    for name in earlier:
        if not (staging / name).exists() and name != SURVEY_FILE:
            (home / name).unlink()
        # QGIS caches a raster's range beside it, and would colour the new one by the old.
        (home / f"{name}.aux.xml").unlink(missing_ok=True)
    for path in staged:
        path.replace(home / path.name)
