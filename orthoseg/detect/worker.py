"""Reads tiles and runs the model on them, each in a thread of its own so that they overlap."""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby, islice, repeat, takewhile

import numpy as np
from numpy.typing import NDArray

from orthoseg.cores import allowed_cores, map_ahead
from orthoseg.detect.stopwatch import Stopwatch
from orthoseg.errors import OrthosegError
from orthoseg.mosaic.striped import read_tiles
from orthoseg.mosaic.tiles import Box, Tile
from orthoseg.mosaic.view import Pixels, View
from orthoseg.segment.candidates import Candidates, Sketches, describe, no_candidates, propose
from orthoseg.segment.model import Model
from orthoseg.segment.protocol import Instance
from orthoseg.stitch.detection import Patch
from orthoseg.stitch.instances import checked_answer, trim

# Empty margins are cut in steps of the networks' stride, so a plant keeps its place on their grid.
_STRIDE_PX = 32
# Two tiles place a candidate a little differently. Both keeping it is better than neither.
_SEAM_PX = 3
# Each holds about 0.1 GB.
_MOST_TILES_AT_ONCE = 4
# torch's own words, and those of cuDNN and cuBLAS beneath it.
_OUT_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED|can't allocate memory")


@dataclass(frozen=True)
class TileResult:
    tile: Tile
    valid: NDArray[np.bool_] | None
    """Which pixels of the core are valid. None where none is."""
    instances: Sequence[Instance]
    """Placed in the tile's window."""
    candidates: Candidates = field(default_factory=no_candidates)
    """Those that stand in the core, placed in the whole view."""


@dataclass(frozen=True)
class _Image:
    """The part of a tile's window that is worth showing to the model."""

    tile: Tile
    valid: Patch
    rgb: NDArray[np.uint8]


def view_for(model: Model, view: View) -> View:
    """The pixels to cut into tiles. Nothing is known of a plug-in's stride."""
    return view if model.is_plug_in else view.anchored(_STRIDE_PX)


def fill_gaps(model: Model, rgb: NDArray[np.uint8], valid: NDArray[np.bool_]) -> None:
    """Give what is not ground the median colour, in place. A plug-in gets it black.

    Beside black, a network loses plants and finds false ones. It never saw such an edge.
    """
    if not model.is_plug_in:
        usual = np.median(rgb[np.divmod(np.flatnonzero(valid)[::16], valid.shape[1])], axis=0)
        for channel, value in enumerate(usual):
            np.copyto(rgb[..., channel], np.uint8(value), where=~valid)


class TileWorker:
    """Turns tiles of one view into instances."""

    def __init__(self, view: View, model: Model, stopwatch: Stopwatch | None = None) -> None:
        self._view = view
        self._model = model
        self._batch_size = model.batch_size
        self.stopwatch = stopwatch or Stopwatch()

    def results(self, tiles: Iterable[Tile]) -> Generator[TileResult, None, None]:
        """A result for each tile, in order. Close the iterator before the mosaic."""
        return self.results_in(read_tiles(self._view, tiles))

    def results_in(
        self, windows: Iterator[tuple[Tile, Pixels]]
    ) -> Generator[TileResult, None, None]:
        """`results` for tiles of any views. `windows` is run in the reading thread."""
        threads = model_threads(self._model)
        with (
            closing(map_ahead(self._read, repeat(windows))) as read,
            closing(map_ahead(self._segment, takewhile(bool, read), threads)) as segmented,
        ):
            for batch in segmented:
                yield from batch

    def _read(self, windows: Iterator[tuple[Tile, Pixels]]) -> list[_Image | Tile]:
        """The next batch, which is empty after the last."""
        with self.stopwatch.timing("reading"):
            batch = islice(windows, self._model.batch_size)
            return [self._image(tile, pixels) or tile for tile, pixels in batch]

    def _image(self, tile: Tile, pixels: Pixels) -> _Image | None:
        window = tile.window
        if pixels.valid.all():
            return _Image(tile, Patch(pixels.valid, window), pixels.rgb)
        used = Box.around(pixels.valid)
        if used is None or not pixels.valid[tile.core.within(window)].any():
            return None
        top, left = (edge // _STRIDE_PX * _STRIDE_PX for edge in used[:2])
        bottom, right = (-(-edge // _STRIDE_PX) * _STRIDE_PX for edge in used[2:])
        rgb, valid = pixels.rgb[top:bottom, left:right], pixels.valid[top:bottom, left:right]
        fill_gaps(self._model, rgb, valid)
        return _Image(tile, Patch.at(valid, window.top + top, window.left + left), rgb)

    def _segment(self, batch: list[_Image | Tile]) -> list[TileResult]:
        images = [item for item in batch if isinstance(item, _Image)]
        found: list[tuple[list[Instance], Sketches]] = []
        with self.stopwatch.timing("network"):
            for _, alike in groupby(images, key=lambda image: image.rgb.shape):
                found += self._call_model(np.stack([image.rgb for image in alike]))
        instances = iter(found)
        return [
            self._result(item, *next(instances))
            if isinstance(item, _Image)
            else TileResult(item, None, [])
            for item in batch
        ]

    def _call_model(self, images: NDArray[np.uint8]) -> list[tuple[list[Instance], Sketches]]:
        found: list[tuple[list[Instance], Sketches]] = []
        segmenter, no_spares = self._model.segmenter, [Sketches()] * len(images)
        while len(found) < len(images):
            batch = images[len(found) : len(found) + self._batch_size]
            try:
                answer, spares = (
                    propose(segmenter, batch)
                    if self._model.keeps_candidates
                    else (segmenter.segment(batch), no_spares)
                )
            except (RuntimeError, MemoryError) as error:
                if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
                    raise
                if len(batch) == 1:
                    raise OrthosegError(
                        "The model ran out of memory on a single tile. Use --tile-size 512, "
                        "--device cpu, or close other programs."
                    ) from error
                self._batch_size = len(batch) // 2
                continue
            found += zip(checked_answer(answer, len(batch)), spares, strict=False)
        return found

    def _result(self, image: _Image, found: Sequence[Instance], spares: Sketches) -> TileResult:
        instances = trim(found, image.valid.mask, len(self._model.classes))
        candidates = no_candidates()
        if self._model.keeps_candidates:
            with self.stopwatch.timing("candidates"):
                candidates = _in_core(
                    describe(image.rgb, image.valid.mask, instances, spares), image
                )
        down, across = (part.start for part in image.valid.box.within(image.tile.window))
        if down or across:
            instances = [replace(i, row=i.row + down, col=i.col + across) for i in instances]
        return TileResult(image.tile, image.valid.on(image.tile.core), instances, candidates)


def _in_core(candidates: Candidates, image: _Image) -> Candidates:
    corner = image.valid.box.left, image.valid.box.top
    candidates["frame"] += corner * 2
    candidates["centre"] += corner
    (x, y), core = candidates["centre"].T, image.tile.core.grown(_SEAM_PX)
    return candidates[(x >= core.left) & (x < core.right) & (y >= core.top) & (y < core.bottom)]


def model_threads(model: Model) -> int:
    """A tile's masks and its network's small steps use one core, so other tiles use the rest."""
    cores = allowed_cores() if model.is_thread_safe else 1
    return min(cores, max(2, cores // 2), _MOST_TILES_AT_ONCE)
