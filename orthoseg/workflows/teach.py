"""Teach a model a new plant within a time budget."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from orthoseg.datasets.classes import sampling_weights
from orthoseg.datasets.records import LabelledImage, LabelSet
from orthoseg.errors import OrthosegError
from orthoseg.networks.build import torch_device
from orthoseg.segment.folder import ModelSettings, find_folder
from orthoseg.segment.leafinst import LeafInstSegmenter
from orthoseg.segment.loading import load_model
from orthoseg.segment.rescaled import Rescaled
from orthoseg.training.card import Provenance
from orthoseg.training.data import TrainingData
from orthoseg.training.finish import Trained, check_output, finish
from orthoseg.training.fit import Progress, fit
from orthoseg.training.own_outlines import with_own_outlines
from orthoseg.training.recipe import Schedule
from orthoseg.training.sampler import Pool, Sampler
from orthoseg.training.start import continued
from orthoseg.training.trainer import Trainer
from orthoseg.workflows.lessons import Lessons, Pair, prepare

_SCHEDULE = Schedule(
    batch_size=5,
    crop_px=192,
    learning_rate=8e-4,
    backbone_rate=0.4,
    camera_variation=0.6,
    loss_weights=(2.0, 2.0, 0.5, 2.0),
    validations=3,
)
_SCALE = (0.75, 1.33)
_PIXELS_A_MINUTE = 5e6
"""Of labelled ground. Reading and outlining more would leave too little time to learn."""
_FINISHING_S = 12.0


def _outlined(lessons: Lessons, start: Path, device: str, progress: Progress) -> LabelSet:
    """The training images, with the starting model's outlines for their boxes and points."""
    segmenter = load_model(start, device).segmenter
    if isinstance(segmenter, Rescaled):
        segmenter = segmenter.inner
    if not isinstance(segmenter, LeafInstSegmenter):
        raise OrthosegError(f"{start} is a Mask R-CNN, which is too slow to teach: use a recipe.")
    images = []
    for done, image in enumerate(lessons.training):
        progress("Outlining the labels", done, len(lessons.training))
        decoded = replace(image, source=image.pixels())
        images.append(with_own_outlines(segmenter, decoded, lessons.plant_size_px))
    return LabelSet(lessons.classes, tuple(images))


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


def teach(
    pairs: Sequence[Pair],
    folder: Path,
    *,
    minutes: float,
    labelled_area: str | Path | None,
    class_column: str | None,
    start_from: str | Path,
    device: str,
    seed: int,
    overwrite: bool,
    progress: Progress,
    started: float,
) -> Trained:
    """`minutes` count from `started`, on the monotonic clock, and cover all the work."""
    check_output(folder, overwrite=overwrite, resumable=False)
    start, where = find_folder(start_from), torch_device(device)
    lessons = prepare(
        pairs,
        labelled_area=labelled_area,
        class_column=class_column,
        budget_px=_PIXELS_A_MINUTE * min(minutes, 60),
        seed=seed,
    )
    for note in lessons.notes:
        progress(note, 0, 0)
    labels = _outlined(lessons, start, device, progress)
    network = continued(start, lessons.classes)
    left_s = max(60 * minutes - (time.monotonic() - started) - _FINISHING_S, 15 * minutes)
    schedule = replace(_SCHEDULE, minutes=round(left_s / 60, 4), seed=seed)
    sampler = Sampler([Pool(labels, scale=_SCALE, chances=_chances(labels))], schedule)
    data = TrainingData(lessons.classes, sampler, lessons.validation)
    result = fit(Trainer(network, schedule, where), data, progress)

    settings = ModelSettings(
        lessons.classes,
        network.settings,
        plant_size_px=round(lessons.plant_size_px / lessons.pixel_scale, 1),
        resolution_m=lessons.resolution_m,
        pixel_scale=lessons.pixel_scale,
        trained_ground_wkt=lessons.trained_ground_wkt,
    )
    sources = [f"`{Path(marks).name}` on `{Path(images).name}`." for images, marks in pairs]
    if any(label.mask is None for image in lessons.training for label in image.labels):
        sources.append("The outlines of boxes and points are model-labelled.")
    lines = [f"{k} = {json.dumps(v)}" for k, v in asdict(schedule).items() if v is not None]
    recipe = "\n".join(["[training]", *lines])
    provenance = Provenance(f"the model `{start.name}`", [*sources, *lessons.notes], recipe)
    return finish(folder, result, data, settings, provenance)
