"""A label set from formats that give each label its class by name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.datasets.shapes import DEFAULT_CLASS

NamedLabels = tuple[LabelledImage, Sequence[tuple[str, Label]]]


def number_classes(found: Iterable[NamedLabels]) -> LabelSet:
    """Classes are in name order. Names that differ only in case or outer spaces are one."""
    images = list(found)
    spelling: dict[str, str] = {}
    proper = {
        name: spelling.setdefault(name.strip().casefold(), name.strip() or DEFAULT_CLASS)
        for _, labels in images
        for name, _ in labels
    }
    classes = sorted(set(proper.values()), key=str.casefold) or [DEFAULT_CLASS]
    numbered = (
        replace(
            image,
            labels=tuple(replace(one, label=classes.index(proper[name])) for name, one in labels),
        )
        for image, labels in images
    )
    return LabelSet(tuple(classes), tuple(numbered))
