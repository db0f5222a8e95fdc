"""A recipe: the TOML file that says what to train, on what, and for how long."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from orthoseg.datasets.augment import Turns
from orthoseg.datasets.crops import STRATEGIES
from orthoseg.errors import OrthosegError
from orthoseg.networks.settings import COMPACT, NetworkSettings, YoloSettings, network_settings
from orthoseg.segment.model import Subject
from orthoseg.validation import check_version, from_table

FORMAT_VERSION = 1
_NOT_FOR_YOLO = ("backbone_rate", "freeze_norms", "balance_crops", "loss_weights", "naming_share")


@dataclass(frozen=True)
class Source:
    """One `[[data]]` table: a COCO set and how to use it."""

    labels: str
    images: str | None = None
    weight: float = 1.0
    """Its share of the crops, against the other sets' weights."""
    scale: tuple[float, float] = (0.7, 1.4)
    hold_out: tuple[str, ...] = ()
    """Groups kept for validation."""
    validation: bool = False
    """The whole set is for validation."""
    cut_outs: bool = False
    """Generated fields may paste its plants."""
    ground: bool = False
    """Generated fields may use its ground."""
    sward: bool = False
    """Its ground is thick with weeds: generated fields may shrink that to grass and foliage."""
    crop: str = "baseline"
    """One of PlantSeg's strategies, applied to training images only."""
    point_size_px: float | None = None
    """The plant width that its points stand for."""
    box_scale: float = 1.0
    """A plant's width over its box's: under 1 for loose boxes."""
    outline_by_colour: bool = False
    """Its plants are green on bare ground, so the green in a box is the outline."""
    partly_labelled: bool = False
    """Green outside its labels may be plants, and is not taught as ground."""
    zoom: float = 1.0
    """Its images are resized by this before any use, validation included."""
    credit: str = ""

    def __post_init__(self) -> None:
        if self.crop not in STRATEGIES:
            raise OrthosegError(f"crop is {self.crop!r}: use one of {', '.join(STRATEGIES)}.")
        if not 0 < self.scale[0] <= self.scale[1]:
            raise OrthosegError(f"scale is {list(self.scale)}: give [least, most], above 0.")
        for name in ("point_size_px", "box_scale", "zoom"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise OrthosegError(f"{name} is {value}: it must be above 0.")


@dataclass(frozen=True)
class Generated:
    """The `[generated]` table."""

    weight: float = 0.0
    plant_size_px: tuple[float, float] = (9.0, 130.0)
    validation_fields: int = 0
    """Fields to validate on too, so that the threshold suits more than the real sets' crops."""


@dataclass(frozen=True)
class Schedule:
    """The `[training]` table. Training ends at `steps` or `minutes`, whichever comes first."""

    steps: int | None = None
    minutes: float | None = None
    batch_size: int = 6
    crop_px: int = 224
    whole_images: bool = False
    """Each image is resized to fit `crop_px`, as ReLeaf and PlantSeg do, before its `scale`."""
    optimiser: Literal["adamw", "sgd", "musgd"] = "adamw"
    """`musgd` is YOLO26's own, and only for YOLO."""
    learning_rate: float = 1e-3
    decay: Literal["linear", "halving", "cosine"] = "linear"
    """To nothing over the second half, halved at 2/3 and 4/5 (LeafInst), or to 1% (PlantSeg)."""
    backbone_rate: float = 0.5
    """The backbone's share of the learning rate."""
    weight_decay: float = 0.02
    frozen_parts: int = 2
    """How many of the backbone's stem and stages stay as they are."""
    freeze_norms: bool = False
    mixed_precision: bool = True
    turns: Turns = "any"
    """Of crops. Pictures with a sky and a ground want `none`."""
    mirror: bool = True
    """Half of the crops, left to right."""
    stretch: float = 0.04
    """The standard deviation of each side's change in length."""
    brightness: tuple[float, float] = (1.0, 1.0)
    """The range of a factor on all channels, besides `camera_variation`."""
    camera_variation: float = 1.0
    round_plants: bool = False
    """Boxes hold round plants, and so may be turned by any angle."""
    balance_classes: bool = False
    balance_crops: bool = False
    """For LeafInst and Mask R-CNN, a plant counts for more in a sparse crop than in a crowd."""
    loss_weights: tuple[float, float, float, float] = (0.5, 2.0, 0.5, 2.0)
    """LeafInst's class, box, centerness and mask losses."""
    naming_share: float = 0.15
    """The loss for telling the classes apart, against the class loss for finding a plant."""
    validations: int = 8
    seed: int = 0

    def __post_init__(self) -> None:
        if self.crop_px % 32 or self.seed < 0:
            raise OrthosegError("crop_px must be a multiple of 32, and seed 0 or more.")
        if not 0 < self.brightness[0] <= self.brightness[1]:
            raise OrthosegError(
                f"brightness is {list(self.brightness)}: give [least, most], above 0."
            )
        if not 0 <= self.stretch <= 0.5:
            raise OrthosegError(f"stretch is {self.stretch}: give 0 to 0.5.")
        for name in ("steps", "minutes", "batch_size", "crop_px", "learning_rate", "validations"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise OrthosegError(f"{name} is {value}: it must be above 0.")

    def check_suits(self, network: NetworkSettings) -> None:
        """YOLO is trained by Ultralytics, which has other settings than our trainer."""
        if not isinstance(network, YoloSettings):
            if self.optimiser == "musgd":
                raise OrthosegError("The optimiser musgd is for YOLO only: use adamw or sgd.")
            return
        if self.decay == "halving":
            raise OrthosegError("YOLO's trainer has no decay halving: use linear or cosine.")
        for name in _NOT_FOR_YOLO:
            if getattr(self, name) != getattr(Schedule, name):
                raise OrthosegError(f"YOLO's trainer has no {name}: drop it from [training].")


@dataclass(frozen=True)
class Recipe:
    """Paths are relative to `folder`, where the recipe lies."""

    data: tuple[Source, ...] = ()
    generated: Generated = Generated()
    training: Schedule = Schedule()
    network: NetworkSettings = COMPACT
    pretrained: bool = True
    start_from: str | None = None
    """A model whose weights, and so whose network, training starts from."""
    start_share: float = 0.0
    """The share of those weights in the finished model, which then forgets less of them."""
    backbone_from: str | None = None
    """A LeafInst or Mask R-CNN whose backbone, and AFPN if both have one, start this network's."""
    single_class: str | None = None
    """Merge all classes under this name."""
    rare_below: int = 0
    """Classes with fewer labels are pooled as Other."""
    subject: Subject = "plants"
    plant_size_px: float | None = None
    any_resolution: bool = False
    note: str = ""
    folder: Path = field(default=Path(), compare=False)
    text: str = field(default="", compare=False)


def _read_table(path: Path) -> tuple[dict[str, Any], str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text), text
    except (OSError, ValueError) as error:
        raise OrthosegError(f"{path} is not a readable TOML recipe: {error}") from error


def _with_data_from(table: dict[str, Any], path: Path) -> tuple[dict[str, Any], str]:
    """`data_from` names a recipe in the same folder, whose sets come before this one's own.

    The text is written out in full, since cards and packs must hold all of a recipe.
    """
    import tomli_w  # A pack is trained without it.

    name = str(table.pop("data_from"))
    if Path(name).name != name:
        raise OrthosegError(f"{path}: data_from is {name!r}: name a recipe in the same folder.")
    other = _read_table(path.parent / name)[0]
    if "data_from" in other:
        raise OrthosegError(f"{path}: {name} has a data_from too: name the recipe with the data.")
    table.setdefault("generated", other.get("generated", {}))
    table["data"] = [*other.get("data", ()), *table.get("data", ())]
    return table, tomli_w.dumps(table)


def recipe_table(path: Path) -> tuple[dict[str, Any], str]:
    """A recipe's whole table, unchecked, and its text."""
    table, text = _read_table(path)
    return _with_data_from(table, path) if "data_from" in table else (table, text)


def read_recipe(path: Path) -> Recipe:
    """Read and check a recipe."""
    table, text = recipe_table(path)
    return replace(parse_recipe(table, str(path)), folder=path.parent, text=text)


def parse_recipe(content: Mapping[str, Any], where: str) -> Recipe:
    """Check a recipe's table. Errors name `where`."""
    table = dict(content)
    check_version(table.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, where)
    network = network_settings(table.pop("network", {}), f"{where} [network]")
    recipe = from_table(Recipe, table, where, hidden=("folder", "text"))
    if recipe.training.steps is None and recipe.training.minutes is None:
        raise OrthosegError(f"{where} sets no end: give steps or minutes under [training].")
    if recipe.training.crop_px % network.size_multiple_px:
        raise OrthosegError(f"{where}: crop_px must be a multiple of {network.size_multiple_px}.")
    if not 0 <= recipe.start_share < 1 or (recipe.start_share and not recipe.start_from):
        raise OrthosegError(f"{where}: start_share needs start_from, and is from 0 to under 1.")
    if not recipe.start_from:
        recipe.training.check_suits(network)
    if recipe.start_from and recipe.backbone_from:
        raise OrthosegError(f"{where}: give start_from or backbone_from, not both.")
    weights = [recipe.generated.weight, *(s.weight for s in recipe.data if not s.validation)]
    if min(weights) < 0 or not sum(weights) > 0:
        raise OrthosegError(f"{where} has nothing to train on: add [[data]] with a weight above 0.")
    return replace(recipe, network=network)
