"""The records that the measures give. Geometries and grids are in the survey's CRS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from affine import Affine
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from pandas import DataFrame
from shapely import Geometry

from orthoseg.measure.vigour_predictors import MEASURED

Floats = NDArray[np.float64]
Curve = Literal["linear", "power"]


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval. The ends are NaN where no interval would hold."""

    estimate: float
    low: float
    high: float

    @classmethod
    def around(cls, estimate: float, margin: float) -> "Interval":
        """For a quantity that cannot be negative."""
        return cls(float(estimate), float(max(estimate - margin, 0)), float(estimate + margin))

    def without_ends(self) -> "Interval":
        return Interval(self.estimate, np.nan, np.nan)


@dataclass(frozen=True)
class VerifiedCount(Interval):
    """The true count, from the `patches` of a random sample that a person checked."""

    patches: int
    by_class: Mapping[str, Interval]
    more_patches: Mapping[int, int]
    """By a margin in percent, how many further patches should reach it."""

    @property
    def margin_percent(self) -> float | None:
        return 100 * (self.high / self.estimate - 1) if self.estimate else None


@dataclass(frozen=True)
class CountCheck:
    """Detected against ground counts in quadrats. `accuracy` leaves empty quadrats out."""

    quadrats: int
    empty_quadrats: int
    mae: float
    rmse: float
    accuracy: float | None
    r2: float | None
    corrected_count: Interval | None
    assumptions: str


@dataclass(frozen=True)
class Fit:
    """Dry weight (g) from size (cm2): `a + b * size` or `a * size ** b`.

    A power law's `a` includes `bias_correction`. `covariance` is that of (a, b) for a line and of
    (log a, b) for a power law. One plant scatters by `scatter_g * size ** scatter_exponent`.
    """

    curve: Curve
    a: float
    b: float
    bias_correction: float
    r2: float
    cv_r2: float
    cv_rmse_g: float
    covariance: tuple[tuple[float, float], tuple[float, float]]
    scatter_g: float
    scatter_exponent: float
    samples: int

    def predict(self, size_cm2: Floats) -> Floats:
        """Dry weights in grams, never negative."""
        if self.curve == "power":
            return self.a * size_cm2**self.b
        return np.maximum(self.a + self.b * size_cm2, 0.0)

    @property
    def formula(self) -> str:
        if self.curve == "power":
            return f"weight = {self.a:.4g} x size^{self.b:.4g}"
        return f"weight = {self.b:.4g} x size {'-' if self.a < 0 else '+'} {abs(self.a):.4g}"


@dataclass(frozen=True)
class WeightModel:
    """What the harvested plants of one class (None: of any class) say about dry weight.

    `names`, `weight_g` and `size_cm2` (NaN where not measured) have one value per harvested plant.
    `fit` is the one in use among `fits`; without sizes there is none.
    """

    plant_class: str | None
    predictor: str | None
    names: tuple[str, ...]
    weight_g: Floats
    size_cm2: Floats
    fit: Fit | None
    fits: tuple[Fit, ...]
    outliers: tuple[str, ...]
    weight_name: str = "dry weight"
    """What was weighed: `dry weight`, `fresh weight` or just `weight`."""

    @property
    def size_label(self) -> str:
        labels = {
            "area": "area",
            "diameter": "diameter squared",
            "length-width": "length x width",
            "position": "outline area",
            "leaf-area": "summed leaf area",
            "leaf-count": "leaf count",
            **{name: measured.label for name, measured in MEASURED.items()},
        }
        return labels[self.predictor] if self.predictor else "size"

    @property
    def size_unit(self) -> str:
        """A count of leaves, a height or an index may take the place of an area in `size_cm2`."""
        if self.predictor in MEASURED:
            return MEASURED[self.predictor].unit
        return "leaves" if self.predictor == "leaf-count" else "cm²"


