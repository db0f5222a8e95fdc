"""The record of a folder of photos: `photos.json`, and what each model found in each photo."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Any

import numpy as np

from orthoseg.detect.journal import pack, unpack
from orthoseg.detect.worker import TileResult
from orthoseg.errors import OrthosegError
from orthoseg.inputs.photo_folder import read_photo
from orthoseg.mosaic.photo import Photo
from orthoseg.mosaic.tiles import Box, Tile
from orthoseg.segment.protocol import Instance
from orthoseg.survey.manifest import ModelRecord
from orthoseg.validation import check_version, from_table

Detections = dict[str, list[Instance]]
"""By layer: `plants`, `leaves` and `lesions`, as far as they were looked for."""
MANIFEST_FILE, FOUND_FOLDER = "photos.json", ".found"
_FORMAT_VERSION = 1
# Instances are kept as those of a tile, whose own pixels do not matter here.
_TILE = Tile(0, Box(0, 0, 1, 1), Box(0, 0, 1, 1))


@dataclass(frozen=True)
class PhotoRecord:
    digest: str
    files: dict[str, str]
    """By layer, each named by a digest of all that its instances depend on."""


@dataclass(frozen=True)
class PhotoManifest:
    source: str
    models: dict[str, ModelRecord]
    photos: dict[str, PhotoRecord]
    failed: dict[str, str]
    pixel_size_m: float | None
    scale_options: dict[str, Any]
    analysis: dict[str, Any]
    source_from_results: str = ""
    warnings: tuple[str, ...] = ()
    least_score: float | None = None
    """How far down the first model was asked, where that is below its own threshold."""
    logo: str | None = None
    """The report's logo, as a data URL."""
    format_version: int = _FORMAT_VERSION

    @property
    def subject(self) -> str:
        return next(iter(self.models))

    @property
    def files(self) -> set[str]:
        return {file for photo in self.photos.values() for file in photo.files.values()}


def read_photo_manifest(home: Path) -> PhotoManifest:
    try:
        stored = dict(json.loads((path := home / MANIFEST_FILE).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise OrthosegError(
            f"{home} has no whole {MANIFEST_FILE}. Run the photos again, with --overwrite."
        ) from error
    check_version(stored.get("format_version"), _FORMAT_VERSION, path)
    return from_table(PhotoManifest, stored, str(path))


@dataclass(frozen=True)
class PhotoSurvey:
    """`home` holds the results, and `paths` say where each photo is now."""

    home: Path
    manifest: PhotoManifest
    paths: Mapping[str, Path]

    def check_photos(self) -> None:
        for name, record in self.manifest.photos.items():
            if name not in self.paths or photo_digest(self.paths[name]) != record.digest:
                raise OrthosegError(
                    f"The photo {name} has moved or changed. Say where the photos are with "
                    "--mosaic, or search them again with orthoseg batch."
                )

    def photo(self, name: str) -> Photo:
        return Photo(read_photo(self.paths[name]), self.manifest.pixel_size_m)

    def detections(self, name: str) -> Detections:
        files = self.manifest.photos[name].files
        found = {
            layer: load_found(self.home / FOUND_FOLDER / file) for layer, file in files.items()
        }
        if None in found.values():
            raise OrthosegError(f"What was found in {name} is lost. Run the photos again.")
        return {layer: instances or [] for layer, instances in found.items()}

    def forget_unused(self) -> None:
        used = self.manifest.files
        for path in (self.home / FOUND_FOLDER).iterdir():
            if path.name not in used:
                path.unlink()


def photo_digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:32]


def save_found(path: Path, instances: list[Instance]) -> None:
    path.write_bytes(pack(TileResult(_TILE, np.ones((1, 1), bool), instances)))


def load_found(path: Path) -> list[Instance] | None:
    try:
        return list(unpack(_TILE, packed).instances) if (packed := path.read_bytes()) else None
    except (OSError, ValueError, zlib.error):
        return None
