"""Running the models on a folder of photos, and keeping what they find."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orthoseg import __version__
from orthoseg.cores import map_small_ahead
from orthoseg.detect.leaves import are_new, leaves_of, with_enough_pixels
from orthoseg.detect.models import Models
from orthoseg.detect.search import Search, detect_in_photo
from orthoseg.detect.worker import model_threads
from orthoseg.errors import OrthosegError
from orthoseg.inputs.photo_folder import read_photo
from orthoseg.mosaic.photo import Photo
from orthoseg.options.detection import DetectionOptions
from orthoseg.progress import Progress
from orthoseg.segment.model import Model
from orthoseg.segment.protocol import Instance
from orthoseg.stitch.outline import outlines_of
from orthoseg.survey.photos import (
    FOUND_FOLDER,
    Detections,
    PhotoRecord,
    load_found,
    photo_digest,
    save_found,
)

_SMALL_PIXELS = 4_000_000


@dataclass(frozen=True)
class _Job:
    name: str
    record: PhotoRecord
    found: Detections
    missing: list[str]
    """The layers to search for. With none, the photo is not read."""
    rgb: NDArray[np.uint8] | None

    @property
    def is_small(self) -> bool:
        return self.rgb is None or self.rgb[..., 0].size <= _SMALL_PIXELS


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
        self._folder, self._models, self._options = home / FOUND_FOLDER, models, options
        self._stale = stale
        self._searching = models | ({next(iter(models)): lenient} if lenient else {})
        self.records: dict[str, PhotoRecord] = {}
        self.failed: dict[str, str] = {}
        self.searched: list[str] = []
        """The photos on which a model had to run."""

    def search(self, paths: Mapping[str, Path], progress: Progress) -> None:
        self._folder.mkdir(exist_ok=True)
        stage = f"Finding {next(iter(self._models))} in photos"
        progress(stage, 0, len(paths))
        with closing(self._completed(self._jobs(paths))) as jobs:
            for job in jobs:
                self.records[job.name] = job.record
                if job.missing:
                    self.searched.append(job.name)
                for layer in job.missing:
                    save_found(self._folder / job.record.files[layer], job.found[layer])
                if (done := len(self.records) + len(self.failed)) < len(paths):
                    progress(stage, done, len(paths))
        if not self.records:
            raise OrthosegError(next(iter(self.failed.values())))

    def _jobs(self, paths: Mapping[str, Path]) -> Iterator[_Job]:
        for name, path in paths.items():
            try:
                record = self._record(path)
                fresh = {layer: f for layer, f in record.files.items() if f not in self._stale}
                stored = {layer: load_found(self._folder / file) for layer, file in fresh.items()}
                kept = {layer: found for layer, found in stored.items() if found is not None}
                missing = [layer for layer in record.files if layer not in kept]
                rgb = read_photo(path) if missing else None
            except (OrthosegError, OSError) as error:
                self.failed[name] = str(error)
            else:
                yield _Job(name, record, kept, missing, rgb)

    def _completed(self, jobs: Iterable[_Job]) -> Generator[_Job, None, None]:
        """In order. Small photos go two at once: one alone has too few tiles to fill the cores."""
        can_share = all(model_threads(model) > 1 for model in self._searching.values())
        return map_small_ahead(self._complete, jobs, lambda job: can_share and job.is_small, 2)

    def _complete(self, job: _Job) -> _Job:
        if job.rgb is not None:
            photo = Photo(job.rgb, self._options.pixel_size_m)
            for layer in job.missing:
                job.found[layer] = self._detect(layer, photo, job.found.get("plants"))
        return job

    def _record(self, path: Path) -> PhotoRecord:
        record = PhotoRecord(photo_digest(path), {})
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
