"""One trial of a study: a model at one scale, fold and seed, trained and scored in its own folder.

A folder's name ends in a digest of all that its content depends on. So finished work is found
again, and a change to the study or its labels leads to a new folder.
"""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from hashlib import file_digest, sha256
from itertools import product
from pathlib import Path
from typing import Any

import tomli_w

from orthoseg.datasets.coco import write_coco
from orthoseg.datasets.records import LabelSet
from orthoseg.inputs.layers import split_layer
from orthoseg.json_file import write_json
from orthoseg.labels.read import read_labels
from orthoseg.options.labels import EvaluateOptions
from orthoseg.progress import Cancelled, Progress
from orthoseg.scoring.predictions import LOW_THRESHOLD
from orthoseg.scoring.score import score
from orthoseg.segment.folder import SETTINGS, WEIGHTS, find_folder, read_settings, write_settings
from orthoseg.segment.loading import load_model
from orthoseg.segment.protocol import Segmenter
from orthoseg.segment.rescaled import Fitted, Rescaled
from orthoseg.studies.cost import latency, size
from orthoseg.studies.design import FOLDS, Contender, ScoredSet, Settings, Table
from orthoseg.studies.division import Division, check_fits_a_tile, divide
from orthoseg.studies.summary import scores_of
from orthoseg.teaching.training_set import rescaled_image
from orthoseg.training.card import starting_point
from orthoseg.training.recipe import Recipe, parse_recipe

_FORMAT_VERSION = 1
_TRAINED = "trained.json"


def _named(title: str, *parts: object) -> str:
    digest = sha256(repr((_FORMAT_VERSION, *parts)).encode()).hexdigest()[:10]
    return f"{re.sub(r'[^0-9A-Za-z]+', '-', title)[:32].strip('-')}-{digest}".lstrip("-")


@lru_cache(maxsize=100_000)
def _file_digest(path: Path, size: int, changed_ns: int) -> bytes:
    with path.open("rb") as file:
        return file_digest(file, "sha256").digest()


def _content(labels: str) -> str:
    """A digest of a file or folder of labels."""
    path = Path(labels)
    if not path.exists():
        path, _ = split_layer(labels)
    files = sorted(path.rglob("*")) if path.is_dir() else [path, path.with_suffix(".dbf")]
    found = [(file, file.stat()) for file in files if file.is_file()]
    return sha256(b"".join(_file_digest(f, s.st_size, s.st_mtime_ns) for f, s in found)).hexdigest()


