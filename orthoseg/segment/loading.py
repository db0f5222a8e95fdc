"""`--model` to a model that is ready to run, on the fastest back end at hand."""

import ctypes
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import cast

from orthoseg.errors import OrthosegError
from orthoseg.networks.settings import LeafInstSettings
from orthoseg.segment.external import is_external, load_external
from orthoseg.segment.folder import (
    GRAPH,
    ModelSettings,
    find_folder,
    fingerprint,
    read_settings,
)
from orthoseg.segment.leafinst import LeafInstSegmenter
from orthoseg.segment.model import Model
from orthoseg.segment.protocol import Segmenter
from orthoseg.segment.rescaled import Rescaled
from orthoseg.segment.rescoring import Refined

GREENNESS = "greenness"
GPU_BATCH = 16


def is_factory(spec: object) -> bool:
    """Whether `spec` reads `module:Factory`. A Windows drive letter does not."""
    return isinstance(spec, str) and re.fullmatch(r"\w[\w.]+:\w+", spec) is not None


def load_model(
    spec: str | Path | Segmenter,
    device: str = "auto",
    *,
    score_threshold: float | None = None,
    in_torch: bool = False,
) -> Model:
    """A bundled model's name, a folder, a YOLO checkpoint, `module:Factory` or a segmenter.

    `score_threshold` replaces the model's own, if it has one. `in_torch` passes over its graph.
    """
    if is_factory(spec):
        return _plug_in(_from_factory(str(spec)), str(spec))
    if not isinstance(spec, str | Path):
        return _plug_in(spec, type(spec).__qualname__)
    if spec == GREENNESS:
        return _greenness()
    if is_external(spec):
        return load_external(Path(spec), _device(device), score_threshold)
    folder = find_folder(spec, [GREENNESS])
    settings = read_settings(folder)
    if score_threshold is not None and settings.rules:
        last = replace(settings.rules[-1], threshold=score_threshold)
        settings = replace(settings, rules=(*settings.rules[:-1], last))
    elif score_threshold is not None:
        settings = replace(settings, score_threshold=score_threshold)
    device = _device(device)
    is_exported = device == "cpu" and bool(settings.graph_precision) and not in_torch
    segmenter, rest = (
        _exported(folder, settings) if is_exported else (_in_torch(folder, settings, device), None)
    )
    if settings.pixel_scale != 1:
        segmenter = Rescaled(segmenter, settings.pixel_scale)
    threshold = settings.score_threshold
    for rule in settings.rules:
        segmenter, threshold = Refined(segmenter, rule), rule.threshold
    return Model(
        segmenter,
        name=folder.resolve().name,
        fingerprint=fingerprint(folder, settings),
        backend=f"onnxruntime {settings.graph_precision}" if is_exported else f"torch {device}",
        is_plug_in=False,
        is_thread_safe=is_exported,
        subject=settings.subject,
        plant_size_px=settings.plant_size_px,
        resolution_m=settings.resolution_m,
        any_resolution=settings.any_resolution,
        score_threshold=threshold,
        batch_size=GPU_BATCH if device == "cuda" else 1,
        note=settings.note,
        trained_ground_wkt=settings.trained_ground_wkt,
        source=str(spec if folder != Path(spec) else folder.resolve()),
        rest=rest,
    )


def _may_have_gpu() -> bool:
    """Ask NVIDIA's driver, since importing torch to find out takes seconds."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def _device(asked: str) -> str:
    if asked == "cpu" or (asked == "auto" and not _may_have_gpu()):
        return "cpu"
    from orthoseg.networks.build import torch_device

    return torch_device(asked).type


def _greenness() -> Model:
    from orthoseg.segment.greenness import PLANT_PX, Greenness

    return replace(
        _plug_in(Greenness(), GREENNESS),
        backend="opencv",
        is_plug_in=False,
        plant_size_px=PLANT_PX,
        any_resolution=True,
        note="This model counts all green patches, weeds too. It is best with --plant-size.",
    )


def _exported(folder: Path, settings: ModelSettings) -> tuple[Segmenter, Callable[[], None]]:
    from orthoseg.segment.onnx_backend import OnnxForward

    try:
        forward = OnnxForward((folder / GRAPH).read_bytes())
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise OrthosegError(
            f"{folder / GRAPH} cannot be loaded ({error}): copy the model again."
        ) from error
    network = cast(LeafInstSettings, settings.network)  # No other network is exported.
    segmenter = LeafInstSegmenter(forward, network, settings.classes, settings.score_threshold)
    return segmenter, forward.rest


def _in_torch(folder: Path, settings: ModelSettings, device: str) -> Segmenter:
    from orthoseg.segment.torch_backend import load_network, torch_segmenter

    network = load_network(folder, settings).to(device)
    return torch_segmenter(network, settings.classes, settings.score_threshold)


def _from_factory(spec: str) -> Segmenter:
    module, name = spec.split(":")
    # A console script, unlike `python -m`, does not look in the folder that it was started from.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        factory = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise OrthosegError(f"The model {spec} cannot be imported: {error}.") from error
    segmenter: Segmenter = factory()
    return segmenter


def _plug_in(segmenter: Segmenter, name: str) -> Model:
    classes = getattr(segmenter, "classes", None)
    if not callable(getattr(segmenter, "segment", None)) or not classes or isinstance(classes, str):
        raise OrthosegError(f"{name} is no Segmenter: it needs `segment` and a list of `classes`.")
    # Its code is all that can be seen of a plug-in; edits to it must not be mixed into a rerun.
    source = Path(getattr(sys.modules.get(type(segmenter).__module__), "__file__", None) or "")
    code = source.read_bytes() if source.is_file() else b""
    return Model(
        segmenter, name, sha256(repr((name, list(classes))).encode() + code).hexdigest()[:16]
    )
