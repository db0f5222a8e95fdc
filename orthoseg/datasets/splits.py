"""Training, validation and test sets that share no group and no pixel."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from orthoseg.datasets.classes import class_counts
from orthoseg.datasets.crops import Window, crop, crop_label, paint
from orthoseg.datasets.records import LabelledImage, LabelSet
from orthoseg.errors import OrthosegError

_TRIES = 32
Whole = TypeVar("Whole")


def group_of(image: LabelledImage) -> str:
    """An image with no group is a group of its own."""
    return image.name if image.group is None else image.group


def in_parts(
    whole: Whole, shares: Sequence[float], split: Callable[[Whole, float], Sequence[Whole]]
) -> list[Whole]:
    """What is left for training, and then a part for each of `shares`, which are of the whole."""
    check_shares(shares)
    held: list[Whole] = []
    left = 1.0
    for share in reversed(shares):
        whole, part = split(whole, share / left)
        held.insert(0, part)
        left -= share
    return [whole, *held]


def parts_by_group(labels: LabelSet, shares: Sequence[float], *, seed: int = 0) -> list[LabelSet]:
    """As `in_parts`, with no group divided."""
    if 1 < (groups := len(set(map(group_of, labels.images)))) <= len(shares):
        raise OrthosegError(
            f"Training, validation and test need three groups of images, and there are {groups}: "
            "add images of another group, or drop the test share."
        )
    return in_parts(labels, shares, partial(split_by_group, seed=seed))


def split_by_group(
    labels: LabelSet, share: float = 0.2, *, seed: int = 0
) -> tuple[LabelSet, LabelSet]:
    """Training and validation. Whole groups are held out, with about `share` of every class."""
    check_share(share)
    names, member_of = np.unique([group_of(image) for image in labels.images], return_inverse=True)
    if len(names) < 2:
        raise OrthosegError(
            "The images are all of one group, so none can be held out: split by ground instead."
        )
    counts = np.zeros((len(names), len(labels.classes) + 1))
    np.add.at(counts, member_of, np.c_[class_counts(labels), np.ones(len(labels.images))])
    counts = counts[:, counts.any(axis=0)]
    counts /= counts.sum(axis=0)

    rng, options = np.random.default_rng(seed), []
    for _ in range(_TRIES):
        order = rng.permutation(len(names))
        held = np.cumsum(counts[order], axis=0)[:-1]
        # A class that training never sees is worse than any imbalance.
        error = ((held - share) ** 2 + 10 * np.isclose(held, 1)).sum(axis=1)
        options.append((error.min(), order[: error.argmin() + 1]))
    is_held = np.isin(member_of, min(options, key=lambda option: option[0])[1])
    train, validation = (
        replace(labels, images=tuple(labels.images[i] for i in np.flatnonzero(side)))
        for side in (~is_held, is_held)
    )
    return train, validation


def split_by_ground(labels: LabelSet, share: float = 0.2) -> tuple[LabelSet, LabelSet]:
    """Training and validation, for a few large images: each gives up a strip at its far end.

    A plant on the cut belongs to the side that holds its centre. On the other side its pixels
    are not `complete`.
    """
    check_share(share)
    train, validation = [], []
    for image in labels.images:
        centres = np.array([label.box for label in image.labels]).reshape(-1, 2, 2).mean(axis=1)
        size = image.width, image.height
        axis = int(np.argmax(np.ptp(centres, axis=0) if len(centres) > 1 else size))
        along = centres[:, axis]
        cut = np.quantile(along, 1 - share) if len(along) > 1 else (1 - share) * size[axis]
        if len(along) > 1 and along.min() < cut:
            cut = (along[along < cut].max() + along[along >= cut].min()) / 2
        at = int(np.clip(round(cut), 1, size[axis] - 1))
        near = (0, 0, size[0], at) if axis else (0, 0, at, size[1])
        far = (0, at, *size) if axis else (at, 0, *size)
        train.append(_side(image, near, (along < at).tolist()))
        validation.append(_side(image, far, (along >= at).tolist()))
    return replace(labels, images=tuple(train)), replace(labels, images=tuple(validation))


def _side(image: LabelledImage, window: Window, owned: list[bool]) -> LabelledImage:
    own = tuple(label for label, mine in zip(image.labels, owned, strict=True) if mine)
    part = crop(replace(image, labels=own), window)
    complete = np.ones((part.height, part.width), bool) if part.complete is None else part.complete
    for label, mine in zip(image.labels, owned, strict=True):
        if not mine and (stray := crop_label(label, window)):
            paint(complete, stray, False)
    return replace(part, complete=None if complete.all() else complete)


def check_share(share: float) -> None:
    if not 0 < share < 1:
        raise OrthosegError(f"The share to hold out is {share}: give one between 0 and 1.")


def check_shares(shares: Sequence[float]) -> None:
    for share in shares:
        check_share(share)
    if sum(shares) >= 1:
        raise OrthosegError("The validation and test shares leave nothing to train on: lower them.")
