"""Ultralytics' YOLO segmentation networks: built by name, or read from a checkpoint."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from PIL import Image
from torch import nn

from orthoseg.errors import OrthosegError
from orthoseg.networks.settings import YoloSettings


def import_ultralytics() -> Any:
    """Unless told otherwise, it stays off the network, installs nothing and prints nothing."""
    os.environ.setdefault("YOLO_OFFLINE", "true")
    os.environ.setdefault("YOLO_AUTOINSTALL", "false")
    os.environ.setdefault("YOLO_VERBOSE", "false")
    had_threads, open_image = "OMP_NUM_THREADS" in os.environ, Image.open
    try:
        import ultralytics
    except ImportError as error:
        raise OrthosegError(
            f'YOLO needs Ultralytics ({error}): run pip install ".[yolo]" in orthoseg\'s folder.'
        ) from error
    Image.open = open_image  # Its own fails on any bad file for lack of a HEIF plug-in.
    if not had_threads:  # It sets this to 1, which would slow every model loaded later.
        os.environ.pop("OMP_NUM_THREADS", None)
    return ultralytics


def load_checkpoint(path: Path) -> Any:
    """The file is a pickle, so nothing is built from it but tensors and known layers."""
    import_ultralytics()
    from ultralytics.nn import tasks

    # With an older torch, Ultralytics would quietly load the whole pickle.
    if not getattr(getattr(tasks, "_SafeLoad", None), "SUPPORTED", False):
        raise OrthosegError(
            "This Ultralytics or PyTorch is too old to load a checkpoint safely: "
            'run pip install ".[yolo]" in orthoseg\'s folder.'
        )
    try:
        # It rewrites some paths, such as any with an apostrophe, and then looks for them online.
        with patch("ultralytics.utils.downloads.attempt_download_asset", str):
            checkpoint, _ = tasks.torch_safe_load(str(path.absolute()), safe_only=True)
        network = checkpoint.get("ema") or checkpoint["model"]
    except Exception as error:  # A foreign pickle can fail in any way.
        raise OrthosegError(
            f"{path} is damaged, or holds more than Ultralytics' own layers, and was not loaded: "
            "give the best.pt or last.pt that an unmodified Ultralytics wrote."
        ) from error
    if not isinstance(network, tasks.SegmentationModel):
        raise OrthosegError(f"{path} gives no masks: use a YOLO segmentation model (-seg).")
    return network


def _coco_checkpoint(model: str) -> Path:
    """The makers' own weights, which Ultralytics downloads once."""
    from ultralytics.utils import USER_CONFIG_DIR, downloads

    path = USER_CONFIG_DIR / f"{model}.pt"
    if not path.exists():
        with suppress(OSError):
            path = Path(downloads.attempt_download_asset(path))
    if not path.exists():
        raise OrthosegError(
            f"The COCO weights of {model} could not be downloaded: go online once, save them as "
            f"{path}, or set pretrained = false in the recipe."
        )
    return path


class Yolo(nn.Module):
    """`whole` is Ultralytics' network, which `YoloTrainer` trains and `YoloSegmenter` runs."""

    def __init__(
        self, settings: YoloSettings, class_count: int, *, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.settings = settings
        ultralytics = import_ultralytics()
        from ultralytics.nn.tasks import SegmentationModel

        # By its whole path, or a file of that name in the working folder would be taken.
        version, size = settings.model[4:6], settings.model[6]
        shape = ultralytics.utils.ROOT / "cfg" / "models" / version / f"yolo{version}-seg.yaml"
        table = ultralytics.utils.YAML.load(shape) | {"scale": size}
        self.whole: Any = SegmentationModel(table, nc=class_count, verbose=False)
        if pretrained:
            self.whole.load(load_checkpoint(_coco_checkpoint(settings.model)), verbose=False)
