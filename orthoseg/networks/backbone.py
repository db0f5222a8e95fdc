"""The ResNet or ResNeXt trunk of LeafInst and Mask R-CNN."""

import timm
import torch
from torch import Tensor, nn

from orthoseg.errors import OrthosegError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Standardise(nn.Module):
    """RGB in 0-255 to what ImageNet weights expect."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        for key, values in (("mean", IMAGENET_MEAN), ("std", IMAGENET_STD)):
            self.register_buffer(key, 255 * torch.tensor(values).view(1, 3, 1, 1), False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class Backbone(nn.Module):
    """(N, 3, H, W) RGB in 0-255 to the stem's map (stride 2) and one map per stage."""

    def __init__(self, name: str, stages: int, *, pretrained: bool, pool: bool = True) -> None:
        super().__init__()
        if not name.startswith(("resnet", "resnext")) or not timm.is_model(name):
            raise OrthosegError(
                f"backbone {name!r} is not a timm ResNet or ResNeXt: try resnet18.a1_in1k."
            )
        try:
            resnet = timm.create_model(name, pretrained=pretrained)
        except (OSError, RuntimeError) as error:
            raise OrthosegError(
                f"The ImageNet weights of {name} could not be loaded ({error}): "
                "go online once, or set pretrained = false in the recipe."
            ) from error
        part = resnet.get_submodule
        self.stem = nn.Sequential(part("conv1"), part("bn1"), part("act1"))
        self.pool = part("maxpool") if pool else nn.Identity()
        self.stages = nn.ModuleList(part(f"layer{n + 1}") for n in range(stages))
        described = timm.models.FeatureInfo(resnet.feature_info, tuple(range(stages + 1)))  # type: ignore[arg-type]
        self.channels: list[int] = described.channels()  # type: ignore[assignment]
        self.standardise: nn.Module = Standardise()

    def freeze(self, parts: int) -> None:
        """Stop the stem and the first `parts` - 1 stages from learning.

        They work at the highest resolution, so this saves much of a training step.
        """
        for part in [self.stem, *self.stages][:parts]:
            part.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(self.standardise(images))]
        current = self.pool(maps[0])
        for stage in self.stages:
            current = stage(current)
            maps.append(current)
        return maps
