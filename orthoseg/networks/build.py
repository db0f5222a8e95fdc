"""Settings in, network out."""

from typing import TYPE_CHECKING, TypeAlias

import torch

from orthoseg.errors import OrthosegError
from orthoseg.networks.leafinst.network import LeafInst
from orthoseg.networks.settings import LeafInstSettings, Mask2FormerSettings, NetworkSettings

if TYPE_CHECKING:
    from orthoseg.networks.mask2former import Mask2Former
    from orthoseg.networks.mask_rcnn import MaskRcnn

Network: TypeAlias = "LeafInst | MaskRcnn | Mask2Former"


def build_network(settings: NetworkSettings, class_count: int, *, pretrained: bool) -> Network:
    """`pretrained` starts from ImageNet weights, or Mask2Former's checkpoint: one download."""
    if isinstance(settings, LeafInstSettings):
        return LeafInst(settings, class_count, pretrained=pretrained)
    if isinstance(settings, Mask2FormerSettings):
        from orthoseg.networks.mask2former import Mask2Former

        return Mask2Former(settings, class_count, pretrained=pretrained)
    from orthoseg.networks.mask_rcnn import MaskRcnn

    return MaskRcnn(settings, class_count, pretrained=pretrained)


def torch_device(name: str) -> torch.device:
    """The device for "auto", "cpu" or "cuda"."""
    if name not in ("auto", "cpu", "cuda"):
        raise OrthosegError(f"device is {name!r}: use auto, cpu or cuda.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise OrthosegError("PyTorch finds no CUDA GPU here: use --device cpu.")
    return torch.device("cpu")