@dataclass(frozen=True)
class Trial:
    """`fold` counts from 1. It is None without cross-validation, as `seed` is for a ready model."""

    settings: Settings
    contender: Contender
    scale: float
    input_px: int | None
    fold: int | None
    seed: int | None
    home: Path
    device: str

    @property
    def title(self) -> str:
        parts = {
            "scale": self.scale if self.scale != 1 else None,
            "input size": self.input_px,
            "fold": self.fold,
            "seed": self.seed,
        }
        return ", ".join(
            [self.contender.name, *(f"{k} {v:g}" for k, v in parts.items() if v is not None)]
        )

    @cached_property
    def folder(self) -> Path:
        recipe, model = self.contender.recipe, self.contender.model
        parts: list[object] = [self.scale, self.seed]
        if model:
            parts.append(load_model(model, self.device).fingerprint)
        elif start := recipe.get("start_from") or recipe.get("backbone_from"):
            parts.append(sha256((find_folder(start) / WEIGHTS).read_bytes()).hexdigest())
        if self.fold:
            parts += [self.fold, self.settings.folds, self.settings.split]
        if self.input_px:
            parts.append(self.input_px)
        if self._is_divided and self.settings.shares:
            parts += [self.settings.shares, self.settings.split]
        if self._is_divided or not model:
            parts += [json.dumps(recipe, sort_keys=True)]
            parts += [_content(source["labels"]) for source in recipe.get("data", ())]
        return self.home / "trials" / _named(self.contender.name, *parts)

    @cached_property
    def tests(self) -> list[tuple[ScoredSet, Path]]:
        """Each with the folder of its scores."""
        tests = [
            (test, self.folder / _named(test.name, asdict(test), _content(test.labels)))
            for test in self.settings.test
        ]
        return [(self._held_out(FOLDS), self.folder / "scores")] * bool(self.fold) + tests

    def rows(self) -> list[dict[str, Any]]:
        """One for each test that has been scored."""
        return [
            {"model": self.contender.name, "scale": self.scale, "input_px": self.input_px}
            | {"data": test.name, "fold": self.fold, "seed": self.seed}
            | json.loads((scores / "row.json").read_bytes())
            | {"folder": scores.relative_to(self.home).as_posix()}
            for test, scores in self.tests
            if (scores / "row.json").exists()
        ]

    def check(self) -> None:
        """Read the labels and divide them, so that a fault shows before any time is spent."""
        if self._is_divided or not self.contender.model:
            fold = self._divided().fold
            if self.input_px:
                check_fits_a_tile(fold, FOLDS)

    def run(self, progress: Progress) -> None:
        """Do what is left. Ctrl-C comes through, after training has saved its checkpoint."""
        model = self.contender.model or self._trained(progress)
        training = {} if self.contender.model else json.loads((self.folder / _TRAINED).read_bytes())
        for test, scores in self.tests:
            if (scores / "row.json").exists():
                continue
            if part := self._unseen_part(test):
                test = replace(self._held_out(test.name), plant_size=test.plant_size)
                write_coco(part, test.labels)
            row = self._score(model, test, scores, progress) | {
                "is_part": bool(part) and not self.fold
            }
            row |= {name: training.get(name) for name in ("start", "steps", "training_minutes")}
            write_json(row, scores / "row.json")
            shutil.rmtree(self.folder / "held-out", ignore_errors=True)

    def _held_out(self, name: str) -> ScoredSet:
        held = self.folder / "held-out"
        return ScoredSet(name, str(held), str(held / "labels.json"))

    @property
    def _is_divided(self) -> bool:
        return bool(self.fold or (self.settings.shares and self.contender.recipe.get("data")))

    @property
    def _recipe(self) -> Recipe:
        table = self.contender.recipe_at(self.input_px)
        if self.contender.model:  # Only the data matter, so the study need set no end.
            table |= {"training": {"steps": 1}, "network": {}}
        return parse_recipe(table, f"The model {self.contender.name}")

    def _divided(self) -> Division:
        return divide(self._recipe, self.settings, self.fold)

    def _unseen_part(self, test: ScoredSet) -> LabelSet | None:
        """What stands in for a test, where training has the rest of its images."""
        if self.fold and test.name == FOLDS:
            return self._divided().fold
        files = [source["labels"] for source in self.contender.recipe.get("data", ())]
        if not self.settings.test_share or test.labels not in files:
            return None
        part = self._divided().test[files.index(test.labels)]
        return part if part.images else None

    def _written_sets(self, sources: Sequence[Table]) -> list[Table]:
        """The recipe's `[[data]]`, pointing at copies that are divided and rescaled."""
        division = self._divided()
        written: list[Table] = []
        only_validates = {"validation": True, "hold_out": []}
        for parts, changes in ((division.kept, {}), (division.validation, only_validates)):
            for source, labels in zip(sources, parts, strict=True):
                if labels.images:
                    file = Path("data", str(len(written)), Path(source["labels"]).name)
                    images = tuple(rescaled_image(image, self.scale) for image in labels.images)
                    write_coco(replace(labels, images=images), self.folder / file)
                    kept = {key: value for key, value in source.items() if key != "images"}
                    written.append(kept | changes | {"labels": file.as_posix()})
        return written

    def _trained(self, progress: Progress) -> Path:
        model, data = self.folder / "model", self.folder / "data"
        if (self.folder / _TRAINED).exists() and (model / SETTINGS).exists():
            return model
        table = self.contender.recipe_at(self.input_px)
        table["training"] = table["training"] | {"seed": self.seed}
        shutil.rmtree(data, ignore_errors=True)
        if self._is_divided or self.scale != 1:
            table |= {"data": self._written_sets(table.get("data", ())), "rare_below": 0}
        self.folder.mkdir(parents=True, exist_ok=True)
        recipe = self.folder / "recipe.toml"
        recipe.write_text(tomli_w.dumps(table), "utf-8")
        from orthoseg.training.from_recipe import train_recipe

        trained = train_recipe(recipe, model, device=self.device, overwrite=True, progress=progress)
        if not trained.finished:
            raise Cancelled
        # The model is to take images at their own size, in which its plants are this wide.
        own = read_settings(model)
        size_px = table.get("plant_size_px") or round(own.plant_size_px / self.scale, 1)
        scale = own.pixel_scale * self.scale
        write_settings(model, replace(own, pixel_scale=scale, plant_size_px=size_px))
        facts = {
            "format_version": _FORMAT_VERSION,
            "start": starting_point(self._recipe).replace("`", ""),
            "steps": trained.steps,
            "training_minutes": trained.minutes,
        }
        write_json(facts, self.folder / _TRAINED)
        shutil.rmtree(data, ignore_errors=True)
        return model

    def _resized(self, segmenter: Segmenter) -> Segmenter:
        """As this trial shows it images. A model trained at a scale applies that itself."""
        if self.input_px:
            return Fitted(segmenter, self.input_px)
        is_swept = self.contender.model and self.contender.scales != (1,)
        return Rescaled(segmenter, self.scale) if is_swept else segmenter

    def _score(
        self, spec: str | Path, test: ScoredSet, scores: Path, progress: Progress
    ) -> dict[str, Any]:
        model = load_model(spec, self.device)
        segmenter, scored = self._resized(model.segmenter), dict[str, Any](model=spec)
        if segmenter is not model.segmenter:
            # As a plug-in, since a general model would choose its own scale and undo this one.
            eager = load_model(spec, self.device, score_threshold=LOW_THRESHOLD).segmenter
            scored = {"model": self._resized(eager), "min_score": model.score_threshold}
        reading = test.options()
        scored |= reading.given() | {"plant_size": test.plant_size, "device": self.device}
        pairs = [(test.images, test.labels)]
        metrics = score(pairs, scores, EvaluateOptions.of(scored), progress).metrics
        images = read_labels(test.images, test.labels, reading).images
        in_torch = load_model(spec, self.device, in_torch=True).segmenter
        return (
            scores_of(metrics)
            | latency(segmenter, images)
            | size(self._resized(in_torch), images)
            | {"backend": model.backend, "labels": metrics["true"]}
            | {name: metrics[name] for name in ("classes_compared", "intervals", "warnings")}
        )


def plan_trials(
    settings: Settings, contenders: Sequence[Contender], home: Path, device: str
) -> Iterator[Trial]:
    """Every model's first trial comes before any model's second, so half a study is of use."""
    folds: Sequence[int | None] = range(1, settings.folds + 1) or [None]
    for (turn, seed), fold, contender in product(
        enumerate(settings.seeds or [None]), folds, contenders
    ):
        if contender.model and turn:
            continue
        own = None if contender.model else seed
        if own is None and not contender.model:
            own = contender.recipe["training"].get("seed", 0)
        for scale, input_px in product(contender.scales, contender.input_sizes or (None,)):
            yield Trial(settings, contender, float(scale), input_px, fold, own, home, device)
