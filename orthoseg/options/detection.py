"""The options that say how plants are found."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from orthoseg.errors import OrthosegError
from orthoseg.options.definition import COMMON, FOLIAGE, ModelName, Options, Size, Text, option
from orthoseg.units import length_m, pixels

_tiles = partial(option, section="Reading the mosaic", invalidates="tiles", only=("model",))
_file = partial(_tiles, only=("mosaic",), manifest="flight")
_scale = partial(_tiles, invalidates="scale", manifest="site")
_models = partial(option, section=FOLIAGE, invalidates="models")
_running = partial(option, section="Where it runs", only=("mosaic",))
_Word = BeforeValidator(lambda size: size.strip().lower() if isinstance(size, str) else size)


class MosaicOptions(Options):
    bands: str | Sequence[int] | None = _file(
        "Which band is which, where the file does not say: red=3,green=2,blue=1,nir=5,red_edge=4, "
        "or 3,2,1 for red, green and blue alone.",
        "BANDS",
    )
    crs: Text = _file("The mosaic's CRS, such as EPSG:32633, if it is missing or wrong.", "CRS")


class DeviceOption(Options):
    device: Literal["auto", "cpu", "cuda"] = _running(
        "Where the model runs. Auto takes a GPU if there is one.", default="auto", only=("model",)
    )


class ViewOptions(DeviceOption, MosaicOptions):
    """What a model is shown."""

    plant_size: Size = _scale(
        "A typical plant's width, such as 30cm, 4m or 200px; with --model leaves, a leaf's. "
        "Sets the resolution to suit it.",
        section=COMMON,
    )
    resolution: Annotated[Size, _Word] = _scale(
        "The ground size of the pixels that the model sees: auto, native, or such as 1cm.",
        excludes="plant_size",
    )
    tile_size: Literal[512, 1024] = _tiles("A tile's width, in the model's pixels.", default=1024)
    halo: int | None = _tiles("Overlap around each tile. By default 32, or 64 for a plug-in.", "PX")

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if not 0 <= (self.halo or 0) <= self.tile_size // 2:
            raise OrthosegError(
                f"--halo is {self.halo}. Give 0 to {self.tile_size // 2} pixels, half a tile."
            )
        _ = self.resolution_m, self.plant_size_m  # A mistyped size stops a run at once.
        return self

    @property
    def resolution_m(self) -> float | None:
        """The resolution, where it is given as a size."""
        if self.resolution is None or self.resolution in ("auto", "native"):
            return None
        return length_m(self.resolution, "--resolution")

    @property
    def plant_size_m(self) -> float | None:
        if self.plant_size is None or self.plant_size_px:
            return None
        return length_m(self.plant_size, "--plant-size")

    @property
    def plant_size_px(self) -> float:
        """The plant size, where it is given in the image's own pixels; else 0."""
        column, size = pixels(self.plant_size, "--plant-size") or ("", 0.0)
        return size if column == "length_m" else 0.0


class ModelOptions(ViewOptions):
    """Those of `inspect`."""

    model: ModelName = _models(
        "A bundled model (plants, mask-rcnn, leaves, greenness), a model folder, a YOLO checkpoint "
        "or a module:Factory plug-in.",
        default="plants", section=COMMON, manifest="site",
    )  # fmt: skip
    config: str | Path | None = option(
        "Options from a TOML file, or a preset: breeding-trial, forestry, multispectral, orchard, "
        "repeat-flights, stand-count, weedy-field, wild-survey. The command line wins.",
        "FILE", section=COMMON, manifest="site", in_files=False,
    )  # fmt: skip


class DetectionOptions(ModelOptions):
    leaves: bool = _models("Also outline each plant's leaves, with their LGCI.", default=False)
    leaf_model: ModelName = _models("The model for --leaves. By default, the bundled one.")
    lesions: ModelName = _models("Your model of lesions, for the severity of disease.")
    pixel_size: Size = _models(
        "The true width of a photo's pixel, such as 0.2mm.", invalidates="scale", only=("photos",)
    )
    workers: Annotated[int | None, Field(ge=1, le=64)] = _running("Start N local Dask workers.")
    # Never from a file, since a scheduler can run code on its clients.
    scheduler: str | None = _running(
        "Use a running Dask cluster, whose workers see the mosaic at the same path.",
        "ADDRESS",
        excludes="workers",
        in_files=False,
    )

    @model_validator(mode="after")
    def _check_cluster(self) -> Self:
        if self.uses_cluster and find_spec("distributed") is None:
            raise OrthosegError(
                "--workers and --scheduler need Dask: "
                'run pip install ".[cluster]" in orthoseg\'s folder.'
            )
        _ = self.pixel_size_m
        return self

    @property
    def uses_cluster(self) -> bool:
        return bool(self.workers or self.scheduler)

    @property
    def later_models(self) -> dict[str, Any]:
        """Those that run after the first, by layer."""
        named = {"leaves": self.leaf_model or (self.leaves and "leaves"), "lesions": self.lesions}
        return {layer: model for layer, model in named.items() if model}

    @property
    def pixel_size_m(self) -> float | None:
        return None if self.pixel_size is None else length_m(self.pixel_size, "--pixel-size")

    def for_lesions(self) -> Self:
        """The sizes that were given are those of plants, so this model chooses its own scale."""
        return self.changed(model=self.lesions, resolution=None, plant_size=None)
