"""The network that training starts from."""

from collections.abc import Sequence
from dataclasses import replace
from math import log
from pathlib import Path

import torch

from orthoseg.networks.build import Network, build_network
from orthoseg.networks.settings import Mask2FormerSettings
from orthoseg.segment.folder import SETTINGS, find_folder, read_settings
from orthoseg.segment.torch_backend import load_network
from orthoseg.training.recipe import Recipe

_CLASS_LAYER = "head.classes."


def continued(folder: Path, classes: Sequence[str]) -> Network:
    """A model folder's network, made ready for `classes`.

    In LeafInst a class keeps its old weights. A new one starts as the mean of the old classes, so
    that it finds plants from the first step. Other networks' last layers start afresh.
    """
    settings = read_settings(folder)
    network = load_network(folder, settings)
    if tuple(classes) == settings.classes:
        return network
    fresh = build_network(settings.network, len(classes), pretrained=False).eval()
    weights = fresh.state_dict()
    for name, old in network.state_dict().items():
        if name.startswith(_CLASS_LAYER):
            known = dict(zip(settings.classes, old, strict=True))
            weights[name] = torch.stack([known.get(each, old.mean(0)) for each in classes])
            if name.endswith("bias"):  # The classes share the odds of a plant between them.
                weights[name] += log(len(old) / len(classes))
        elif old.shape == weights[name].shape:
            weights[name] = old
    fresh.load_state_dict(weights)
    return fresh


def first_network(
    recipe: Recipe, classes: Sequence[str] | None = None
) -> tuple[Network, tuple[str, ...]]:
    """The network as it is before the recipe's first step, and its classes.

    Without `classes` they are those of `start_from`, or else a single one.
    """
    if recipe.start_from:
        beside = recipe.folder / recipe.start_from
        folder = find_folder(beside if (beside / SETTINGS).exists() else recipe.start_from)
        classes = classes or read_settings(folder).classes
        return continued(folder, classes), tuple(classes)
    classes, network = classes or ("plant",), recipe.network
    if isinstance(network, Mask2FormerSettings) and (recipe.folder / network.checkpoint).is_dir():
        network = replace(network, checkpoint=str(recipe.folder / network.checkpoint))
    return build_network(network, len(classes), pretrained=recipe.pretrained), tuple(classes)
