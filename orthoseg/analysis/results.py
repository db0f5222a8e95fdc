"""What an analysis gives. Geometries and grids are in the survey's CRS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from geopandas import GeoDataFrame
from pandas import DataFrame, Series
from pyproj import CRS
from shapely import Geometry

from orthoseg.measure.groups import Groups
from orthoseg.measure.results import (
    CountCheck,
    Leaves,
    Maps,
    Pattern,
    Severity,
    Stand,
    StandRate,
    VerifiedCount,
    Yield,
)
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.measure.weeds import Weeds
from orthoseg.notices import Notice
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.survey.manifest import Manifest, ModelRecord
from orthoseg.survey.verification import Verification


@dataclass
class Updates:
    """What the survey's own file should now say. Tables are by layer, indexed by feature id."""

    columns: dict[str, DataFrame] = field(default_factory=dict)
    traits: dict[str, list[DataFrame]] = field(default_factory=dict)
    """Of the outlines that are new or changed."""
    classes: Series | None = None
    """Of the outlines that were drawn without one."""
    site_looks: DataFrame | None = None
    """What the mosaic shows at the empty sites, for an analysis that lacks it."""
    manifest: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Results:
    """Everything that an analysis finds. The report, the summary and the layers follow from it."""

    name: str
    crs: CRS
    manifest: Manifest
    options: AnalysisOptions
    updates: Updates
    plants: DataFrame
    """Every plant and added point: `plant_id`, `class`, `score`, `x`, `y` (its centre), `area_m2`,
    `length_m`, `width_m` (NaN for a point), `added`, `counted`, `excluded_by`, and where known
    `plot_id`, `row_id`, `position`, `dry_weight_g`, `height_m`, `slope_area_m2`, indices,
    vigour."""
    outlines: Callable[..., GeoDataFrame]
    """The plants within some bounds, with `class` and `counted`; or those of a second argument,
    `leaves` or `lesions`. A million outlines do not fit in memory, so `plants` has none."""
    footprint: Geometry
    """The surveyed ground, within the boundary if there is one."""
    count: int
    count_by_class: Mapping[str, int]
    excluded: Mapping[str, int]
    """How many plants each rule kept out of the count."""
    surveyed_area_m2: float
    canopy_area_m2: float
    maps: Maps
    hotspots: GeoDataFrame
    """Significant cells only: `kind` (hot or cold), `z`, `q_value`, `density_per_m2`."""
    patches: GeoDataFrame
    """The places most worth checking: `rank`, `plants`, `doubtful`."""
    pattern: Pattern | None = None
    stand: Stand | None = None
    """None: the plants stand in no rows."""
    stand_rate: StandRate | None = None
    """Survival or emergence. Emergence needs the sown spacing or a `sown` column."""
    verification: Verification | None = None
    """None: no sample was drawn."""
    plots: GeoDataFrame | None = None
    """The user's columns, then `plot_id`, `count`, `density_per_m2`, `cover_percent`,
    `green_cover_percent`, `imaged_percent`, `dry_weight_g` (`_low_g`, `_high_g`) and more."""
    plots_by_class: DataFrame | None = None
    """One row per plot and class, where there are several classes."""
    groups: Groups | None = None
    """With `--group-by`."""
    weeds: Weeds | None = None
    quadrats: GeoDataFrame | None = None
    """With `ground_count`, `detected` and `used`."""
    count_check: CountCheck | None = None
    dry_weight: Yield | None = None
    leaves: Leaves | None = None
    severity: tuple[Severity, ...] = ()
    doubts: tuple[str, ...] = ()
    """The `measure.doubts.REASONS` for which the count is unreliable."""
    notices: tuple[Notice, ...] = ()

    @property
    def subject(self) -> str:
        """What is counted. Where the model outlined `leaves`, they take the place of `plants`."""
        return self.manifest.model.subject

    @property
    def models(self) -> dict[str, ModelRecord]:
        """By the layer that each filled, where that layer is still there."""
        later = {"leaves": self.leaves, "lesions": self.severity}
        found = {layer: getattr(self.manifest, layer).model for layer in later if later[layer]}
        return {self.subject: self.manifest.model, **found}

    @property
    def verified(self) -> VerifiedCount | None:
        return self.verification.count if self.verification else None

    @property
    def density_per_m2(self) -> float:
        """By the verified count, where there is one."""
        count = self.verified.estimate if self.verified else self.count
        return count / self.surveyed_area_m2 if self.surveyed_area_m2 else 0.0

    @property
    def emergence_percent(self) -> float | None:
        """The `stand_rate` by either name, where the user said what was sown."""
        rate = self.stand_rate
        return rate.estimate if rate and not rate.spacing_inferred else None

    @property
    def weight_name(self) -> str:
        return self.dry_weight.weight_name if self.dry_weight else "dry weight"

    @property
    def weak_plants(self) -> DataFrame:
        """Rows of `plants`, the weakest first."""
        if "weak" not in self.plants:
            return self.plants[:0]
        weak = self.plants[self.plants["weak"].fillna(False)]
        return weak.sort_values(["vigour_rank", "relative_size"])

    @property
    def other_plants(self) -> dict[str, float]:
        """The number, area and cover of those that are not of the field's main population."""
        area_m2 = self.plants["area_m2"][self.plants["excluded_by"] == OTHER_PLANT]
        cover = 100 * float(area_m2.sum()) / self.surveyed_area_m2
        return {"count": len(area_m2), "area_m2": float(area_m2.sum()), "cover_percent": cover}
