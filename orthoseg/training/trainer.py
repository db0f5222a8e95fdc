"""Optimisation: one step at a time, with a running average of the weights and a checkpoint."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import count
from math import cos, isfinite, pi
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils.data import DataLoader

from orthoseg.datasets.records import LabelledImage
from orthoseg.errors import OrthosegError
from orthoseg.networks.build import Network
from orthoseg.notices import notify
from orthoseg.training.output import staging
from orthoseg.training.recipe import Schedule
from orthoseg.training.sampler import Sampler
from orthoseg.validation import check_version

_CHECKPOINT_VERSION = 1
_WARM_UP, _STEADY = 0.02, 0.45


def _optimiser(network: Any, schedule: Schedule) -> torch.optim.Optimizer:
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
    backbone = set(network.backbone.parameters())
    for parameter in network.parameters():
        if parameter.requires_grad:
            key = (parameter in backbone, parameter.ndim > 1)
            groups.setdefault(key, []).append(parameter)
    settings = [
        {
            "params": parameters,
            "peak": schedule.learning_rate * (schedule.backbone_rate if in_backbone else 1),
            "weight_decay": schedule.weight_decay * decays,
        }
        for (in_backbone, decays), parameters in groups.items()
    ]
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(settings, momentum=0.9)
    return torch.optim.AdamW(settings, betas=(0.9, 0.99), fused=True)


def _half_type(device: torch.device) -> torch.dtype | None:
    """The type for mixed precision, where it pays.

    With AVX-512's bfloat16 a step takes a third less on AMD's cores, which alone have SSE4a, and a
    third more on Intel's.
    """
    if device.type == "cuda":
        return torch.float16
    has: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # older torch does not say
    return torch.bfloat16 if has.get("avx512_bf16") and has.get("sse4a") else None


def _unchanged(batch: Any) -> Any:
    return batch


def _started(batches: DataLoader[Any]) -> Iterator[Any]:
    """A spawned loader would run the user's script again, and needs nothing from it."""
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        return iter(batches)
    finally:
        sys.modules["__main__"] = script


