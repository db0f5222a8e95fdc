"""From a trained network to a model folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import count, islice
from math import ceil
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.linalg import LinAlgError

from orthoseg.networks.leafinst.network import LeafInst
from orthoseg.notices import notify
from orthoseg.segment.folder import CARD, GRAPH, WEIGHTS, ModelSettings, write_settings
from orthoseg.segment.leafinst import LeafInstSegmenter
from orthoseg.segment.model import Subject
from orthoseg.training.card import Provenance, card
from orthoseg.training.data import TrainingData
from orthoseg.training.fit import Fit, held_out_scores
from orthoseg.training.log import write_log
from orthoseg.training.output import CHECKPOINT, staging
from orthoseg.training.validation import THRESHOLDS, Score, Scores, validate
from orthoseg.training.verdict import Verdict
from orthoseg.training.weights import half_precision

_INT8_COST_F1 = 0.01
_TYPICAL_PIXELS, _TYPICAL_PIXELS_A_SECOND = (6e5, 5e6), 2000


@dataclass(frozen=True)
class Trained:
    """What `train` returns. The scores are on held-out ground, and None where there was none."""

    folder: Path
    f1: float | None
    count_accuracy: float | None
    finished: bool
    """False if cancelled or paused: the folder then holds the best model so far."""
    expectation: str
    """How well it will count, in a few lines."""
    by_class: Mapping[str, Score]
    improved: bool
    """False where the folder holds the starting model's weights, since training did worse."""
    steps: int
    minutes: float


def typical_crops(data: TrainingData, seconds: float) -> list[NDArray[np.uint8]]:
    """To fit the int8 graph to. A longer training is given more, as its fields vary more."""
    wanted = np.clip(seconds * _TYPICAL_PIXELS_A_SECOND, *_TYPICAL_PIXELS)
    crops = (image.pixels() for step in count() for image in data.sampler[step])
    return list(islice(crops, ceil(wanted / data.sampler.schedule.crop_px**2)))


def _export(
    network: LeafInst, data: TrainingData, scores: Scores | None, subject: Subject, seconds: float
) -> tuple[bytes, str, Scores | None, str]:
    """The graph, its precision, its scores, and why that precision."""
    from orthoseg.segment.onnx_backend import OnnxForward
    from orthoseg.training.export import export_graph

    if scores is None or not scores.whole.true:
        reason = "The graph is float32, since int8 could not be checked."
        return export_graph(network), "float32", scores, reason
    try:
        small = export_graph(network, typical_crops(data, seconds))
    except LinAlgError:  # The training must not be lost for it.
        reason = "The graph is float32, since int8 could not be fitted to these images."
        return export_graph(network), "float32", scores, reason
    segmenter = LeafInstSegmenter(OnnxForward(small), network.settings, data.classes, THRESHOLDS[0])
    rounded = validate(segmenter, data.validation, subject)
    compared = f"F1 is {rounded.merit:.3f} in int8 and {scores.merit:.3f} in float32"
    if scores.merit - rounded.merit < _INT8_COST_F1:
        return small, "int8", rounded, f"The graph is int8: {compared}."
    return export_graph(network), "float32", scores, f"The graph is float32: {compared}."


def finish(
    folder: Path, fit: Fit, data: TrainingData, settings: ModelSettings, provenance: Provenance
) -> Trained:
    """Choose the threshold, export the graph, and write the folder."""
    network, awaits_export = fit.network, False
    weights = half_precision(network)
    scores = fit.scores or held_out_scores(network, data)
    graph, reason = None, ""
    if isinstance(network, LeafInst):
        if find_spec("onnx") and find_spec("onnxruntime"):
            graph, precision, scores, reason = _export(
                network, data, scores, settings.subject, fit.seconds
            )
            settings = replace(settings, graph_precision=precision)
        else:
            awaits_export = True
            text = "No fast graph was exported: repeat the command where ONNX is installed."
            notify("training.no_graph", text)
    if scores and scores.whole.true:
        settings = replace(settings, score_threshold=scores.threshold)
    else:
        scores = None
    device = next(network.parameters()).device.type
    hardware = "a GPU" if device == "cuda" else f"{torch.get_num_threads()} CPU thread(s)"
    effort = f"{fit.steps} steps in {fit.seconds / 60:.1f} minutes, last on {hardware}."
    verdict = Verdict(scores, fit, settings.subject, data.shows_false_finds)

    with staging(folder) as staged:
        (staged / WEIGHTS).write_bytes(weights)
        if graph:
            (staged / GRAPH).write_bytes(graph)
        (staged / CARD).write_text(
            card(settings, provenance, verdict.text, effort, reason), "utf-8"
        )
        write_log(staged, fit.log)
        write_settings(staged, settings)
    if not fit.finished and (folder / CHECKPOINT).exists():
        notify("training.paused", "Training is not finished: the same command goes on from here.")
    elif not awaits_export:
        (folder / CHECKPOINT).unlink(missing_ok=True)
    claimed = verdict.claimed
    return Trained(
        folder,
        claimed.whole.f1 if claimed else None,
        claimed.whole.accuracy.estimate if claimed and claimed.whole.accuracy else None,
        fit.finished,
        verdict.text,
        claimed.by_class if claimed else {},
        not fit.kept_start,
        fit.steps,
        fit.seconds / 60,
    )
