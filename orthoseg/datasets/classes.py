"""Classes across label sets: joining them, pooling the rare ones, and balancing the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from orthoseg.datasets.records import LabelSet

OTHER = "Other"


def class_counts(labels: LabelSet) -> NDArray[np.int64]:
    """(images, classes): how many labels of each class each image holds, crowds apart."""
    counts = np.zeros((len(labels.images), len(labels.classes)), np.int64)
    for row, image in zip(counts, labels.images, strict=True):
        np.add.at(row, [label.label for label in image.labels if not label.crowd], 1)
    return counts


def class_coverage(totals: Sequence[int]) -> float:
    """PlantSeg's: the share of the classes that occur at all."""
    return float(np.count_nonzero(totals) / max(len(totals), 1))


def class_gini(totals: Sequence[int]) -> float:
    """From 0, for classes that are equally common, to 1 - 1 / classes where only one occurs."""
    differences = np.abs(np.subtract.outer(totals, totals)).sum()
    return float(differences / max(2 * len(totals) * sum(totals), 1))


def with_classes(
    labels: LabelSet, classes: Sequence[str], renamed: Mapping[str, str] | None = None
) -> LabelSet:
    """The same labels, indexing `classes`, which must hold every name after any renaming."""
    index = [classes.index((renamed or {}).get(name, name)) for name in labels.classes]
    images = (
        replace(image, labels=tuple(replace(one, label=index[one.label]) for one in image.labels))
        for image in labels.images
    )
    return LabelSet(tuple(classes), tuple(images))


def join(sets: Sequence[LabelSet]) -> LabelSet:
    """One set. Classes whose names differ only in case are one class."""
    spelling: dict[str, str] = {}
    renamed = {
        name: spelling.setdefault(name.casefold(), name) for one in sets for name in one.classes
    }
    classes = tuple(spelling.values())
    parts = (with_classes(one, classes, renamed) for one in sets)
    return LabelSet(classes, tuple(image for part in parts for image in part.images))


def pool_rare(labels: LabelSet, min_count: int) -> LabelSet:
    """Classes with fewer than `min_count` labels become one last class, Other, as in SilvaScenes.

    Pool before splitting, so that training and validation agree.
    """
    totals = dict(zip(labels.classes, class_counts(labels).sum(axis=0), strict=True))
    rare = {name: OTHER for name, total in totals.items() if total < min_count}
    if not rare:
        return labels
    rare |= {name: OTHER for name in totals if name.casefold() == OTHER.casefold()}
    return with_classes(labels, [*(name for name in totals if name not in rare), OTHER], rare)


def sampling_weights(labels: LabelSet) -> NDArray[np.float64]:
    """The chance of drawing each image, so that rare classes are seen more. They sum to 1.

    An image weighs as much as its rarest class, and a class the square root of the commonest
    count over its own. The root, as in repeat-factor sampling, keeps a handful of images from
    being all that is seen. An image with no labels weighs 1.
    """
    counts = class_counts(labels)
    totals = np.maximum(counts.sum(axis=0), 1)
    weights = np.where(counts > 0, (totals.max() / totals) ** 0.5, 1.0).max(axis=1)
    return np.asarray(weights / weights.sum(), np.float64)
