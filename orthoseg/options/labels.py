"""The options of the commands that read labels."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat

from orthoseg.options.definition import ModelName, OverwriteOption, Repeated, Share, Size, option
from orthoseg.options.detection import DeviceOption, MosaicOptions, ViewOptions

DEFAULT_SAM = "facebook/sam2.1-hiera-tiny"
_mosaic = partial(option, only=("mosaic",))


class LayerOptions(MosaicOptions):
    """Where the labels are a survey, its own bands and CRS are the defaults."""

    class_column: str | None = _mosaic("The layer's column of classes.", "NAME|none")


class LabelledAreaOptions(LayerOptions):
    labelled_area: str | Path | None = _mosaic(
        "Polygons round the ground of a mosaic on which every plant is labelled.", "FILE|all"
    )


class TrainOptions(OverwriteOption, DeviceOption, LabelledAreaOptions):
    minutes: PositiveFloat | None = option("Minutes to train, by default 5. A recipe pauses then.")
    start_from: ModelName = option("The model to start from. By default, plants.", only=("labels",))
    seed: NonNegativeInt | None = option("The random seed. By default 0.", only=("labels",))


class EvaluateOptions(LabelledAreaOptions, ViewOptions):
    model: ModelName = option("A bundled model, a folder, a YOLO checkpoint or module:Factory.")
    predictions: Repeated[str | Path] = option(
        "COCO results, labels of any format, a layer or a survey.", "FILE", (), excludes="model"
    )
    against: ModelName = option("A second model, or file of predictions, to compare with.")
    min_score: Share = option("The threshold for all scores but AP.", "0-1")
    by: Repeated[str] = option("Give AP for each value of a label attribute.", "ATTRIBUTE", ())


class DatasetOptions(OverwriteOption, LabelledAreaOptions):
    validation_share: float | None = option("The share for val.json, such as 0.2.", "SHARE")
    test_share: float | None = option("A further share for test.json.", "SHARE")
    split_by: Literal["group", "ground"] | None = option(
        "Hold out whole groups of images, or as for a mosaic, part of each image's ground."
    )
    seed: NonNegativeInt = option(
        "The random seed of the split.",
        default=0,
        needs=("validation_share", "test_share", "split_by"),
    )
    tile_size: Annotated[int | None, Field(ge=32, le=8192)] = option(
        "Cut into tiles this wide. By default only a mosaic is cut, at 512.", "PX"
    )
    patches: str | Path | None = option(
        "Cut one patch a plant. A plant is each 'image', each 'label', the labels that share an "
        "attribute (give its name), or each label of another file or folder (give its path).",
        "PLANTS",
        excludes="tile_size",
    )
    resolution: Size = _mosaic("The tiles' pixel size, such as 1cm. By default, the mosaic's.")
    rename: Annotated[dict[str, str], BeforeValidator(dict)] = option(
        "Rename or merge classes.", "OLD NEW", {}
    )
    min_count: int = option("Pool classes with fewer labels as Other.", default=0)


class LabelOptions(OverwriteOption, DeviceOption, LayerOptions):
    model: ModelName = option("SAM 2.1 by name, or a folder.", default=DEFAULT_SAM)


class StudyOptions(DeviceOption):
    model: Repeated[str | Path] = option("A further ready model, or a plug-in.", "MODEL", ())
    minutes: PositiveFloat | None = option("Train each model this long, whatever the file says.")
