"""The scale at which a model sees an image: as asked, as it was taught, by trial, or native."""

from collections.abc import Iterator
from typing import Any

from orthoseg.detect.worker import TileWorker
from orthoseg.errors import OrthosegError
from orthoseg.mosaic.photo import Photo
from orthoseg.mosaic.reader import Mosaic
from orthoseg.mosaic.scatter import scatter
from orthoseg.mosaic.striped import read_tiles
from orthoseg.mosaic.tiles import Tile
from orthoseg.mosaic.view import Pixels, View
from orthoseg.options.detection import ViewOptions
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


def _trial_patches(image: Image, region: Any) -> Iterator[tuple[Tile, Pixels]]:
    """A tile's index is that of its scale."""
    for index, scale in enumerate(PROBE_SCALES):
        view = image.scaled(scale)
        if scale > 1 and max(view.width, view.height) < _SMALLEST_PROBE_PX:
            return
        # Fine patches cover little ground, and coarse ones take long to read.
        boxes, _ = scatter(view, 8 if scale <= 1 else 4, _PROBE_PX, region)
        yield from read_tiles(view, (Tile(index, box, box) for box in boxes))


def _by_trial(image: Image, model: Model, region: Any) -> tuple[float, str]:
    probes: dict[float, list[Probe]] = {scale: [] for scale in PROBE_SCALES}
    for result in TileWorker(image.scaled(1), model).results_in(_trial_patches(image, region)):
        if result.valid is not None:
            probe = Probe(result.instances, int(result.valid.sum()))
            probes[PROBE_SCALES[result.tile.index]].append(probe)
    # A photo may well show one plant, or one leaf.
    choice = choose_scale(probes, model, **({"fewest": 1} if isinstance(image, Photo) else {}))
    if choice.plant_width_px is None:
        return 1.0, f"native: trial patches showed too few {model.subject} to choose by"
    how = "native" if choice.scale == 1 else f"{choice.scale:.3g} times native"
    unit = image.pixel_m or 1
    width = _size(float(f"{choice.plant_width_px * unit:.2g}") / unit, image.pixel_m)
    return choice.scale, f"{how}, chosen for {model.subject} about {width} wide"
