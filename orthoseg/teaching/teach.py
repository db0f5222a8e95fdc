"""Teach a model a new plant within a time budget."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from orthoseg.datasets.classes import sampling_weights
from orthoseg.datasets.records import Label, LabelledImage, LabelSet
from orthoseg.errors import OrthosegError
from orthoseg.labels.read import Pair
from orthoseg.networks.build import torch_device
from orthoseg.networks.settings import LeafInstSettings, MaskRcnnSettings, NetworkSettings
from orthoseg.options.labels import TrainOptions
from orthoseg.progress import Progress
from orthoseg.segment.folder import ModelSettings, find_folder, read_settings
from orthoseg.segment.leafinst import LeafInstSegmenter
from orthoseg.segment.loading import load_model
from orthoseg.teaching.training_set import (
    TrainingSet,
    UserLabels,
    prepare,
    read_user_labels,
    united_wkt,
)
from orthoseg.training.card import Provenance
from orthoseg.training.data import TrainingData
from orthoseg.training.finish import Trained, finish
from orthoseg.training.fit import Fit, fit, from_model
from orthoseg.training.output import check_output
from orthoseg.training.own_outlines import with_own_outlines
from orthoseg.training.recipe import Schedule
from orthoseg.training.sampler import Pool, Sampler
from orthoseg.training.start import continued
from orthoseg.training.trainer import Trainer

_SCHEDULE = Schedule(
    batch_size=6,
    crop_px=160,
    learning_rate=1.2e-3,
    # The bundled backbone's weights are large, and barely move at the other layers' rate.
    backbone_rate=2.5,
    camera_variation=0.6,
    loss_weights=(2.0, 2.0, 0.5, 2.0),
    naming_share=0.5,
    validations=3,
)
_SCALE = (0.7, 1.45)
_CROWDING = 0.65
_GIANT = 1.6
"""Times the width that nine labels in ten stay under."""
_PIXELS_A_MINUTE = 5e6
"""Of labelled ground. Reading and outlining more would leave too little time to learn."""
_FINISHING_S = 13.0
_TRIAL_SHARE, _TOLD_APART = 0.25, 0.8


def _outlined(training_set: TrainingSet, start: Path, device: str, progress: Progress) -> LabelSet:
    """The training images, with the starting model's outlines for their boxes and points.

    Only LeafInst has an opinion at every place, so a bundled one stands in for Mask R-CNN.
    """
    settings = read_settings(start)
    if not isinstance(settings.network, LeafInstSettings):
        start = find_folder("leaves" if settings.subject == "leaves" else "plants")
    segmenter = load_model(start, device).segmenter
    while hasattr(segmenter, "inner"):  # a model may be rescaled, refined or both
        segmenter = segmenter.inner
    leafinst = cast(LeafInstSegmenter, segmenter)
    images = []
    for done, image in enumerate(training_set.training):
        progress("Outlining the labels", done, len(training_set.training))
        decoded = replace(image, source=image.pixels())
        images.append(with_own_outlines(leafinst, decoded, training_set.plant_size_px))
    return LabelSet(training_set.classes, _without_giants(images))


def _without_giants(images: Sequence[LabelledImage]) -> tuple[LabelledImage, ...]:
    """The odd plant that dwarfs the rest becomes unknown ground.

    It would teach that a mass of foliage is one plant, and so hide every patch of closed canopy.
    """
    sizes = [label.size_px for image in images for label in image.labels]
    limit_px = _GIANT * np.percentile(sizes, 90) if sizes else 0

    def marked(label: Label) -> Label:
        return replace(label, crowd=True) if label.size_px > limit_px else label

    return tuple(replace(image, labels=tuple(map(marked, image.labels))) for image in images)


def _chances(labels: LabelSet) -> np.ndarray:
    """Images count by their labels and by their labelled ground, and more for rare classes."""

    def ground_px(image: LabelledImage) -> int:
        return image.width * image.height if image.complete is None else int(image.complete.sum())

    counts = np.array([len(image.labels) for image in labels.images])
    areas = np.array([ground_px(image) for image in labels.images])
    chances = (2 * counts / max(counts.sum(), 1) + areas / max(areas.sum(), 1)) * sampling_weights(
        labels
    )
    return np.asarray(chances / chances.sum())


@dataclass(frozen=True)
class Teaching:
    """The model to teach, where, and until when on the monotonic clock."""

    start: Path
    device: str
    minutes: float
    ends: float
    seed: int
    progress: Progress


def _begin(
    teaching: Teaching, user_labels: UserLabels
) -> tuple[TrainingSet, TrainingData, Trainer, Fit]:
    training_set = prepare(user_labels, _PIXELS_A_MINUTE * min(teaching.minutes, 60), teaching.seed)
    labels = _outlined(training_set, teaching.start, teaching.device, teaching.progress)
    network = continued(teaching.start, training_set.classes)
    schedule = replace(_SCHEDULE, minutes=teaching.minutes, seed=teaching.seed)
    sampler = Sampler(
        [Pool(labels, scale=_SCALE, chances=_chances(labels), crowding=_CROWDING)], schedule
    )
    only_margins = not user_labels.sets and all(
        ground.only_margins for ground in user_labels.grounds
    )
    data = TrainingData(training_set.classes, sampler, training_set.validation, not only_margins)
    device = torch_device(teaching.device)
    start = from_model(network.to(device), data)
    left_s = max(teaching.ends - time.monotonic() - _FINISHING_S, 15 * teaching.minutes)
    return (
        training_set,
        data,
        Trainer(network, replace(schedule, minutes=left_s / 60), device),
        start,
    )


def _learn(teaching: Teaching, user_labels: UserLabels) -> tuple[TrainingSet, TrainingData, Fit]:
    """Where look-alikes stand among the labels, first try taking them for background.

    Weeds and tufts can be told from the labelled plants on held-out ground. Unlabelled plants of
    the same kind cannot, and then training starts again without that ground. Plants that are just
    hard to learn have a low F1 too, but there the surest detections are labelled ones.
    """
    told_apart = False
    if wider := user_labels.widened():
        teaching.progress("Checking whether unlabelled look-alikes are background", 0, 0)
        training_set, data, trainer, result = _begin(teaching, wider)
        pause_after_s = 60 * _TRIAL_SHARE * teaching.minutes
        result = fit(trainer, data, teaching.progress, result, pause_after_s=pause_after_s)
        if result.interrupted:
            return training_set, data, result
        if scores := result.scores:
            told_apart = max(scores.whole.f1, scores.surest_precision) >= _TOLD_APART
    if not told_apart:
        training_set, data, trainer, result = _begin(teaching, user_labels)
    for note in training_set.notes:
        teaching.progress(note, 0, 0)
    return training_set, data, fit(trainer, data, teaching.progress, result)


def _is_quick(network: NetworkSettings) -> bool:
    is_compact_rcnn = isinstance(network, MaskRcnnSettings) and network.is_compact
    return is_compact_rcnn or isinstance(network, LeafInstSettings)


def teach(
    teaching: Teaching, pairs: Sequence[Pair], folder: Path, options: TrainOptions
) -> Trained:
    """Read the labels, train, and write the model folder."""
    check_output(folder, overwrite=options.overwrite, resumable=False)
    start = read_settings(teaching.start)
    if not _is_quick(start.network):
        raise OrthosegError(
            f"{teaching.start} is no LeafInst model or compact Mask R-CNN, and other networks are "
            "too slow to teach: use a recipe."
        )
    training_set, data, result = _learn(teaching, read_user_labels(pairs, options))
    settings = ModelSettings(
        training_set.classes,
        result.network.settings,
        start.subject,
        plant_size_px=round(training_set.plant_size_px / training_set.pixel_scale, 1),
        resolution_m=training_set.resolution_m,
        pixel_scale=training_set.pixel_scale,
        trained_ground_wkt=united_wkt([training_set.trained_ground_wkt, start.trained_ground_wkt]),
    )
    sources = [
        f"`{Path(user_labels).name}` on `{Path(images).name}`." for images, user_labels in pairs
    ]
    if any(label.mask is None for image in training_set.training for label in image.labels):
        sources.append("The outlines of boxes and points are model-labelled.")
    lines = [
        f"{k} = {json.dumps(v)}" for k, v in asdict(data.sampler.schedule).items() if v is not None
    ]
    recipe = "\n".join(["[training]", *lines])
    provenance = Provenance(
        f"the model `{teaching.start.name}`", [*sources, *training_set.notes], recipe
    )
    return finish(folder, result, data, settings, provenance)
