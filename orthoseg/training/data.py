"""A recipe's data, read and divided into what trains and what validates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from orthoseg.datasets import loose
from orthoseg.datasets.augment import vary_camera
from orthoseg.datasets.classes import join, pool_rare, sampling_weights
from orthoseg.datasets.coco import read_coco
from orthoseg.datasets.generated.leaves import whole_leaves
from orthoseg.datasets.generated.materials import Materials, bare_ground, sward
from orthoseg.datasets.generated.sprites import cut_outs
from orthoseg.datasets.records import LabelledImage, LabelSet
from orthoseg.errors import OrthosegError
from orthoseg.training.recipe import Recipe, Source
from orthoseg.training.sampler import Pool, Sampler

_DECODED_BUDGET_PX = 400e6
_TEXTURES_PER_SET = 60
_FIELD_PX = 256


@dataclass(frozen=True)
class TrainingData:
    classes: tuple[str, ...]
    sampler: Sampler
    validation: tuple[LabelledImage, ...]
    shows_false_finds: bool = True
    """False where the held-out ground is only a rim around each label."""
    pixel_scale: float = 1.0
    """How much a typical image is enlarged to fit the crops, where they hold whole images."""

    @property
    def typical_size_px(self) -> float:
        """The median plant width in the crops that the network sees."""
        sizes = [label.size_px for n in range(4) for i in self.sampler[n] for label in i.labels]
        return round(float(np.median(sizes)), 1) if sizes else 40.0


def read_source(recipe: Recipe, source: Source) -> LabelSet:
    images = recipe.folder / source.images if source.images else None
    labels = read_coco(recipe.folder / source.labels, images)
    for group in sorted(set(source.hold_out) - {image.group for image in labels.images}):
        raise OrthosegError(f"{source.labels} has no group {group!r} to hold out.")
    has_points = any(label.is_point for image in labels.images for label in image.labels)
    if has_points and not source.point_size_px:
        raise OrthosegError(
            f"{source.labels} holds points: give point_size_px, or train on it with --data."
        )
    return labels


def prepared(image: LabelledImage, source: Source) -> LabelledImage:
    """The image with its labels tightened, excused and resized as its source says."""
    if source.point_size_px:
        image = loose.points_as_boxes(image, source.point_size_px)
    if source.box_scale != 1:
        image = loose.scaled_boxes(image, source.box_scale)
    if source.outline_by_colour:
        image = loose.outlined_by_colour(image)
    if source.partly_labelled:
        image = loose.excusing_green(image)
    return image if source.zoom == 1 else loose.zoomed(image, source.zoom)


def as_one_class(labels: LabelSet, name: str) -> LabelSet:
    images = (
        replace(image, labels=tuple(replace(label, label=0) for label in image.labels))
        for image in labels.images
    )
    return LabelSet((name,), tuple(images))


def as_one_set(recipe: Recipe, sets: Sequence[LabelSet]) -> LabelSet:
    """The recipe's sets in a row, with the classes that it trains."""
    whole = pool_rare(join(sets), recipe.rare_below) if sets else LabelSet(("plant",), ())
    return as_one_class(whole, recipe.single_class) if recipe.single_class else whole


def for_textures(images: Sequence[LabelledImage]) -> Sequence[LabelledImage]:
    """Those whose ground generated fields use."""
    return images[:: -(-len(images) // _TEXTURES_PER_SET)]


def load_data(recipe: Recipe) -> TrainingData:
    """Held-out images give nothing to training: no crop, cut-out or ground."""
    sets = [read_source(recipe, source) for source in recipe.data]
    whole = as_one_set(recipe, sets)
    if recipe.generated.weight and len(whole.classes) > 1:
        raise OrthosegError("Generated fields have no classes: set single_class, or drop them.")
    fits_memory = sum(image.width * image.height for image in whole.images) < _DECODED_BUDGET_PX
    is_fitted = recipe.training.whole_images and bool(whole.images)

    rng, remaining = np.random.default_rng(recipe.training.seed), iter(whole.images)
    pools, validation, sprites, plants = [], [], [], []
    grounds: list[NDArray[np.uint8]] = []
    swards: list[NDArray[np.uint8]] = []
    for source, labels in zip(recipe.data, sets, strict=True):
        images = []
        for image in (prepared(next(remaining), source) for _ in labels.images):
            if source.validation or image.group in source.hold_out:
                to_fit = recipe.training.crop_px / max(image.width, image.height)
                validation.append(loose.zoomed(image, to_fit) if is_fitted else image)
            else:
                decode = fits_memory and source.weight
                images.append(replace(image, source=image.pixels()) if decode else image)
        if source.validation:
            continue
        if not images:
            raise OrthosegError(f"{source.labels} leaves no image to train on.")
        if source.cut_outs and recipe.subject == "leaves":
            plants += [replace(i, source=i.pixels()) for i in images if len(i.labels) > 3]
            sprites.append(whole_leaves(images))
        elif source.cut_outs:
            sprites.append(cut_outs(images, rng))
        if source.ground:
            grounds += map(bare_ground, for_textures(images))
        if source.sward:
            swards += map(sward, for_textures(images))
        if source.weight:
            own = LabelSet(whole.classes, tuple(images))
            chances = sampling_weights(own) if recipe.training.balance_classes else None
            pools.append(Pool(own, source.weight, source.scale, chances, source.crop))
    materials = Materials([found for found in sprites if found], grounds, plants, swards)
    sampler = Sampler(pools, recipe.training, recipe.generated, materials, recipe.subject)
    for index in range(recipe.generated.validation_fields):
        own_rng = np.random.default_rng((recipe.training.seed, index, 1))
        field = sampler.scene(own_rng, _FIELD_PX)
        validation.append(replace(field, source=vary_camera(own_rng, field.pixels(), 1.0)))
    sides = [max(image.width, image.height) for image in whole.images]
    scale = recipe.training.crop_px / float(np.median(sides)) if is_fitted else 1.0
    return TrainingData(whole.classes, sampler, tuple(validation), pixel_scale=scale)
