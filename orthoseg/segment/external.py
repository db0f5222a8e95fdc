"""Models that are no model folder of ours: a YOLO checkpoint, or a folder from transformers."""

import json
from hashlib import file_digest, sha256
from pathlib import Path

from orthoseg.errors import OrthosegError
from orthoseg.networks.settings import Mask2FormerSettings
from orthoseg.segment.folder import SETTINGS
from orthoseg.segment.model import Model
from orthoseg.segment.protocol import Segmenter

_CONFIG, _PREPARATION = "config.json", "preprocessor_config.json"
_MASK2FORMER_THRESHOLD = 0.5
"""That of transformers' own post-processing."""


def is_checkpoint(spec: object) -> bool:
    """Whether `spec` names a YOLO checkpoint: a pickle, which no user's file may name."""
    return (
        isinstance(spec, str | Path)
        and Path(spec).suffix.lower() == ".pt"
        and not Path(spec).is_dir()
    )


def is_external(spec: str | Path) -> bool:
    path = Path(spec)
    return is_checkpoint(spec) or ((path / _CONFIG).is_file() and not (path / SETTINGS).exists())


def load_external(path: Path, device: str, threshold: float | None) -> Model:
    """On a device that is "cpu" or "cuda". None is the library's usual threshold."""
    if not path.exists():  # Ultralytics would download some names.
        raise OrthosegError(f"There is no file {path}: check the checkpoint's path.")
    segmenter: Segmenter
    if path.is_dir():
        threshold = _MASK2FORMER_THRESHOLD if threshold is None else threshold
        segmenter = _mask2former(path, device, threshold)
        files = sorted([*path.glob("*.json"), *path.glob("*.safetensors")])
    else:
        from orthoseg.networks.yolo import load_checkpoint
        from orthoseg.segment.yolo import USUAL_THRESHOLD, YoloSegmenter

        threshold = USUAL_THRESHOLD if threshold is None else threshold
        network = load_checkpoint(path).to(device)
        classes = [str(network.names[n]) for n in range(len(network.names))]
        segmenter, files = YoloSegmenter(network, classes, threshold), [path]
    digest = sha256(repr(threshold).encode())
    for file in files:
        with file.open("rb") as opened:
            file_digest(opened, lambda: digest)
    return Model(
        segmenter,
        name=path.resolve().name,
        fingerprint=digest.hexdigest()[:16],
        backend=f"torch {device}",
        is_plug_in=False,
        score_threshold=threshold,
    )


def _mask2former(folder: Path, device: str, threshold: float) -> Segmenter:
    from orthoseg.networks.mask2former import Mask2Former
    from orthoseg.segment.torch_backend import torch_segmenter

    try:
        names = json.loads((folder / _CONFIG).read_bytes()).get("id2label")
        classes = (
            [str(names[str(n)]) for n in range(len(names))] if names else ["LABEL_0", "LABEL_1"]
        )
        stated = folder / _PREPARATION
        preparation = dict(json.loads(stated.read_bytes())) if stated.is_file() else {}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise OrthosegError(f"{folder} has damaged settings ({error}): copy it again.") from error
    network = Mask2Former(
        Mask2FormerSettings(checkpoint=str(folder)), len(classes), pretrained=True
    )
    scale = network.backbone.standardise
    for buffer, key, unchanged in ((scale.mean, "image_mean", 0), (scale.std, "image_std", 1)):
        values = preparation.get(key) if preparation.get("do_normalize", True) else unchanged
        if values is not None:
            buffer.copy_(255 * buffer.new_tensor(values).view(1, -1, 1, 1))
    return torch_segmenter(network.eval().to(device), classes, threshold)
