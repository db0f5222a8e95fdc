"""A whole training run: validate now and then, keep the best, and survive interruption."""

import time
from copy import deepcopy
from dataclasses import dataclass, field
from math import sqrt
from pathlib import Path

import numpy as np

from orthoseg.errors import OrthosegError
from orthoseg.networks.build import Network
from orthoseg.progress import Progress
from orthoseg.segment.torch_backend import torch_segmenter
from orthoseg.training.data import TrainingData
from orthoseg.training.log import Row
from orthoseg.training.trainer import Trainer
from orthoseg.training.validation import THRESHOLDS, Scores, validate

_LOG_STEPS = 10
_CHECKPOINT_SECONDS = 60
_IN_CHECKPOINT = ("best_f1", "start_f1", "kept_step", "log")
_LEAST_NOISE_F1 = 0.02


@dataclass
class Fit:
    """`network` is the best so far. `finished` is false after Ctrl-C or a pause."""

    network: Network
    best_f1: float = 0.0
    start_f1: float | None = None
    """That of the model that training started from, which a later network must reach."""
    kept_step: int = 0
    """The step that `network` is from."""
    scores: Scores | None = None
    """Those of `network`, where it was validated in this process."""
    log: list[Row] = field(default_factory=list)
    steps: int = 0
    seconds: float = 0.0
    finished: bool = False
    interrupted: bool = False

    @property
    def kept_start(self) -> bool:
        return self.start_f1 is not None and not self.kept_step


def held_out_scores(network: Network, data: TrainingData) -> Scores | None:
    if not data.validation:
        return None
    segmenter = torch_segmenter(network, data.classes, THRESHOLDS[0])
    return validate(segmenter, data.validation, data.sampler.subject)


def from_model(network: Network, data: TrainingData) -> Fit:
    """The start of a fit that keeps `network` as it is unless training does as well."""
    result = Fit(deepcopy(network).eval().requires_grad_(False))
    result.scores = held_out_scores(result.network, data)
    if result.scores and result.scores.whole.true:
        result.start_f1 = result.best_f1 = result.scores.merit
        result.log.append({"step": 0, "seconds": 0, "f1": result.start_f1})
    return result


def _noise_f1(scores: Scores | None) -> float:
    """Two standard errors of a share. A later network replaces the best unless it is so much worse.

    Held-out sets are small, and a half-trained network that leads by luck does worse elsewhere.
    """
    true = scores.whole.true if scores else 0
    return max(_LEAST_NOISE_F1, 1 / sqrt(max(true, 1)))


def _judge(fit: Fit, trainer: Trainer, data: TrainingData) -> None:
    f1 = 0.0
    if scores := held_out_scores(trainer.averaged, data):
        f1 = scores.merit
        fit.log.append({"step": trainer.step, "seconds": trainer.seconds, "f1": f1})
    if f1 >= max(fit.best_f1 - _noise_f1(scores), fit.start_f1 or 0):
        fit.network.load_state_dict(trainer.averaged.state_dict())
        fit.best_f1, fit.kept_step, fit.scores = max(f1, fit.best_f1), trainer.step, scores


def fit(
    trainer: Trainer,
    data: TrainingData,
    progress: Progress,
    so_far: Fit | None = None,
    checkpoint: Path | None = None,
    pause_after_s: float = float("inf"),
) -> Fit:
    """Go on from `so_far` or `checkpoint` to the schedule's end, a pause, or Ctrl-C."""
    result = so_far or Fit(deepcopy(trainer.averaged))
    if checkpoint and checkpoint.exists():
        notes = trainer.restore(checkpoint, result.network)
        if tuple(notes["classes"]) != data.classes:
            raise OrthosegError(f"{checkpoint} was trained on other classes: use a new folder.")
        result.best_f1, result.log = notes["best_f1"], notes["log"]
        result.start_f1, result.kept_step = notes.get("start_f1"), notes.get("kept_step", 0)

    def save() -> None:
        if checkpoint:
            notes = {name: getattr(result, name) for name in _IN_CHECKPOINT}
            trainer.save(checkpoint, result.network, notes | {"classes": data.classes})

    rounds = trainer.schedule.validations
    judged = int(trainer.progress * rounds)
    started = saved = time.monotonic()
    recent: list[Row] = []

    def goes_on(losses: Row) -> bool:
        nonlocal judged, saved
        recent.append(losses)
        if trainer.step % _LOG_STEPS == 1:
            means = {k: float(np.mean([row[k] for row in recent if k in row])) for k in losses}
            result.log.append({"step": trainer.step, "seconds": trainer.seconds} | means)
            recent.clear()
        if judged < int(trainer.progress * rounds) < rounds:
            judged = int(trainer.progress * rounds)
            _judge(result, trainer, data)
        if time.monotonic() - saved > _CHECKPOINT_SECONDS:
            save()
            saved = time.monotonic()
        progress("Training", int(100 * trainer.progress), 100)
        return time.monotonic() - started <= pause_after_s

    try:
        trainer.run(data.sampler, goes_on)
    except KeyboardInterrupt:
        if not trainer.step:
            raise
        result.interrupted = True
    result.finished = trainer.progress >= 1
    save()
    _judge(result, trainer, data)
    result.steps, result.seconds = trainer.step, trainer.seconds
    return result
