"""The record of a folder of photos: `photos.json`, and what each model found in each photo."""

import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np

from orthoseg import __version__
from orthoseg.detect.journal import pack, unpack
from orthoseg.detect.leaves import are_new, leaves_of, with_enough_pixels
from orthoseg.detect.models import Models
from orthoseg.detect.search import Search, detect_in_photo
from orthoseg.detect.worker import TileResult
from orthoseg.errors import OrthosegError
from orthoseg.inputs.photo_folder import read_photo
from orthoseg.mosaic.photo import Photo
from orthoseg.mosaic.tiles import Box, Tile
from orthoseg.options.detection import DetectionOptions
from orthoseg.progress import Progress
from orthoseg.segment.model import Model
from orthoseg.segment.protocol import Instance
from orthoseg.stitch.outline import outlines_of
from orthoseg.survey.manifest import ModelRecord
from orthoseg.validation import check_version, from_table

Detections = dict[str, list[Instance]]
"""By layer: `plants`, `leaves` and `lesions`, as far as they were looked for."""
MANIFEST_FILE, _FOUND_FOLDER = "photos.json", ".found"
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
            if name not in self.paths or _digest(self.paths[name]) != record.digest:
                raise OrthosegError(
                    f"The photo {name} has moved or changed. Say where the photos are with "
                    "--mosaic, or search them again with orthoseg batch."
                )

    def photo(self, name: str) -> Photo:
        return Photo(read_photo(self.paths[name]), self.manifest.pixel_size_m)

    def detections(self, name: str) -> Detections:
        files = self.manifest.photos[name].files
        found = {layer: _load(self.home / _FOUND_FOLDER / file) for layer, file in files.items()}
        if None in found.values():
            raise OrthosegError(f"What was found in {name} is lost. Run the photos again.")
        return {layer: instances or [] for layer, instances in found.items()}

    def forget_unused(self) -> None:
        used = self.manifest.files
        for path in (self.home / _FOUND_FOLDER).iterdir():
            if path.name not in used:
                path.unlink()


class PhotoSearcher:
    """Runs the models on each photo whose instances `home` does not hold yet, or holds `stale`.

    `lenient` is the first model with a lower threshold. It searches at the scale that the first
    one chooses.
    """

    def __init__(
        self,
        home: Path,
        models: Models,
        options: DetectionOptions,
        stale: Collection[str],
        lenient: Model | None = None,
    ) -> None:
        self._folder, self._models, self._options = home / _FOUND_FOLDER, models, options
        self._stale = stale
        self._searching = models | ({next(iter(models)): lenient} if lenient else {})
        self.records: dict[str, PhotoRecord] = {}
        self.failed: dict[str, str] = {}
        self.searched: list[str] = []
        """The photos on which a model had to run."""

    def search(self, paths: Mapping[str, Path], progress: Progress) -> None:
        self._folder.mkdir(exist_ok=True)
        for done, (name, path) in enumerate(paths.items()):
            progress(f"Finding {next(iter(self._models))} in photos", done, len(paths))
            try:
                record = self._record(path)
                files = {layer: self._folder / file for layer, file in record.files.items()}
                kept = {k: None if v.name in self._stale else _load(v) for k, v in files.items()}
                rgb = read_photo(path) if None in kept.values() else None
            except (OrthosegError, OSError) as error:
                self.failed[name] = str(error)
                continue
            self.records[name] = record
            if rgb is not None:
                self.searched.append(name)
                photo = Photo(rgb, self._options.pixel_size_m)
                for layer in (layer for layer in files if kept[layer] is None):
                    found = kept[layer] = self._detect(layer, photo, kept.get("plants"))
                    files[layer].write_bytes(pack(TileResult(_TILE, np.ones((1, 1), bool), found)))
        if not self.records:
            raise OrthosegError(next(iter(self.failed.values())))

    def _record(self, path: Path) -> PhotoRecord:
        record = PhotoRecord(_digest(path), {})
        key = sha256(
            repr((__version__, record.digest, self._options.given("scale", "tiles"))).encode()
        )
        for layer, model in self._searching.items():
            key.update(repr((layer, model.fingerprint, model.backend)).encode())
            record.files[layer] = key.hexdigest()[:32]
        return record

    def _detect(self, layer: str, photo: Photo, plants: list[Instance] | None) -> list[Instance]:
        model, options = self._models[layer], self._options
        if layer == "leaves" and plants is not None:
            shapes, read = outlines_of(plants), photo.scaled(1).rgb_and_validity
            chosen = np.flatnonzero(with_enough_pixels(shapes))
            leaves = leaves_of(shapes, chosen, read, model, photo.pixel_m)
            return [leaves[at] for at in np.flatnonzero(are_new(outlines_of(leaves)))]
        options = options.for_lesions() if layer == "lesions" else options
        return detect_in_photo(
            replace(Search.plan(photo, model, options), model=self._searching[layer])
        )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:32]


def _load(path: Path) -> list[Instance] | None:
    try:
        return list(unpack(_TILE, packed).instances) if (packed := path.read_bytes()) else None
    except (OSError, ValueError, zlib.error):
        return None
