"""Train as a recipe or a pack says."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from orthoseg.networks.build import torch_device
from orthoseg.networks.settings import RfDetrSettings, YoloSettings
from orthoseg.progress import Progress, silent
from orthoseg.segment.folder import ModelSettings
from orthoseg.training.card import Provenance, starting_point
from orthoseg.training.data import load_data
from orthoseg.training.finish import Trained, finish
from orthoseg.training.fit import fit, from_model
from orthoseg.training.output import CHECKPOINT, check_output
from orthoseg.training.pack import unpack
from orthoseg.training.recipe import Recipe, read_recipe
from orthoseg.training.start import continued, first_network
from orthoseg.training.trainer import Trainer
from orthoseg.training.weights import blend


def _provenance(recipe: Recipe) -> Provenance:
    data = []
    for source in recipe.data:
        uses = {
            "training": source.weight and not source.validation,
            "cut-outs": source.cut_outs,
            "ground textures": source.ground or source.sward,
            "validation": source.validation or source.hold_out,
        }
        name = "/".join(Path(source.labels).parts[-2:])
        data.append(
            f"`{name}`, for {', '.join(k for k in uses if uses[k])}. {source.credit}".strip()
        )
    if recipe.generated.weight:
        held_out = recipe.generated.validation_fields
        data.append(f"Generated fields{f', {held_out} of them for validation' * bool(held_out)}.")
    return Provenance(starting_point(recipe), data, recipe.text)


def train_recipe(
    path: Path,
    folder: Path,
    *,
    minutes: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> Trained:
    """Train, or go on from the folder's checkpoint. `minutes` pauses at a checkpoint."""
    check_output(folder, overwrite=overwrite, resumable=True)
    where = torch_device(device)
    with TemporaryDirectory() as scratch:
        is_pack = path.suffix.lower() == ".zip"
        recipe, packed_start = unpack(path, Path(scratch)) if is_pack else (read_recipe(path), None)
        data = load_data(recipe)
        torch.manual_seed(recipe.training.seed)
        resuming = (folder / CHECKPOINT).exists()  # then nothing need be downloaded
        if packed_start:
            network = continued(packed_start, data.classes)
        else:
            wanted = replace(recipe, pretrained=False) if resuming else recipe
            network, _ = first_network(wanted, data.classes)
        if isinstance(network.settings, RfDetrSettings):
            network.settings = replace(network.settings, window_px=recipe.training.crop_px)
        recipe.training.check_suits(network.settings)
        trainer: Trainer
        if isinstance(network.settings, YoloSettings):
            from orthoseg.training.yolo_trainer import YoloTrainer

            trainer = YoloTrainer(network, data, where, Path(scratch, "yolo"), progress)
        else:
            trainer = Trainer(network, recipe.training, where)
        folder.mkdir(parents=True, exist_ok=True)
        first = deepcopy(trainer.averaged) if recipe.start_share else None
        start = from_model(trainer.averaged, data) if recipe.start_from and not resuming else None
        pause_after_s = 60 * (minutes or float("inf"))
        result = fit(trainer, data, progress, start, folder / CHECKPOINT, pause_after_s)
        if first:
            blend(result.network, first, recipe.start_share)
            result.scores = None
        settings = ModelSettings(
            data.classes,
            network.settings,
            recipe.subject,
            plant_size_px=recipe.plant_size_px or round(data.typical_size_px / data.pixel_scale, 1),
            pixel_scale=data.pixel_scale,
            any_resolution=recipe.any_resolution,
            note=recipe.note,
        )
        return finish(folder, result, data, settings, _provenance(recipe))
