"""The options that `run` and `analyze` share. None means: as before, or else the default."""

from collections.abc import Collection
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from orthoseg.errors import OrthosegError
from orthoseg.options.dates import one_date
from orthoseg.options.definition import (
    COMMON,
    FOLIAGE,
    File,
    Options,
    Repeated,
    Share,
    Size,
    Text,
    option,
)
from orthoseg.units import WeedLevel, least_size, length_m, pixels, size_limit

Predictor = Literal[
    "area",
    "length-width",
    "position",
    "diameter",
    "leaf-area",
    "leaf-count",
    "mean",
    "height",
    "volume",
    "exg",
    "vari",
    "ndvi",
    "ndre",
    "gndvi",
    "area-exg",
    "area-vari",
    "area-ndvi",
    "area-ndre",
    "area-gndvi",
]
Format = Literal["shp", "geojson", "kml", "csv", "xlsx", "gpx"]
_LEAST_LEAF, _WEED_LEVEL = "100px2", "1%"

_any = partial(option, section="Analysis", invalidates="analysis")
_mosaic = partial(_any, only=("mosaic",))
_plants = partial(_any, only=("mosaic", "plants"))
_leaves = partial(_any, section=FOLIAGE, only=("leaves",))
_of_plots = partial(_any, needs=("plots",), manifest="site")
_of_harvest = partial(_any, describes="harvest")
_report = partial(_any, section="The report")


def _iso_date(text: str | None) -> str | None:
    return text and one_date(text, "--flight-date").isoformat()


