"""A whole training run: validate now and then, keep the best, and survive interruption."""

import time
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from orthoseg.errors import OrthosegError
from orthoseg.networks.build import Network
from orthoseg.progress import Progress
from orthoseg.segment.torch_backend import torch_segmenter
from orthoseg.training.data import TrainingData
from orthoseg.training.log import Row
from orthoseg.training.trainer import Trainer
from orthoseg.training.validation import THRESHOLDS, validate

_LOG_STEPS = 10
_CHECKPOINT_SECONDS = 60
_NOISE_F1 = 0.02
"""A later network replaces the best unless it is clearly worse: held-out sets are small."""


@dataclass
class Fit:
    """`network` is the best so far. `finished` is false after Ctrl-C or a pause."""

    network: Network
    best_f1: float = 0.0
    log: list[Row] = field(default_factory=list)
    steps: int = 0
    seconds: float = 0.0
    finished: bool = False
    interrupted: bool = False


def _judge(fit: Fit, trainer: Trainer, data: TrainingData) -> None:
    f1 = 0.0
    if data.validation:
        segmenter = torch_segmenter(trainer.averaged, data.classes, THRESHOLDS[0])
        f1 = validate(segmenter, data.validation, data.sampler.subject).f1
        fit.log.append({"step": trainer.step, "seconds": trainer.seconds, "f1": f1})
    if f1 >= fit.best_f1 - _NOISE_F1:
        fit.network.load_state_dict(trainer.averaged.state_dict())
        fit.best_f1 = max(f1, fit.best_f1)


def fit(
    trainer: Trainer,
    data: TrainingData,
    progress: Progress,
    checkpoint: Path | None = None,
    pause_after_s: float = float("inf"),
) -> Fit:
    """Train from `checkpoint` if it exists, to the schedule's end, a pause, or Ctrl-C."""
    result = Fit(deepcopy(trainer.averaged))
    if checkpoint and checkpoint.exists():
        notes = trainer.restore(checkpoint, result.network)
        if tuple(notes["classes"]) != data.classes:
            raise OrthosegError(f"{checkpoint} was trained on other classes: use a new folder.")
        result.best_f1, result.log = notes["best_f1"], notes["log"]

    def save() -> None:
        if checkpoint:
            notes = {"classes": data.classes, "best_f1": result.best_f1, "log": result.log}
            trainer.save(checkpoint, result.network, notes)

    rounds = trainer.schedule.validations
    judged = int(trainer.progress * rounds)
    started = saved = time.monotonic()
    recent: list[Row] = []
    try:
        for losses in trainer.steps(data.sampler):
            recent.append(losses)
            if trainer.step % _LOG_STEPS == 1:
                means = {k: float(np.mean([row[k] for row in recent if k in row])) for k in losses}
                result.log.append({"step": trainer.step, "seconds": trainer.seconds} | means)
                recent = []
            if judged < int(trainer.progress * rounds) < rounds:
                judged = int(trainer.progress * rounds)
                _judge(result, trainer, data)
            if time.monotonic() - saved > _CHECKPOINT_SECONDS:
                save()
                saved = time.monotonic()
            progress("Training", int(100 * trainer.progress), 100)
            if time.monotonic() - started > pause_after_s:
                break
    except KeyboardInterrupt:
        if not trainer.step:
            raise
        result.interrupted = True
    result.finished = trainer.progress >= 1
    save()
    _judge(result, trainer, data)
    result.steps, result.seconds = trainer.step, trainer.seconds
    return result
