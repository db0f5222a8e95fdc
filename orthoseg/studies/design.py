"""A study's file: the models to compare, and what they are scored on.

Any key that is not the study's own is a recipe's: at the top for all models, or in one `[[model]]`.
"""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from orthoseg.bundled import bundled_models
from orthoseg.datasets.splits import check_shares
from orthoseg.errors import OrthosegError
from orthoseg.labels.read import is_layer
from orthoseg.options.labels import LabelledAreaOptions
from orthoseg.segment.folder import SETTINGS
from orthoseg.training.recipe import parse_recipe, recipe_table
from orthoseg.validation import check_version, from_table

FORMAT_VERSION = 1
FOLDS = "held-out folds"
"""The name of the data that cross-validation scores."""
Table = dict[str, Any]


@dataclass(frozen=True)
class ScoredSet:
    """One `[[test]]`: what `evaluate` takes as `--data`, and the options that go with it."""

    name: str
    images: str
    labels: str
    labelled_area: str | None = None
    class_column: str | None = None
    plant_size: str | None = None

    def options(self) -> LabelledAreaOptions:
        """Those that read its labels. Plain images need none."""
        given = {"labelled_area": self.labelled_area, "class_column": self.class_column}
        return LabelledAreaOptions.of(given if is_layer(self.labels) else {})


@dataclass(frozen=True)
class _Entry:
    """A `[[model]]`'s own keys."""

    name: str = ""
    model: str | None = None
    scales: tuple[float, ...] = ()
    input_sizes: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Settings:
    """The study's own keys."""

    folds: int = 0
    validation_share: float = 0.0
    test_share: float = 0.0
    """Of each training set. A `[[test]]` that a model trains on is scored on this part alone."""
    split: Literal["grouped", "stratified"] = "grouped"
    seeds: tuple[int, ...] = ()
    scales: tuple[float, ...] = (1.0,)
    input_sizes: tuple[int, ...] = ()
    """ReLeaf's sweep: every image is resized so that its longer side is this many pixels."""
    test: tuple[ScoredSet, ...] = ()

    @property
    def shares(self) -> dict[str, float]:
        """The parts that each training set gives up."""
        named = {"validation": self.validation_share, "test": self.test_share}
        return {name: share for name, share in named.items() if share}


@dataclass(frozen=True)
class Contender:
    """A ready `model`, or else a recipe to train. Paths in `recipe` are absolute.

    A ready model's recipe only says what data the folds divide.
    """

    name: str
    model: str | Path | None
    recipe: Table
    scales: tuple[float, ...]
    input_sizes: tuple[int, ...]

    def recipe_at(self, input_px: int | None) -> Table:
        schedule = self.recipe.get("training", {})
        if input_px is None or not isinstance(schedule, dict):
            return dict(self.recipe)
        return self.recipe | {"training": schedule | {"crop_px": input_px, "whole_images": True}}


