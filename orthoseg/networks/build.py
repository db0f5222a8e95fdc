"""Settings in, network out."""

from typing import TYPE_CHECKING, TypeAlias

import torch

from orthoseg.errors import OrthosegError
from orthoseg.networks.leafinst.network import LeafInst
from orthoseg.networks.settings import LeafInstSettings, NetworkSettings

if TYPE_CHECKING:
    from orthoseg.networks.mask_rcnn import MaskRcnn

Network: TypeAlias = "LeafInst | MaskRcnn"


def build_network(settings: NetworkSettings, class_count: int, *, pretrained: bool) -> Network:
    """`pretrained` starts the backbone from ImageNet weights, which timm downloads once."""
    if isinstance(settings, LeafInstSettings):
        return LeafInst(settings, class_count, pretrained=pretrained)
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
