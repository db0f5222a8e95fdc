"""What a run will do, worked out and checked before anything is written."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orthoseg.detect.models import Models, load_models
from orthoseg.detect.search import Search
from orthoseg.errors import OrthosegError
from orthoseg.inputs.saved_fit import read_fit
from orthoseg.inputs.survey_inputs import Inputs, read_inputs
from orthoseg.inputs.weight_models import check_predictors
from orthoseg.measure.indices import indices_for
from orthoseg.mosaic.reader import Mosaic
from orthoseg.mosaic.reference import MosaicRef
from orthoseg.notices import notify
from orthoseg.options.surveys import RunOptions

_COARSEST_USEFUL_M = 0.5


@dataclass(frozen=True)
class Plan:
    mosaic: Mosaic
    models: Models
    options: RunOptions
    inputs: Inputs
    search: Search
    """That of the first model."""

    def no_ground(self) -> OrthosegError:
        inside = "" if self.search.region is None else " inside the boundary"
        return OrthosegError(
            f"{self.mosaic.path.name} shows no ground{inside}: its pixels are transparent or "
            "nodata. Check the export in QGIS."
        )


@contextmanager
def open_plan(path: str | Path, options: RunOptions) -> Iterator[Plan]:
    """Open the mosaic, load the models and check every input."""
    with MosaicRef(Path(path), options.bands, options.crs).open() as mosaic:
        options.check_mosaic()
        models = load_models(options)
        first = next(iter(models.values()))
        optional = {"leaf_count": "leaves" in models, "height_m": options.dsm}
        columns = [*filter(optional.get, optional), *indices_for(mosaic.source.spectrum.numbers)]
        check_predictors(options.predictor, read_fit(options.fit) if options.fit else None, columns)
        inputs = read_inputs(options, mosaic.crs, mosaic.extent, classes=first.classes)
        if (pixel_m := mosaic.pixel_m) > _COARSEST_USEFUL_M:
            text = (
                f"The mosaic's pixels are {pixel_m:.3g} m wide: too coarse for most single plants."
            )
            notify("detection.coarse", text)
        _tell_how_it_is_read(mosaic)
        search = Search.plan(mosaic, first, options, inputs.boundary)
        with mosaic.row_cache(search.view, search.grid.window_px):
            yield Plan(mosaic, models, options, inputs, search)


def _tell_how_it_is_read(mosaic: Mosaic) -> None:
    bands, stretch = mosaic.source.bands, mosaic.source.stretch
    if bands.guessed_camera:
        notify(
            "detection.bands_guessed",
            f"The mosaic does not name its bands. They were taken to be in the order of "
            f"{bands.guessed_camera}: {bands}. If not, give --bands.",
        )
    elif "nir" in bands.numbers:
        notify("mosaic.bands", f"The bands were taken as {bands}. If not, give --bands.", "note")
    if "blue" not in bands.numbers:
        notify(
            "detection.no_blue",
            "The mosaic has no blue band. Plants and cover are found by the other bands, and blue "
            "in the pictures and colour columns is made up from those.",
        )
    if stretch and stretch.green_gain != 1:
        notify(
            "detection.green_balanced",
            "Ground that is bare in the near infrared looked green, so the green band was scaled "
            f"by {stretch.green_gain:.2f}. Check the camera's calibration.",
        )