def read_design(
    path: Path, models: Sequence[str | Path] = (), minutes: float | None = None
) -> tuple[Settings, list[Contender]]:
    """Read and check a study. `models` are further ready ones, which the caller vouches for.

    `minutes` replaces the length of every training.
    """
    shared = _read(path)
    check_version(shared.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    settings = from_table(Settings, _take(shared, Settings), str(path))
    settings = replace(settings, test=tuple(_located(test, path) for test in settings.test))
    has_recipe = "training" in shared or "recipe" in shared
    tables = shared.pop("model", [{}] if has_recipe or not models else [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise OrthosegError(f"{path}: give each model a [[model]] table.")
    contenders = []
    for table in tables:
        entry = from_table(_Entry, _take(table, _Entry), f"{path} [[model]]")
        name = entry.name or entry.model or Path(str(table.get("recipe", path))).stem
        if entry.model and table:
            raise OrthosegError(f"{path}: {name} is not trained, so drop {', '.join(table)}.")
        model = _ready(entry.model, path) if entry.model else None
        recipe = _recipe(path, shared, table)
        if minutes and not model and isinstance(schedule := recipe.get("training", {}), dict):
            rest = {key: value for key, value in schedule.items() if key != "steps"}
            recipe["training"] = rest | {"minutes": minutes}
        sizes = settings.input_sizes if entry.input_sizes is None else entry.input_sizes
        contenders.append(Contender(name, model, recipe, entry.scales or settings.scales, sizes))
    contenders += [
        Contender(
            str(model), model, _recipe(path, shared, {}), settings.scales, settings.input_sizes
        )
        for model in models
    ]
    _check(path, settings, contenders)
    return settings, contenders


def _read(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise OrthosegError(f"{path} is not a readable TOML file: {error}") from error


def _take(table: Table, kind: Any) -> Table:
    return {each.name: table.pop(each.name) for each in fields(kind) if each.name in table}


def _beside(path: Path, name: object) -> str:
    return os.path.normpath(path.absolute().parent / str(name))


def _located(test: ScoredSet, path: Path) -> ScoredSet:
    area = test.labelled_area
    return replace(
        test,
        images=_beside(path, test.images),
        labels=_beside(path, test.labels),
        labelled_area=area if area in (None, "all") else _beside(path, area),
    )


def _ready(model: str, path: Path) -> str | Path:
    """Only ever a folder, so that a file from someone else cannot run code or load a pickle."""
    if model in bundled_models():
        return model
    if not (path.parent / model).is_dir():
        raise OrthosegError(
            f"{path} names the model {model!r}, which is no bundled model or folder. "
            "A plug-in or a YOLO checkpoint is accepted only from --model."
        )
    return Path(_beside(path, model))


def _recipe(path: Path, shared: Table, own: Table) -> Table:
    """The recipe file that is named, then the study's changes, then the model's."""
    recipe: Table = {}
    layers = [(path, shared), (path, own)]
    if named := own.get("recipe", shared.get("recipe")):
        file = Path(_beside(path, named))
        layers.insert(0, (file, recipe_table(file)[0]))
    for origin, layer in layers:
        for key, value in _absolute(layer, origin).items():
            if key == "data" and isinstance(value, dict):
                sets = recipe.get("data", [])
                recipe[key] = [one if one.get("validation") else one | value for one in sets]
            elif isinstance(value, dict) and isinstance(old := recipe.get(key), dict):
                was = old.get("architecture")
                recipe[key] = old | value if value.get("architecture", was) == was else value
            elif key != "recipe":
                recipe[key] = value
    return recipe


def _absolute(table: Mapping[str, Any], origin: Path) -> Table:
    def one_set(source: Any) -> Table:
        if not isinstance(source, dict):
            raise OrthosegError(f"{origin}: give each set a [[data]] table.")
        return source | {k: _beside(origin, source[k]) for k in ("labels", "images") if k in source}

    table = dict(table)
    if data := table.get("data"):
        table["data"] = [*map(one_set, data)] if isinstance(data, list) else one_set(data)
    for key in ("start_from", "backbone_from"):
        if Path(start := _beside(origin, table.get(key)), SETTINGS).exists():
            table[key] = start
    network = table.get("network")
    if (
        isinstance(network, dict)
        and Path(own := _beside(origin, network.get("checkpoint"))).is_dir()
    ):
        table["network"] = network | {"checkpoint": own}
    return table


def _check(path: Path, settings: Settings, contenders: Sequence[Contender]) -> None:
    if not contenders:
        raise OrthosegError(f"{path} has no model: add a [[model]].")
    if settings.folds < 0 or settings.folds == 1:
        raise OrthosegError(f"{path}: folds is {settings.folds}: give 2 or more.")
    if not settings.folds and not settings.test:
        raise OrthosegError(f"{path} has nothing to score on: set folds, or add a [[test]].")
    if settings.folds and settings.test_share:
        raise OrthosegError(f"{path} has folds and test_share: keep one.")
    check_shares(list(settings.shares.values()))
    for what, values in (
        ("model name", [contender.name for contender in contenders]),
        ("test name", [test.name for test in settings.test] + [FOLDS] * bool(settings.folds)),
        ("seed", settings.seeds),
        *(("scale", contender.scales) for contender in contenders),
        *(("input size", contender.input_sizes) for contender in contenders),
    ):
        if twice := [value for value in values if values.count(value) > 1]:
            raise OrthosegError(f"{path} has the {what} {twice[0]!r} twice: change one.")
    if min(settings.seeds, default=0) < 0:
        raise OrthosegError(f"{path}: seeds must be 0 or more.")
    for contender in contenders:
        where = f"{path}, model {contender.name}"
        if not contender.scales or not all(1 / 16 <= s <= 8 for s in contender.scales):
            raise OrthosegError(f"{where}: give scales from 0.0625 to 8, where 1 is native.")
        if any(size % 32 or not 64 <= size <= 2048 for size in contender.input_sizes):
            raise OrthosegError(f"{where}: input_sizes must be multiples of 32, from 64 to 2048.")
        if contender.input_sizes and contender.scales != (1,):
            raise OrthosegError(f"{where} has scales and input_sizes: keep one.")
        if settings.folds and not contender.recipe.get("data"):
            raise OrthosegError(f"{where} has no [[data]] to divide into folds: add some.")
        if not contender.model:
            for size in contender.input_sizes or (None,):
                parse_recipe(contender.recipe_at(size), where)
