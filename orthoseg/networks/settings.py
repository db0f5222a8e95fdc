"""The shapes of the networks, as recipes and model folders state them. Imports no torch."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from orthoseg.errors import OrthosegError
from orthoseg.validation import from_table


@dataclass(frozen=True)
class LeafInstSettings:
    """The defaults have the paper's size; `COMPACT` is the one for a CPU.

    `neck`, `head` and `fusion` switch between the rows of the paper's ablation (Table 5).
    """

    architecture: Literal["leafinst"] = "leafinst"
    backbone: str = "resnet50.a1_in1k"
    neck_channels: tuple[int, ...] = (32, 64, 128, 256)
    """One entry for each backbone stage used, from stride 4 on."""
    neck_blocks: int = 4
    channels: int = 256
    levels: int = 5
    """Detection levels, from stride 8 on."""
    tower_depth: int = 4
    expansion: int = 4
    fusion_channels: int = 128
    mask_stride: Literal[2, 4, 8] = 4
    neck: Literal["afpn", "fpn"] = "afpn"
    head: Literal["darh", "asymmetric", "dasp", "plain"] = "darh"
    """`dasp` is DARH without its two residuals. `asymmetric`, the paper's "DASP (w/o)", also lacks
    the deep and deformable branches. `plain` is CondInst's tower."""
    fusion: Literal["tcfu", "tcfu_paper", "add"] = "tcfu"
    """`tcfu` narrows the finer map before joining it, for speed; `tcfu_paper` joins it whole."""
    losses: Literal["sampled", "paper"] = field(default="sampled", repr=False)
    """`paper` weighs all cells' boxes alike, and takes Dice at every cell of a plant."""

    @property
    def title(self) -> str:
        is_baseline = (self.neck, self.head, self.fusion) == ("fpn", "plain", "add")
        return f"{'CondInst' if is_baseline else 'LeafInst'} on `{self.backbone}`"

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(8 << level for level in range(self.levels))

    @property
    def size_multiple_px(self) -> int:
        """What an input's sides are padded to."""
        return max(self.strides[-1], 2 << len(self.neck_channels))


COMPACT = LeafInstSettings(
    backbone="resnet18.a1_in1k",
    neck_channels=(16, 64, 96),
    neck_blocks=1,
    channels=64,
    levels=3,
    tower_depth=2,
    expansion=2,
    fusion_channels=32,
    mask_stride=2,
)


@dataclass(frozen=True)
class MaskRcnnSettings:
    """The defaults are the Lamiophlomis paper's."""

    architecture: Literal["mask_rcnn"] = "mask_rcnn"
    backbone: str = "resnet50.a1_in1k"
    anchor_sizes_px: tuple[int, ...] = (8, 16, 32, 64, 128)
    anchor_ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    fine_strides: bool = False
    """ReLeaf's option for small leaves: every feature map at twice the resolution."""
    channels: int = 256
    regions_per_image: int = 512
    """Sampled in training."""
    size: Literal["paper", "compact"] = field(default="paper", repr=False)
    """`compact` has three stages and small heads, and shares the anchor sizes among its levels."""
    size_multiple_px = 32

    def __post_init__(self) -> None:
        if self.is_compact and (len(self.anchor_sizes_px) % 4 or not self.anchor_sizes_px):
            raise OrthosegError(
                "Give 4, 8 or 12 anchor_sizes_px: the compact size has four levels."
            )

    @property
    def title(self) -> str:
        return f"Mask R-CNN on `{self.backbone}`"

    @property
    def is_compact(self) -> bool:
        return self.size == "compact"


COMPACT_MASK_RCNN = MaskRcnnSettings(
    backbone="resnet18.a1_in1k",
    anchor_sizes_px=(9, 13, 19, 27, 38, 54, 76, 108),
    anchor_ratios=(1.0,),
    channels=64,
    regions_per_image=128,
    size="compact",
)