class Trainer:
    """`averaged` is the network to validate and keep."""

    def __init__(self, network: Network, schedule: Schedule, device: torch.device) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.schedule, self.device = schedule, device
        network.backbone.freeze(schedule.frozen_parts)  # type: ignore[union-attr, operator]
        self.averaged = deepcopy(network).eval().requires_grad_(False)
        network.train()
        for module in network.modules():
            is_norm = isinstance(module, nn.BatchNorm2d)
            if is_norm and (schedule.freeze_norms or not module.weight.requires_grad):
                module.eval()
        self.optimiser = _optimiser(network, schedule)
        self.half = _half_type(device) if schedule.mixed_precision else None
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.half is torch.float16)
        self.step, self.seconds = 0, 0.0

    @property
    def _learning(self) -> list[Any]:
        """What a checkpoint's optimiser state depends on."""
        return [self.schedule.optimiser, self.schedule.frozen_parts]

    @property
    def progress(self) -> float:
        """From 0 to 1, by steps or by time, whichever is further on."""
        steps, minutes = self.schedule.steps, self.schedule.minutes
        return max(self.step / steps if steps else 0, self.seconds / 60 / minutes if minutes else 0)

    def steps(self, sampler: Sampler) -> Iterator[dict[str, float]]:
        """Train to the schedule's end, giving each step's losses. The caller's time counts."""
        workers = min(12, torch.get_num_threads()) if self.device.type == "cuda" else 0
        batches: DataLoader[Any] = DataLoader(
            sampler,  # type: ignore[arg-type]
            batch_size=None,
            sampler=count(self.step),
            collate_fn=_unchanged,
            num_workers=workers,
            multiprocessing_context="spawn" if workers else None,
        )
        started = time.monotonic() - self.seconds
        for batch in _started(batches):
            self.seconds = time.monotonic() - started
            if self.progress >= 1:
                return
            yield self._learn(batch)

    def run(self, sampler: Sampler, goes_on: Callable[[dict[str, float]], bool]) -> None:
        """Train for as long as the schedule lasts and `goes_on`, which gets each step's losses."""
        for losses in self.steps(sampler):
            if not goes_on(losses):
                break

    def _rate(self) -> float:
        """The share of the peak learning rate."""
        done = self.progress
        if self.schedule.decay == "halving":
            return min(0.01 + done / 0.05, 0.5 ** ((done > 2 / 3) + (done > 4 / 5)))
        warming = min(max(done / _WARM_UP, 0.05), (self.step + 1) / 10)
        if self.schedule.decay == "cosine":
            return min(warming, 0.01 + 0.99 * (1 + cos(pi * done)) / 2)
        return min(warming, 1.0, 0.02 + (1 - done) / (1 - _STEADY))

    def _learn(self, batch: Sequence[LabelledImage]) -> dict[str, float]:
        torch.manual_seed(self.schedule.seed * 1_000_003 + self.step)
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak"] * self._rate()
        pixels = torch.from_numpy(np.stack([image.pixels() for image in batch])).to(self.device)
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            losses = self.network.losses(pixels.permute(0, 3, 1, 2).float(), batch)
        weights = dict(
            zip(("class", "box", "centerness", "mask"), self.schedule.loss_weights, strict=True)
        )
        weights["naming"] = self.schedule.naming_share * weights["class"]
        total = torch.stack([loss * weights.get(name, 1) for name, loss in losses.items()]).sum()
        if not isfinite(total.item()):
            if self.half is None:
                raise OrthosegError(f"The loss diverged at step {self.step}: lower learning_rate.")
            self._leave_half_precision()
            return self._learn(batch)
        self.optimiser.zero_grad()
        self.scaler.scale(total).backward()
        self.scaler.unscale_(self.optimiser)
        nn.utils.clip_grad_norm_(self.network.parameters(), 5.0)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.step += 1
        self._average()
        return {"loss": total.item()} | {name: loss.item() for name, loss in losses.items()}

    def _leave_half_precision(self) -> None:
        """The scaler mends only gradients. After a NaN loss it would skip every step, silently."""
        notify("device.float32", "Half precision failed here, so training goes on in float32.")
        self.half, self.scaler = None, torch.amp.GradScaler(self.device.type, enabled=False)
        # The NaN has also gone into the running statistics of the normalisation layers.
        for own, mean in zip(self.network.buffers(), self.averaged.buffers(), strict=True):
            own.copy_(own.where(own.isfinite(), mean))

    @torch.no_grad()
    def _average(self) -> None:
        share = max(1 / 300, 10 / (self.step + 9))  # looks back over a tenth of the steps so far
        current = self.network.state_dict()
        for name, mean in self.averaged.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(current[name], share)

    def save(self, path: Path, best: Network, notes: dict[str, Any]) -> None:
        """Write a checkpoint whole or not at all. `notes` come back from `restore`."""
        parts = {"network": self.network.state_dict(), "averaged": self.averaged.state_dict()}
        parts["best"] = best.state_dict()
        parts |= {
            str(index): state for index, state in self.optimiser.state_dict()["state"].items()
        }
        tensors = {
            f"{part}/{name}": tensor.detach().cpu().contiguous()
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        facts = {"format_version": _CHECKPOINT_VERSION, "step": self.step, "seconds": self.seconds}
        text = json.dumps(facts | {"learning": self._learning, "notes": notes})
        with staging(path.parent) as staged:
            save_file(tensors, staged / path.name, {"facts": text})

    def restore(self, path: Path, best: Network) -> dict[str, Any]:
        """Go on from a checkpoint, whose best weights so far go into `best`."""
        with safe_open(path, "pt") as opened:
            facts = json.loads(opened.metadata()["facts"])
        check_version(facts["format_version"], _CHECKPOINT_VERSION, path)
        if facts["learning"] != self._learning:
            raise OrthosegError(f"{path} has another optimiser or frozen_parts: use a new folder.")
        parts: dict[str, dict[str, torch.Tensor]] = {}
        for key, tensor in load_file(path).items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor
        try:
            self.network.load_state_dict(parts.pop("network"))
            self.averaged.load_state_dict(parts.pop("averaged"))
            best.load_state_dict(parts.pop("best"))
        except RuntimeError as error:
            raise OrthosegError(
                f"{path} belongs to another network: train into a new folder."
            ) from error
        parameters = [p for group in self.optimiser.param_groups for p in group["params"]]
        # The fused optimiser needs its moments laid out in memory as their parameters are.
        state = {
            int(index): {
                name: torch.empty_like(parameters[int(index)]).copy_(value)
                if value.ndim
                else value.clone()
                for name, value in moments.items()
            }
            for index, moments in parts.items()
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        self.step, self.seconds = facts["step"], facts["seconds"]
        notes: dict[str, Any] = facts["notes"]
        return notes
