"""Settings in, network out."""

import warnings
from typing import TYPE_CHECKING, TypeAlias

import torch

from orthoseg.errors import OrthosegError
from orthoseg.networks.leafinst.network import LeafInst
from orthoseg.networks.settings import (
    LeafInstSettings,
    Mask2FormerSettings,
    NetworkSettings,
    RfDetrSettings,
    YoloSettings,
)
from orthoseg.notices import notify

if TYPE_CHECKING:
    from orthoseg.networks.mask2former import Mask2Former
    from orthoseg.networks.mask_rcnn import MaskRcnn
    from orthoseg.networks.rf_detr import RfDetr
    from orthoseg.networks.yolo import Yolo

Network: TypeAlias = "LeafInst | MaskRcnn | Mask2Former | RfDetr | Yolo"


def build_network(settings: NetworkSettings, class_count: int, *, pretrained: bool) -> Network:
    """`pretrained` starts from ImageNet weights, or the library's checkpoint: one download."""
    if isinstance(settings, LeafInstSettings):
        return LeafInst(settings, class_count, pretrained=pretrained)
    if isinstance(settings, Mask2FormerSettings):
        from orthoseg.networks.mask2former import Mask2Former

        return Mask2Former(settings, class_count, pretrained=pretrained)
    if isinstance(settings, RfDetrSettings):
        from orthoseg.networks.rf_detr import RfDetr

        return RfDetr(settings, class_count, pretrained=pretrained)
    if isinstance(settings, YoloSettings):
        from orthoseg.networks.yolo import Yolo

        return Yolo(settings, class_count, pretrained=pretrained)
    from orthoseg.networks.mask_rcnn import MaskRcnn

    return MaskRcnn(settings, class_count, pretrained=pretrained)


def torch_device(name: str) -> torch.device:
    """The device for "auto", "cpu" or "cuda"."""
    if name not in ("auto", "cpu", "cuda"):
        raise OrthosegError(f"device is {name!r}: use auto, cpu or cuda.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        build = "" if torch.version.cuda else ", as this is its build for CPUs"
        raise OrthosegError(f"PyTorch finds no CUDA GPU here{build}: use --device cpu.")
    try:
        _try_gpu()
    except Exception as error:  # CUDA's first call fails with errors that share no narrower base.
        cause = str(error).strip().partition("\n")[0]
        fault = f"PyTorch {torch.__version__} cannot use this GPU ({cause})"
        remedy = "install a build of PyTorch that supports the card"
        if name == "cuda":
            raise OrthosegError(f"{fault}: use --device cpu, or {remedy}.") from error
        notify("device.unusable", f"{fault}, so the CPU is used. For more speed, {remedy}.")
        return torch.device("cpu")
    return torch.device("cuda")


def _try_gpu() -> None:
    """`is_available` is also true of a card for which this PyTorch has no code, or that is full."""
    with warnings.catch_warnings(action="ignore"):
        ones = torch.ones(1, 8, 8, 8, device="cuda")
        # cuDNN and cuBLAS each have their own list of cards, and an error shows only on waiting.
        (torch.conv2d(ones, ones) @ ones[..., :1, :]).sum().item()
