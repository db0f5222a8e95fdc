"""The network that training starts from."""

from collections.abc import Sequence
from dataclasses import replace
from math import log
from pathlib import Path

import torch
from torch import Tensor

from orthoseg.errors import OrthosegError
from orthoseg.networks.build import Network, build_network
from orthoseg.networks.leafinst.afpn import Afpn
from orthoseg.networks.settings import LeafInstSettings, MaskRcnnSettings, TransformerSettings
from orthoseg.segment.folder import SETTINGS, find_folder, read_settings
from orthoseg.segment.torch_backend import load_network
from orthoseg.training.recipe import Recipe

_LEAFINST_CLASSES = "head.classes."
_RCNN_CLASSES = "roi_heads.box_predictor.cls_score."
_RCNN_BY_CLASS = ("roi_heads.box_predictor.", "roi_heads.mask_predictor.mask_fcn_logits.")
"""These layers have rows for the background, and then as many for each class."""


def _for_classes(name: str, old: Tensor, known: Sequence[str], classes: Sequence[str]) -> Tensor:
    """A last layer's weights or biases, with rows for other classes."""
    first = int(name.startswith(_RCNN_BY_CLASS))
    rows = old.unflatten(0, (first + len(known), -1))
    own = dict(zip(known, rows[first:], strict=True))
    new = torch.stack([own.get(each, rows[first:].mean(0)) for each in classes])
    if name in (_LEAFINST_CLASSES + "bias", _RCNN_CLASSES + "bias"):
        new += log(len(known) / len(classes))  # The classes share the odds of a plant.
    return torch.cat((rows[:first], new)).flatten(0, 1)


def continued(folder: Path, classes: Sequence[str]) -> Network:
    """A model folder's network, made ready for `classes`.

    In LeafInst and Mask R-CNN a class keeps its old weights. A new one starts as the mean of the
    old classes, so that it finds plants from the first step. Other last layers start afresh.
    """
    settings = read_settings(folder)
    network = load_network(folder, settings)
    if tuple(classes) == settings.classes:
        return network
    fresh = build_network(settings.network, len(classes), pretrained=False).eval()
    weights = fresh.state_dict()
    for name, old in network.state_dict().items():
        if name.startswith((_LEAFINST_CLASSES, *_RCNN_BY_CLASS)):
            weights[name] = _for_classes(name, old, settings.classes, classes)
        elif old.shape == weights[name].shape:
            weights[name] = old
    fresh.load_state_dict(weights)
    return fresh


def _folder(recipe: Recipe, name: str) -> Path:
    beside = recipe.folder / name
    return find_folder(beside if (beside / SETTINGS).exists() else name)


def _take_backbone(network: Network, folder: Path) -> None:
    """With the AFPN on top of it, where both networks have one."""
    settings, on_resnet = read_settings(folder), (LeafInstSettings, MaskRcnnSettings)
    if not (isinstance(network.settings, on_resnet) and isinstance(settings.network, on_resnet)):
        raise OrthosegError("backbone_from is for LeafInst and Mask R-CNN: use start_from.")
    pair = network, load_network(folder, settings)
    necks = [part for each in pair for part in each.modules() if isinstance(part, Afpn)]
    try:
        own, lent = (each.get_submodule("backbone") for each in pair)
        own.load_state_dict(lent.state_dict())
        if len(necks) == 2:
            necks[0].load_state_dict(necks[1].state_dict())
    except RuntimeError as error:
        raise OrthosegError(
            f"backbone_from: {folder} has another backbone or neck than [network] asks for."
        ) from error


def first_network(
    recipe: Recipe, classes: Sequence[str] | None = None
) -> tuple[Network, tuple[str, ...]]:
    """The network as it is before the recipe's first step, and its classes.

    Without `classes` they are those of `start_from`, or else a single one.
    """
    if recipe.start_from:
        folder = _folder(recipe, recipe.start_from)
        classes = classes or read_settings(folder).classes
        return continued(folder, classes), tuple(classes)
    classes, network = classes or ("plant",), recipe.network
    if isinstance(network, TransformerSettings) and (recipe.folder / network.checkpoint).is_dir():
        network = replace(network, checkpoint=str(recipe.folder / network.checkpoint))
    pretrained = recipe.pretrained and not recipe.backbone_from
    built = build_network(network, len(classes), pretrained=pretrained)
    if recipe.backbone_from:
        _take_backbone(built, _folder(recipe, recipe.backbone_from))
    return built, tuple(classes)
