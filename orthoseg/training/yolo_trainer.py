"""Ultralytics' own trainer behind `Trainer`: its mosaics, loss, optimiser, schedule and average.

Validation and checkpoints stay ours, so that nothing is pickled.
"""

import sys
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import chain, islice, repeat
from math import ceil, isfinite
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from orthoseg.errors import OrthosegError
from orthoseg.networks.build import Network
from orthoseg.networks.yolo import import_ultralytics
from orthoseg.progress import Progress
from orthoseg.training.data import TrainingData
from orthoseg.training.recipe import Schedule
from orthoseg.training.sampler import Sampler
from orthoseg.training.trainer import Trainer
from orthoseg.training.yolo_data import write_crops, zoom_range

_USUAL_EPOCHS = 100
_FEWEST_EPOCH_STEPS = 10
_GUESSED_STEPS_A_MINUTE = 400
_USUAL_COLOUR_CHANGES = {"hsv_h": 0.015, "hsv_s": 0.7, "hsv_v": 0.4}


class _Epochs:
    """A loader cut into epochs of a set length.

    Ultralytics counts its warm-up, decay and last mosaics in epochs. A run of minutes would pass
    over its data too few times for that.
    """

    def __init__(self, loader: Any, steps: int) -> None:
        self._loader, self._steps = loader, steps

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Iterator[Any]:
        return islice(chain.from_iterable(repeat(self._loader)), self._steps)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


def _arguments(schedule: Schedule, device: torch.device) -> dict[str, Any]:
    """A recipe's `[training]` in Ultralytics' words. What is not here is at its default."""
    colours = {k: min(v * schedule.camera_variation, 1) for k, v in _USUAL_COLOUR_CHANGES.items()}
    on_gpu = device.type == "cuda"
    return colours | {
        "imgsz": schedule.crop_px,
        "batch": schedule.batch_size,
        "nbs": schedule.batch_size,  # By default it would step once in 64 images.
        "optimizer": schedule.optimiser,
        "lr0": schedule.learning_rate,
        "weight_decay": schedule.weight_decay,
        "cos_lr": schedule.decay == "cosine",
        "freeze": schedule.frozen_parts,
        "fliplr": 0.5 * schedule.mirror,
        "seed": schedule.seed,
        "device": device.type,
        "amp": schedule.mixed_precision and on_gpu,
        # A spawned loader would run the user's script again.
        "workers": 8 if on_gpu and sys.platform == "linux" else 0,
        # As it sets this itself where it chooses AdamW.
        **({"warmup_bias_lr": 0.0} if schedule.optimiser == "adamw" else {}),
        **dict.fromkeys(("val", "save", "plots", "deterministic"), False),
        "patience": 0,
    }


def _library_trainer(network: Any, data: TrainingData, arguments: dict[str, Any]) -> Any:
    """Set up and ready to train `network`, on the folder of images `arguments["data"]`."""
    from ultralytics.models.yolo.segment import SegmentationTrainer

    schedule = data.sampler.schedule
    steps = schedule.steps or _GUESSED_STEPS_A_MINUTE * (schedule.minutes or 0)
    epoch_steps = max(_FEWEST_EPOCH_STEPS, round(steps / _USUAL_EPOCHS))

    class Offline(SegmentationTrainer):
        def get_dataset(self) -> dict[str, Any]:
            """Its own would download a font."""
            names = dict(enumerate(data.classes))
            folders = dict.fromkeys(("train", "val"), self.args.data)
            return folders | {"names": names, "nc": len(names), "channels": 3}

        def get_dataloader(self, *given: Any, **named: Any) -> Any:
            if named["mode"] != "train":
                return self.train_loader
            return _Epochs(super().get_dataloader(*given, **named), epoch_steps)

        def validate(self) -> tuple[dict[str, float], float]:
            return {}, 0.0

    threads = torch.get_num_threads()
    # The first would report to services online, and the second would download a model.
    with (
        patch("ultralytics.utils.callbacks.add_integration_callbacks"),
        patch("ultralytics.engine.trainer.check_amp", return_value=True),
    ):
        trainer: Any = Offline(overrides=arguments)
        trainer.model = network
        trainer._setup_train()
    torch.set_num_threads(threads)
    # Setting up is done, and collecting garbage after each of many short epochs is slow.
    for step in ("_setup_train", "_clear_memory", "save_model", "final_eval"):
        setattr(trainer, step, lambda *_: None)
    return trainer


class YoloTrainer(Trainer):
    """`folder` is for its crops, and must last as long as the training."""

    def __init__(
        self,
        network: Network,
        data: TrainingData,
        device: torch.device,
        folder: Path,
        progress: Progress,
    ) -> None:
        import_ultralytics()
        self.schedule, self.device = data.sampler.schedule, device
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        arguments = _arguments(self.schedule, device) | {
            "model": "network.yaml",  # Never read, since it is handed the network.
            "data": str(write_crops(data.sampler, folder, progress)),
            "scale": zoom_range(data.sampler),
            "project": str(folder),
        }
        self.averaged = deepcopy(network).eval()
        self._library = _library_trainer(network.whole.requires_grad_(), data, arguments)
        self.averaged.whole, self.optimiser = self._library.ema.ema, self._library.optimizer
        self.step, self.seconds = 0, 0.0

    def run(self, sampler: Sampler, goes_on: Callable[[dict[str, float]], bool]) -> None:
        library, started = self._library, time.monotonic() - self.seconds

        def after_step(_: Any) -> None:
            self.step, self.seconds = self.step + 1, time.monotonic() - started
            losses = {name: float(loss) for name, loss in library.loss_items.items()}
            if not isfinite(library.loss.item()):
                raise OrthosegError(f"The loss diverged at step {self.step}: lower learning_rate.")
            library.stop = not goes_on({"loss": sum(losses.values())} | losses)
            library.stop |= self.progress >= 1

        library.start_epoch = self.step // len(library.train_loader)
        library.ema.updates = self.step
        library.model.criterion = library.model.init_criterion()
        library.model.criterion.updates = library.start_epoch
        library.add_callback("on_train_epoch_start", self._plan_epochs)
        library.add_callback("on_train_batch_end", after_step)
        if self.progress < 1:
            library.train()

    def _plan_epochs(self, library: Any) -> None:
        """As its own `time` setting does, which can neither pause nor go on from a checkpoint."""
        if self.progress:
            steps = self.step / self.progress
        else:
            steps = self.schedule.steps or _USUAL_EPOCHS * len(library.train_loader)
        # This epoch is never its last, since the schedule's end stops it.
        epochs = max(ceil(steps / len(library.train_loader)), library.epoch + 2)
        library.epochs = library.args.epochs = epochs
        library._setup_scheduler()
        library.scheduler.last_epoch = library.epoch - 1
