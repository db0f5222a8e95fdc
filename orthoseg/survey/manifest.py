"""What a survey records about itself. Each field is a row of JSON in its `survey_settings`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orthoseg.measure.vegetation import Canopy
from orthoseg.mosaic.reference import MosaicRef
from orthoseg.segment.model import Model, Subject

FORMAT_VERSION = 1


@dataclass(frozen=True)
class MosaicRecord:
    path: str
    bands: str | tuple[int, ...] | None = None
    crs: str | None = None
    """Like `bands`, only where the user gave it."""
    width_px: int = 0
    height_px: int = 0
    native_resolution_m: float = 0.0
    fingerprint: str = ""

    def at(self, path: str | Path) -> MosaicRef:
        """The mosaic as the survey read it, wherever it now lies."""
        return MosaicRef(Path(path), self.bands, self.crs, self.fingerprint)


@dataclass(frozen=True)
class ModelRecord:
    """The fields are those of a `Model`."""

    name: str
    subject: Subject = "plants"
    note: str = ""
    classes: tuple[str, ...] = ()
    score_threshold: float | None = None
    trained_ground_wkt: str | None = None
    backend: str = ""
    fingerprint: str = ""
    source: str = ""
    any_resolution: bool = False

    @classmethod
    def of(cls, model: Model) -> "ModelRecord":
        return cls(**{name: getattr(model, name) for name in cls.__dataclass_fields__})


@dataclass(frozen=True)
class SearchRecord:
    """How the first model saw the mosaic."""

    resolution_m: float
    resolution_reason: str = ""
    tile_size_px: int = 0
    halo_px: int = 0
    orthoseg_version: str = ""
    transform: tuple[float, ...] = ()
    """From the columns and rows that it saw to the CRS."""


@dataclass(frozen=True)
class LayerRecord:
    """How the leaves or the lesions were found."""

    model: ModelRecord
    resolution_m: float


@dataclass(frozen=True)
class TableRecord:
    """The file that a stored table came from, and each row's line in it."""

    name: str
    semicolons: bool
    lines: tuple[int, ...]
    sheets: tuple[str, ...] = ()
    totals: tuple[int, ...] = ()
    """The lines that hold totals or means of other rows, and are left out."""


@dataclass(frozen=True)
class Written:
    """What orthoseg wrote, by layer. All else in the file is a person's."""

    columns: dict[str, list[str]] = field(default_factory=dict)
    layers: dict[str, str] = field(default_factory=dict)
    """A digest of each whole layer, which stops matching when the layer is edited."""


@dataclass(frozen=True)
class Manifest:
    mosaic: MosaicRecord
    model: ModelRecord
    settings: SearchRecord
    format_version: int = FORMAT_VERSION
    mosaic_from_survey: str = ""
    """The mosaic's path from the survey's folder, for when both have moved."""
    unsearched_wkt: str | None = None
    """The tiles that a boundary spared. The first surveys do not say."""
    unedited: str = ""
    """Its `edits_digest` when the plants had just been found."""
    leaves: LayerRecord | None = None
    lesions: LayerRecord | None = None
    warnings: tuple[str, ...] = ()
    """The notices of the search, which every later analysis repeats."""
    timings_s: dict[str, float] = field(default_factory=dict)
    last_plant_id: int = 0
    """The highest ever given, so that a deleted plant's id is not used again."""
    derived: Written = field(default_factory=Written)
    analysis: dict[str, Any] = field(default_factory=dict)
    """The `AnalysisOptions` in force."""
    tables: dict[str, TableRecord] = field(default_factory=dict)
    columns_checked: bool = False
    """False until the inputs' columns and keys, which 0.1.0 guessed, are known to be clear."""
    fit: dict[str, Any] | None = None
    lgci_scale: dict[str, Any] | None = None
    """Like `fit`, the content of the file that was given."""
    logo: str | None = None
    """The report's logo, as a data URL."""
    canopy: Canopy = field(default_factory=Canopy)
    hedged_plots: tuple[int, ...] | None = None
    """Their feature ids. Like `canopy`, it serves an analysis that lacks the mosaic."""