@dataclass(frozen=True)
class Yield:
    """Dry weight of the counted plants. The regression is the headline where there is one."""

    by_regression_kg: Interval | None
    by_mean_weight_kg: Interval
    by_corrected_count_kg: Interval | None
    """Mean weight times the verified count, else the count that the quadrats corrected."""
    by_class_kg: Mapping[str, Interval]
    share_outside_range: float
    models: tuple[WeightModel, ...]
    assumptions: str

    @property
    def weight_name(self) -> str:
        return self.models[0].weight_name if self.models else "dry weight"


@dataclass(frozen=True)
class Maps:
    """North-up (rows, cols) grids on one transform; NaN where no ground was surveyed."""

    transform: Affine
    cell_size_m: float
    surveyed_m2: Floats
    density_per_m2: Floats
    cover_percent: Floats
    yield_g_per_m2: Floats | None
    period_m: float = 0.0
    """The spacing of the rows that were smoothed away, if any."""


@dataclass(frozen=True)
class Pattern:
    """Clark-Evans and Ripley's L. Under randomness the ratio is 1 and L(r) is r."""

    verdict: Literal["clustered", "random", "regular", "in rows"]
    clark_evans: float
    p_value: float
    mean_neighbour_distance_m: float
    radius_m: Floats
    ripley_l_m: Floats
    ripley_low_m: Floats
    """With `ripley_high_m`, the pointwise 95% band of a random pattern."""
    ripley_high_m: Floats


@dataclass(frozen=True)
class Stand:
    """Rows and their gaps. `bearing_deg` is clockwise from north, for the largest block."""

    rows: GeoDataFrame
    """Lines: `row_id`, `plants`, `missing`, `length_m`."""
    gaps: GeoDataFrame
    """Lines: `row_id`, `missing`, `length_m`."""
    missing: GeoDataFrame
    """Points: `row_id`, `position`, and with plots `plot_id`."""
    bearing_deg: float
    row_spacing_m: float
    spacing_m: float
    spacing_inferred: bool
    plants_in_rows: int
    missing_plants: int | None
    """None, and no `gaps`, where the count is in doubt."""
    not_missing: Mapping[str, int]
    """The other sites with no counted plant, by the reason: see `sites.NOT_MISSING`."""
    sites: int
    """Filled or not. Plants that crowd one site take only that one."""

    @property
    def period_m(self) -> float:
        """The longer step of the planting: between the rows, or along them."""
        return float(np.fmax(self.row_spacing_m, self.spacing_m))


@dataclass(frozen=True)
class StandRate(Interval):
    """The percentage of sites that hold a plant. It has ends once the count is verified."""

    word: Literal["survival", "emergence"]
    spacing_inferred: bool


@dataclass(frozen=True)
class LgciScale:
    """All that turns a leaf's traits into its LGCI. Values follow the order in `measure.traits`."""

    unit: Literal["m", "px"]
    weighting: Literal["published", "entropy"]
    leaves: int
    """How many leaves set it."""
    good_leaves: int
    """How many gave the ideal colours. With none, those are the published ones."""
    weights: tuple[float, ...]
    lowest: tuple[float, ...]
    """With `highest`, the values of each shape trait that count as 0 and 1."""
    highest: tuple[float, ...]
    ideal: tuple[float, ...]
    farthest: tuple[float, ...]
    """The distance from each ideal colour that counts as 0."""


@dataclass(frozen=True)
class Leaves:
    """The leaves that count, of a survey or of photos."""

    table: DataFrame
    """`leaf_id`, `area_m2`, `length_m`, `lgci`, and where known `photo`, `plant_id`, `x`, `y`."""
    scale: LgciScale | None
    """None if no leaf was large enough for a score."""
    scale_is_saved: bool
    ranking: DataFrame
    """`level` (photo, plot, plant or leaf), `rank`, ids and `lgci`, best first."""
    pixels: Callable[[Any], tuple[Any, Geometry] | None]
    """For a row of `table`: a `traits.Read`, and the leaf's outline in its columns and rows."""


@dataclass(frozen=True)
class Severity:
    """The lesions on all the leaves, plants or photos that count."""

    hosts: str
    count: int
    """Of the hosts."""
    by_class: DataFrame
    """`lesion_count`, `diseased_percent` of the hosts' area, and `affected` hosts. The first row
    is of all classes."""
