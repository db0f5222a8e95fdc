"""A recipe's images, divided into what a trial learns from and what it is scored on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from orthoseg.datasets.records import LabelSet
from orthoseg.datasets.splits import group_of, parts_by_group
from orthoseg.errors import OrthosegError
from orthoseg.studies.design import Settings
from orthoseg.studies.folds import assign_folds
from orthoseg.training.data import as_one_set, read_source
from orthoseg.training.recipe import Recipe

_TILE_PX = 1024


@dataclass(frozen=True)
class Division:
    """With the classes that the recipe trains. A list has a part for each of the recipe's sets."""

    kept: list[LabelSet]
    validation: list[LabelSet]
    test: list[LabelSet]
    fold: LabelSet


def divide(recipe: Recipe, settings: Settings, fold: int | None) -> Division:
    """Images that the recipe validates on stay with it, so none is scored that chose weights."""
    sets = [read_source(recipe, source) for source in recipe.data]
    whole = as_one_set(recipe, sets)
    places = [(n, at) for n, labels in enumerate(sets) for at in range(len(labels.images))]
    images = dict(zip(places, whole.images, strict=True))
    free = [
        (n, at)
        for n, at in places
        if recipe.data[n].weight
        and not recipe.data[n].validation
        and images[n, at].group not in recipe.data[n].hold_out
    ]

    def part(chosen: Iterable[tuple[int, int]]) -> LabelSet:
        return replace(whole, images=tuple(images[place] for place in chosen))

    uses = dict.fromkeys(places, "kept")
    if fold:
        folds = assign_folds(part(free), settings.folds, grouped=settings.split == "grouped")
        uses |= {place: "fold" for place, own in zip(free, folds, strict=True) if own + 1 == fold}
    # Set by set, and by its own classes, so that a set has the same test part in every recipe.
    for n, labels in enumerate(sets):
        left = [at for own, at in free if own == n and uses[own, at] == "kept"]
        if left and settings.shares:
            held = _held_out(labels, left, settings, recipe.data[n].labels)
            uses |= {(n, at): use for at, use in held.items()}
    kept, validation, test = (
        [part(p for p in places if p[0] == n and uses[p] == use) for n in range(len(sets))]
        for use in ("kept", "validation", "test")
    )
    return Division(kept, validation, test, part(p for p in places if uses[p] == "fold"))


def _held_out(
    labels: LabelSet, indexes: Sequence[int], settings: Settings, name: str
) -> dict[int, str]:
    """The images that go to validation or the test, with which of the two."""
    grouped = settings.split == "grouped"
    groups = {at: group_of(labels.images[at]) if grouped else str(at) for at in indexes}
    if (count := len(set(groups.values()))) <= len(settings.shares):
        remedy = ', or set split = "stratified"' if grouped else ""
        raise OrthosegError(
            f"{name} has {count} {'group' if grouped else 'image'}(s), too few for training and "
            f"{' and '.join(settings.shares)}: add images{remedy}."
        )
    images = tuple(replace(labels.images[at], group=group) for at, group in groups.items())
    _, *parts = parts_by_group(replace(labels, images=images), list(settings.shares.values()))
    use_of = {i.group: use for use, p in zip(settings.shares, parts, strict=True) for i in p.images}
    return {at: use_of[group] for at, group in groups.items() if group in use_of}


def check_fits_a_tile(labels: LabelSet, name: str) -> None:
    """For scoring at an input size: a larger image would be cut up before it was resized."""
    if large := [image for image in labels.images if max(image.width, image.height) > _TILE_PX]:
        raise OrthosegError(
            f"input_sizes are for images of up to {_TILE_PX:,} px, and {large[0].name} of {name} "
            "is larger: use scales, or cut patches with orthoseg dataset."
        )
