"""Reads tiles and runs the model on them, each in a thread of its own so that they overlap."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from orthoseg.errors import OrthosegError
from orthoseg.mosaic.tiles import Box, Tile
from orthoseg.mosaic.view import View
from orthoseg.segment.model import Model
from orthoseg.segment.protocol import Instance
from orthoseg.stitch.instances import trim
from orthoseg.stitch.sighting import Patch

Item = TypeVar("Item")
Done = TypeVar("Done")

# Empty margins are cut in steps of the networks' stride, so a plant keeps its place on their grid.
_STRIDE_PX = 32


@dataclass(frozen=True)
class TileResult:
    tile: Tile
    ground: NDArray[np.bool_] | None
    """Which pixels of the core are valid. None where none is."""
    instances: Sequence[Instance]
    """Placed in the tile's window."""


@dataclass(frozen=True)
class _Image:
    """The part of a tile's window that is worth showing to the model."""

    tile: Tile
    valid: Patch
    rgb: NDArray[np.uint8]


class Stopwatch:
    """Seconds spent in each stage. Stages overlap, so their sum may exceed the time that passed."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def add(self, stage: str, seconds: float) -> None:
        self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.add(stage, time.perf_counter() - start)


def view_for(model: Model, view: View) -> View:
    """The pixels to cut into tiles. Nothing is known of a plug-in's stride."""
    return view if model.backend == "plug-in" else view.anchored(_STRIDE_PX)


class TileWorker:
    """Turns tiles of one view into instances."""

    def __init__(self, view: View, model: Model, stopwatch: Stopwatch | None = None) -> None:
        self._view = view
        self._model = model
        self._batch_size = model.batch_size
        self.stopwatch = stopwatch or Stopwatch()

    def results(self, tiles: Iterable[Tile]) -> Generator[TileResult, None, None]:
        """A result for each tile, in order. Close the iterator before the mosaic."""
        remaining = iter(tiles)
        batches = iter(lambda: list(islice(remaining, self._model.batch_size)), [])
        with (
            closing(_map_ahead(self._read, batches)) as read,
            closing(_map_ahead(self._segment, read)) as segmented,
        ):
            for batch in segmented:
                yield from batch

    def _read(self, tiles: list[Tile]) -> list[_Image | Tile]:
        with self.stopwatch.timing("reading"):
            return [self._image(tile) or tile for tile in tiles]

    def _image(self, tile: Tile) -> _Image | None:
        window = tile.window
        pixels = self._view.read(window.top, window.left, *window.shape)
        if pixels.valid.all():
            return _Image(tile, Patch(pixels.valid, window), pixels.rgb)
        used = Box.around(pixels.valid)
        if used is None or not pixels.valid[tile.core.within(window)].any():
            return None
        top, left = (edge // _STRIDE_PX * _STRIDE_PX for edge in used[:2])
        bottom, right = (-(-edge // _STRIDE_PX) * _STRIDE_PX for edge in used[2:])
        rgb, valid = pixels.rgb[top:bottom, left:right], pixels.valid[top:bottom, left:right]
        if self._model.backend != "plug-in":
            # Beside black, a network loses plants and finds false ones. It never saw such an edge.
            rgb[~valid] = np.median(rgb[valid][::16], axis=0)
        top, left = window.top + top, window.left + left
        return _Image(
            tile, Patch(valid, Box(top, left, top + len(valid), left + valid.shape[1])), rgb
        )

    def _segment(self, batch: list[_Image | Tile]) -> list[TileResult]:
        images = [item for item in batch if isinstance(item, _Image)]
        found: list[Sequence[Instance]] = []
        with self.stopwatch.timing("network"):
            for _, alike in groupby(images, key=lambda image: image.rgb.shape):
                found += self._call_model(np.stack([image.rgb for image in alike]))
        instances = iter(found)
        return [
            self._result(item, next(instances))
            if isinstance(item, _Image)
            else TileResult(item, None, [])
            for item in batch
        ]

    def _call_model(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        found: list[list[Instance]] = []
        while len(found) < len(images):
            batch = images[len(found) : len(found) + self._batch_size]
            try:
                answer = self._model.segmenter.segment(batch)
            except (RuntimeError, MemoryError) as error:
                if not isinstance(error, MemoryError) and "out of memory" not in str(error):
                    raise
                if len(batch) == 1:
                    raise OrthosegError(
                        "The model ran out of memory on a single tile. Use --tile-size 512, "
                        "--device cpu, or close other programs."
                    ) from error
                self._batch_size = len(batch) // 2
                continue
            if (
                not isinstance(answer, Sequence)
                or len(answer) != len(batch)
                or not all(isinstance(each, Iterable) for each in answer)
            ):
                raise OrthosegError(
                    "The model did not return one list of instances for each image. "
                    "Mend its segment method."
                )
            found += answer
        return found

    def _result(self, image: _Image, found: Sequence[Instance]) -> TileResult:
        instances = trim(found, image.valid.mask, len(self._model.segmenter.classes))
        down, across = (part.start for part in image.valid.box.within(image.tile.window))
        if down or across:
            instances = [replace(i, row=i.row + down, col=i.col + across) for i in instances]
        return TileResult(image.tile, image.valid.on(image.tile.core), instances)


def _map_ahead(work: Callable[[Item], Done], items: Iterable[Item]) -> Generator[Done, None, None]:
    """`map` in one other thread, which stays two items ahead."""
    pool = ThreadPoolExecutor(max_workers=1)
    pending: deque[Future[Done]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
