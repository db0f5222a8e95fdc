"""`orthoseg dataset`: labels of any format to COCO, in tiles or patches, split with no leak."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from orthoseg.datasets.classes import (
    class_counts,
    class_coverage,
    class_gini,
    join,
    pool_rare,
    with_classes,
)
from orthoseg.datasets.coco import write_coco
from orthoseg.datasets.records import LabelSet
from orthoseg.datasets.splits import check_shares, parts_by_group
from orthoseg.errors import OrthosegError
from orthoseg.labels.cutting import Cutting
from orthoseg.labels.read import Data, as_pairs, check_options, is_layer, read_labels
from orthoseg.labels.read_mosaic import read_mosaic_labels
from orthoseg.notices import notify
from orthoseg.options.labels import DatasetOptions
from orthoseg.outputs.own_files import replacing
from orthoseg.progress import Progress, silent


@dataclass(frozen=True)
class WrittenSet:
    path: Path
    images: int
    labels_by_class: Mapping[str, int]
    class_coverage: float
    """The share of all the files' classes that have a label in this one."""
    class_gini: float
    """0 where its classes are equally common, and towards 1 where one has all the labels."""


@dataclass(frozen=True)
class DatasetResult:
    files: Sequence[WrittenSet]


def dataset(
    data: Data,
    output: str | Path,
    *,
    progress: Progress = silent,
    **options: Any,
) -> DatasetResult:
    """Write `all.json`, or `train.json`, `val.json` and perhaps `test.json`, into `output`.

    `data` is pairs of images and labels. `options` are the fields of `DatasetOptions`.
    """
    chosen, pairs = DatasetOptions.of(options), as_pairs(data)
    check_options(pairs, chosen)
    share, split_by, seed = chosen.validation_share, chosen.split_by, chosen.seed
    share = 0.2 if share is None and (split_by or chosen.test_share is not None) else share
    check_shares(shares := [each for each in (share, chosen.test_share) if each is not None])
    names = ["train", "val", "test"][: 1 + len(shares)] if shares else ["all"]
    paths = [Path(output) / f"{name}.json" for name in names]
    if not chosen.overwrite and (taken := [path for path in paths if path.exists()]):
        raise OrthosegError(f"{taken[0]} exists. Give another folder with -o, or --overwrite.")
    if len(names) == 2 and (earlier := Path(output, "test.json")).exists():
        text = f"{earlier} is from another split, and may hold training images: do not score on it."
        notify("labels.earlier_test", text)

    cutting = Cutting(chosen.tile_size, chosen.patches, () if split_by == "group" else shares, seed)
    parts: list[Sequence[LabelSet]] = []
    for done, (images, labels) in enumerate(pairs):
        progress("Cutting", done, len(pairs))
        if is_layer(labels):
            ground = read_mosaic_labels(images, labels, chosen)
            progress(ground.note, 0, 0)
            parts.append(cutting.of_mosaic(ground, chosen.resolution))
        else:
            parts.append(
                cutting.of_images(read_labels(images, labels), images, split_by == "ground")
            )

    unsplit = [part[0] for part in parts if len(part) == 1]
    parts = [part for part in parts if len(part) > 1]
    if unsplit:
        parts.append(parts_by_group(join(unsplit), shares, seed=seed))
    sides = [join(side) for side in zip(*parts, strict=True)]
    # Classes are settled for all sides at once, so that their files number them alike.
    everything = pool_rare(_renamed(join(sides), chosen.rename), chosen.min_count)
    images_left = iter(everything.images)
    files = [
        _write(replace(everything, images=tuple(islice(images_left, len(side.images)))), path)
        for path, side in zip(paths, sides, strict=True)
    ]
    return DatasetResult(files)


def _renamed(labels: LabelSet, rename: Mapping[str, str]) -> LabelSet:
    if unknown := set(rename) - set(labels.classes):
        classes_there = ", ".join(labels.classes)
        raise OrthosegError(
            f"--rename names {min(unknown)!r}, but the classes are: {classes_there}."
        )
    classes = dict.fromkeys(rename.get(name, name) for name in labels.classes)
    return with_classes(labels, list(classes), rename)


def _write(labels: LabelSet, path: Path) -> WrittenSet:
    with replacing(path.parent, path.name) as staging:
        write_coco(labels, staging / path.name, path.parent)
    counts = class_counts(labels).sum(axis=0).tolist()
    by_class = dict(zip(labels.classes, counts, strict=True))
    return WrittenSet(
        path, len(labels.images), by_class, class_coverage(counts), class_gini(counts)
    )
