"""The scale at which a model sees an image: as asked, as it was taught, by trial, or native."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from orthoseg.detect.worker import TileWorker
from orthoseg.errors import OrthosegError
from orthoseg.mosaic.photo import Photo
from orthoseg.mosaic.reader import Mosaic
from orthoseg.mosaic.scatter import scatter
from orthoseg.mosaic.striped import read_tiles
from orthoseg.mosaic.tiles import Box, Tile
from orthoseg.mosaic.view import Pixels, View
from orthoseg.options.detection import ViewOptions
from orthoseg.segment.half_octaves import clearest
from orthoseg.segment.model import Model
from orthoseg.segment.resolution import PROBE_SCALES, Probe, choose_scale
from orthoseg.units import size_text

Image = Mosaic | Photo

# Beyond this, pixels are invented rather than enlarged, and the run would take for ever.
_MAX_ENLARGEMENT = 16
_SMALLEST_VIEW_PX = 16
_PROBE_PX = 320
_SMALLEST_PROBE_PX = 128


def choose_view(image: Image, model: Model, options: ViewOptions, region: Any) -> tuple[View, str]:
    """The pixels that the model will see, and why those. A trial looks within `region`."""
    scale, reason = asked_scale(image.pixel_m, model, options) or _by_trial(image, model, region)
    view, native = image.scaled(scale), image.scaled(1)
    smallest_px = min(_SMALLEST_VIEW_PX, max(native.width, native.height))
    if scale * _MAX_ENLARGEMENT < 1:
        problem = f"over {_MAX_ENLARGEMENT} times finer than the image's"
    elif isinstance(image, Mosaic) and max(view.width, view.height) < smallest_px:
        problem = f"so coarse that the whole mosaic is {view.width} x {view.height} pixels"
    else:
        return view, reason
    raise OrthosegError(
        f"The model would see pixels of {_size(scale, image.pixel_m)}, {problem}. "
        "Check --plant-size or --resolution, and its unit."
    )


def asked_scale(
    pixel_m: float | None, model: Model, options: ViewOptions
) -> tuple[float, str] | None:
    """The model's pixel size in the image's pixels, and why. None leaves it to a trial."""
    size_px = options.plant_size_px
    if size_m := options.resolution_m or options.plant_size_m:
        if pixel_m is None:
            raise OrthosegError(
                "--plant-size and --resolution in ground units need a mosaic, or --pixel-size. "
                "For photos, give a width in pixels, such as --plant-size 200px."
            )
        size_px = size_m / pixel_m
    if options.resolution_m:
        return size_px, "as set"
    if size_px:
        return size_px / model.plant_size_px, f"for {model.subject} of {_size(size_px, pixel_m)}"
    if options.resolution is None and model.resolution_m and pixel_m:
        return model.resolution_m / pixel_m, "as the model was trained"
    by_trial = options.resolution == "auto" or (options.resolution is None and model.any_resolution)
    return None if by_trial else (1.0, "native")


def _size(size_px: float, pixel_m: float | None) -> str:
    return size_text(size_px * pixel_m) if pixel_m else f"{size_px:.3g} px"


class _Trial:
    """What a model finds in patches from all over an image."""

    def __init__(self, image: Image, model: Model, region: Any) -> None:
        self._image, self._model, self._region = image, model, region
        self._boxes: dict[float, list[Box]] = {}
        self.probes = self._probe(self._scattered())

    def again(self, base: float, scale: float) -> list[Probe]:
        """The ground of the patches at the scale `base`, seen at `scale`."""
        if scale == base:
            return self.probes[base]
        boxes = (Box(*(round(edge * base / scale) for edge in box)) for box in self._boxes[base])
        return self._probe([(scale, list(boxes))])[scale]

    def _scattered(self) -> Iterator[tuple[float, list[Box]]]:
        for scale in PROBE_SCALES:
            view = self._image.scaled(scale)
            if scale > 1 and max(view.width, view.height) < _SMALLEST_PROBE_PX:
                return
            # Fine patches cover little ground, and coarse ones take long to read.
            self._boxes[scale], _ = scatter(view, 8 if scale <= 1 else 4, _PROBE_PX, self._region)
            yield scale, self._boxes[scale]

    def _probe(self, patches: Iterable[tuple[float, list[Box]]]) -> dict[float, list[Probe]]:
        scales: list[float] = []

        def windows() -> Iterator[tuple[Tile, Pixels]]:
            for index, (scale, boxes) in enumerate(patches):
                scales.append(scale)
                tiles = (Tile(index, box, box) for box in boxes)
                yield from read_tiles(self._image.scaled(scale), tiles)

        probes: dict[float, list[Probe]] = defaultdict(list)
        for result in TileWorker(self._image.scaled(1), self._model).results_in(windows()):
            if result.valid is not None:
                probe = Probe(result.instances, int(result.valid.sum()))
                probes[scales[result.tile.index]].append(probe)
        return probes


def _by_trial(image: Image, model: Model, region: Any) -> tuple[float, str]:
    trial = _Trial(image, model, region)
    # A photo may well show one plant, or one leaf.
    fewest = {"fewest": 1} if isinstance(image, Photo) else {}
    rough = choose_scale(trial.probes, model, **fewest)
    choice = clearest(rough, partial(trial.again, rough.scale), model)
    if choice.plant_width_px is None:
        return 1.0, f"native: trial patches showed too few {model.subject} to choose by"
    how = "native" if choice.scale == 1 else f"{choice.scale:.3g} times native"
    unit = image.pixel_m or 1
    width = _size(float(f"{choice.plant_width_px * unit:.2g}") / unit, image.pixel_m)
    return choice.scale, f"{how}, chosen for {model.subject} about {width} wide"