class AnalysisOptions(Options):
    plots: File = _mosaic(
        "Polygons of plots, in any CRS. FILE:LAYER picks one of several layers.",
        section=COMMON,
        manifest="site",
    )
    harvest: File = _plants(
        "Weighed plants (CSV, XLSX or XLSX:SHEET): dry_weight_g, with sizes or positions.",
        section=COMMON,
        manifest="flight",
    )
    boundary: File = _mosaic(
        "Polygons that limit the survey.", section=COMMON, invalidates="region", manifest="site"
    )
    classes: Repeated[str] = _any("Count only this class.", "NAME", (), typed_as="class")
    min_size: Size = _any(
        "Count only plants of at least this length (8cm) or area (25cm2).", manifest="flight"
    )
    min_score: Share = _any("Count only plants with at least this confidence score.", "0-1")
    count_all: bool | None = _plants("Also count the other plants: specks, and weeds off the rows.")
    in_rows: bool | None = _plants("Count only plants in rows.")
    spacing: Size = _plants("The sown distance in a row, for the emergence rate.", manifest="site")
    planted: bool | None = _plants(
        "The plants were set out, not sown: give survival. The default from 1 m apart."
    )
    field_book: File = _of_plots("A table to join to the plots.")
    plot_key: str | None = _of_plots(
        "The column that names the plots, or PLOTS_COLUMN=BOOK_COLUMN for a field book.", "COLUMN"
    )
    group_by: str | None = _of_plots(
        "Compare groups of plots by this column of the plots or the field book, such as genotype. "
        "For two columns: genotype,treatment.",
        "COLUMN",
    )
    quadrats: File = _mosaic(
        "Polygons with a ground count, to correct the total.", manifest="flight"
    )
    count_column: str | None = _any(
        "The quadrats' column of plants counted on the ground.", "COLUMN", describes="quadrats"
    )
    weight_column: str | None = _of_harvest(
        "The harvest's weight column. Add :g if it has no unit, and :fresh or :dry for its kind.",
        "COLUMN",
    )
    area_column: str | None = _of_harvest("The harvest's area column.", "COLUMN")
    length_column: str | None = _of_harvest("The harvest's length or diameter column.", "COLUMN")
    width_column: str | None = _of_harvest("The harvest's width column.", "COLUMN")
    predictor: Predictor | None = _of_harvest(
        "What weight is fitted to: area, length-width, position, diameter, leaf-area, leaf-count, "
        "height, volume, an index (ndvi), area times an index (area-ndvi), or mean for no fit.",
        "NAME",
    )
    curve: Literal["auto", "linear", "power"] | None = _any(
        "The weight curve. By default a line, unless a power law is clearly better.",
        needs=("harvest", "fit"),
    )
    fit: File = _plants(
        "Estimate weights by an earlier survey's yield_fit.json.",
        excludes="harvest",
        manifest="flight",
    )
    dsm: File = _plants("A surface model, for height and slope-corrected area.", manifest="flight")
    dtm: File = _any("The terrain model that goes with --dsm.", needs=("dsm",), manifest="flight")
    cell_size: Size = _mosaic("The size of the maps' cells. By default, one holds about 6 plants.")
    weed_level: str | float | None = _plants(
        f"Spray zones are where weeds exceed this cover (5%) or density (3/m2). By default "
        f"{_WEED_LEVEL}.",
        "LEVEL",
        manifest="flight",
    )
    formats: Repeated[Format] = _any("Also export in this format.", "", (), typed_as="format")
    title: Annotated[Text, Field(max_length=200)] = _report(
        "The report's title. By default, the output folder's name.", "TEXT"
    )
    logo: File = _report("Your logo for the report: PNG, JPEG or SVG.")
    flight_date: Annotated[Text, AfterValidator(_iso_date)] = _report(
        "The flight's date, such as 2024-05-31. By default, the date in the mosaic's name.", "DATE"
    )
    lgci_weights: Literal["published", "entropy"] | None = _leaves(
        "The leaf score's (LGCI) weights. Entropy fits them to your leaves."
    )
    lgci_scale: File = _leaves(
        "An earlier run's lgci_scale.json, so that the scores compare.",
        excludes="lgci_weights",
        manifest="site",
    )
    min_leaf_size: Size = _leaves(f"Smaller leaves get no LGCI. By default {_LEAST_LEAF}.")
    good_leaves: File = _leaves(
        "For photos: a leaves.csv whose column good marks the leaves of ideal colour.",
        only=("leaves", "photos"),
    )

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        """A mistyped size stops a run before the network starts."""
        _ = self.spacing_m, self.cell_size_m, self.spray_level
        for flag, size in (("--min-size", self.min_size), ("--min-leaf-size", self.min_leaf_size)):
            _ = size is None or pixels(size, flag) or size_limit(size, flag)
        return self

    def stored(self) -> dict[str, object]:
        """What a survey keeps in force: these options alone, also of a `run`."""
        return {n: v for n, v in self.given().items() if n in AnalysisOptions.model_fields}

    def check_layers(self, layers: Collection[str], among: Collection[str] | None = None) -> None:
        """Refuse options for plants or leaves where no model looks for them."""
        if "plants" not in layers:
            self.refuse("plants", "needs plants. For those and their leaves, use --leaves.", among)
        if "leaves" not in layers:
            self.refuse("leaves", "needs leaves. Add --leaves to the run, or drop it.", among)

    def check_mosaic(self) -> None:
        self.refuse("photos", "is for photos, and this is a mosaic. Drop it.")

    def check_photos(self) -> None:
        reason = "needs a georeferenced mosaic, and photos have no place on the ground. Drop it."
        self.refuse("mosaic", reason)
        for name in set(self.formats) - {"csv", "xlsx"}:
            raise OrthosegError(f"--format {name} {reason}")

    def size_limit(self, pixel_m: float | None) -> tuple[str, float] | None:
        return None if self.min_size is None else least_size(self.min_size, "--min-size", pixel_m)

    def leaf_size_limit(self, pixel_m: float | None) -> tuple[str, float]:
        return least_size(self.min_leaf_size or _LEAST_LEAF, "--min-leaf-size", pixel_m)

    @property
    def spacing_m(self) -> float | None:
        return None if self.spacing is None else length_m(self.spacing, "--spacing")

    @property
    def cell_size_m(self) -> float | None:
        return None if self.cell_size is None else length_m(self.cell_size, "--cell-size")

    @property
    def spray_level(self) -> WeedLevel:
        return WeedLevel.of(_WEED_LEVEL if self.weed_level is None else self.weed_level)