@dataclass(frozen=True)
class Mask2FormerSettings:
    """The defaults are SilvaScenes' smaller network, which it starts from COCO."""

    architecture: Literal["mask2former"] = "mask2former"
    checkpoint: str = "facebook/mask2former-swin-small-coco-instance"
    """On the Hugging Face Hub, or a folder: it gives the shape and the first weights."""
    queries: int | None = None
    """The most instances in one image. None keeps the checkpoint's."""
    focal_gamma: float = 2.0
    """0 is plain cross-entropy."""
    config: str = ""
    """The shape as transformers' JSON. A model folder holds it, and so needs no checkpoint."""
    size_multiple_px = 32

    def __post_init__(self) -> None:
        if self.focal_gamma < 0 or (self.queries is not None and self.queries < 1):
            raise OrthosegError("focal_gamma must be 0 or more, and queries 1 or more.")

    @property
    def title(self) -> str:
        return f"Mask2Former after `{self.checkpoint}`"


@dataclass(frozen=True)
class RfDetrSettings:
    """ReLeaf's transformer."""

    architecture: Literal["rf_detr"] = "rf_detr"
    checkpoint: str = "facebook/dinov2-small"
    """On the Hugging Face Hub, or a folder: a DINOv2 to build on, or a whole RF-DETR."""
    queries: int | None = None
    """The most instances in one window. None is 100, or a whole RF-DETR's own."""
    window_px: int = 224
    """The size of the crops that it learned from. Training sets it."""
    config: str = ""
    """As for Mask2Former."""
    size_multiple_px = 32

    def __post_init__(self) -> None:
        if self.window_px < 32 or (self.queries is not None and self.queries < 2):
            raise OrthosegError("window_px must be 32 or more, and queries 2 or more.")

    @property
    def title(self) -> str:
        return f"RF-DETR after `{self.checkpoint}`"


@dataclass(frozen=True)
class YoloSettings:
    """One of Ultralytics' segmentation networks."""

    architecture: Literal["yolo"] = "yolo"
    model: str = "yolo26n-seg"
    size_multiple_px = 32

    def __post_init__(self) -> None:
        # Ultralytics would also take a path or an address, and import what that file names.
        if not re.fullmatch(r"yolo(v8|11|12|26)[nsmlx]-seg", self.model):
            raise OrthosegError(
                f"model is {self.model!r}: use a name like yolo26n-seg, of version v8, 11, 12 or "
                "26 and size n, s, m, l or x."
            )

    @property
    def title(self) -> str:
        return f"Ultralytics' `{self.model}`"


TransformerSettings = Mask2FormerSettings | RfDetrSettings
NetworkSettings = LeafInstSettings | MaskRcnnSettings | TransformerSettings | YoloSettings
_PLAIN_TABLES: dict[str, type[NetworkSettings]] = {
    "mask2former": Mask2FormerSettings,
    "rf_detr": RfDetrSettings,
    "yolo": YoloSettings,
}


def network_settings(table: Mapping[str, Any], where: str) -> NetworkSettings:
    """Settings from a file's table. LeafInst starts from `size`: "compact" or "paper"."""
    architecture = str(table.get("architecture", "leafinst"))
    if architecture not in (known := ["leafinst", "mask_rcnn", *_PLAIN_TABLES]):
        raise OrthosegError(f"{where}: architecture is {architecture!r}: use {', '.join(known)}.")
    if architecture in _PLAIN_TABLES:
        return from_table(_PLAIN_TABLES[architecture], table, where)
    if architecture == "mask_rcnn":
        usual = asdict(COMPACT_MASK_RCNN) if table.get("size") == "compact" else {}
        return from_table(MaskRcnnSettings, {**usual, **table}, where)
    changes = dict(table)
    size = changes.pop("size", "compact")
    if size not in ("compact", "paper"):
        raise OrthosegError(f"{where}: size is {size!r}: use compact or paper.")
    start = COMPACT if size == "compact" else LeafInstSettings()
    settings = from_table(LeafInstSettings, asdict(start) | changes, where)
    stages = len(settings.neck_channels)
    if not 3 <= stages <= 4 or settings.levels < stages - 1:
        raise OrthosegError(f"{where}: give 3 or 4 neck_channels, and levels for all but one.")
    return settings
