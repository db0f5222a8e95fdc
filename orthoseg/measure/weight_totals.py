"""Dry weight per plant, and totals with 95% intervals by both of the paper's methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from orthoseg.measure.results import Floats, Interval, WeightModel, Yield
from orthoseg.measure.vigour_predictors import MEASURED
from orthoseg.notices import notify

_ASSUMPTIONS = (
    "The 95% intervals cover the uncertainty of the fit and the scatter of single plants. They "
    "assume that the harvested plants grew like the others, and for the mean weight that they were "
    "picked at random. They leave out missed or false plants and errors in the outlines."
)
_IN_DOUBT = "The count is unreliable, so the weights have no interval."
_GROW_WITH_AREA = ("leaf-area", "leaf-count", *(n for n in MEASURED if MEASURED[n].by_area))
_PLOT_SPREAD = (0.1, 0.2)
"""How much plants of one size are taken to differ in weight between varieties or treatments."""


@dataclass(frozen=True)
class Weighed:
    """The counted plants that one model applies to: their positions in the table, and sizes."""

    model: WeightModel
    index: NDArray[np.intp]
    size_cm2: Floats

    @property
    def weight_g(self) -> Floats:
        if self.model.fit is None:
            return np.full(len(self.index), self.model.weight_g.mean())
        return self.model.fit.predict(self.size_cm2)


def sizes(plants: pd.DataFrame, predictor: str | None) -> pd.Series:
    """What a fit on `predictor` is applied to: mostly cm2. NaN for a plant with none."""
    if predictor in MEASURED:
        return MEASURED[predictor].of(plants)
    if predictor == "length-width":
        return 1e4 * plants["length_m"] * plants["width_m"]
    if predictor == "diameter":
        return 1e4 * plants["length_m"] ** 2
    if predictor == "leaf-count":
        return plants["leaf_count"].astype(float).replace(0, np.nan)
    if predictor == "leaf-area":
        return 1e4 * plants["leaf_area_m2"].replace(0, np.nan)
    return 1e4 * plants["area_m2"]


def weigh(plants: pd.DataFrame, models: Sequence[WeightModel]) -> list[Weighed]:
    """Give each model its counted plants, measured in the way that it was fitted.

    A clicked point has no size, and takes the median of the outlines of its class. A plant in
    which no leaves were found, or that has no volume, gets as much for its area as the others.
    """
    groups = []
    for model in models:
        chosen = plants["counted"].to_numpy()
        if model.plant_class is not None:
            chosen = chosen & (plants["class"] == model.plant_class).to_numpy()
        own = plants[chosen]
        size = sizes(own, model.predictor)
        if model.predictor in _GROW_WITH_AREA and (seen := size.notna()).any():
            size = size.fillna(own["area_m2"] * size[seen].sum() / own["area_m2"][seen].sum())
        if size.isna().any():
            size = size.fillna(size.groupby(own["class"]).transform("median"))
            size = size.fillna(pd.Series(model.size_cm2).median())
        groups.append(Weighed(model, np.flatnonzero(chosen), size.to_numpy()))
    return groups


def totals_g(
    groups: Sequence[Weighed], zone: NDArray[np.intp], zones: int, *, of_plots: bool = False
) -> Floats:
    """(zones, 3): estimate, low and high for each zone. `zone` is per plant; -1 is in none."""
    estimate, margin = np.zeros((2, zones))
    for group in groups:
        own_estimate, own_margin = _total(group, zone[group.index], zones)
        if of_plots:
            own_margin = np.hypot(own_margin, own_estimate * _plot_margin(group.model))
        estimate, margin = estimate + own_estimate, np.hypot(margin, own_margin)
    return np.column_stack([estimate, np.maximum(estimate - margin, 0), estimate + margin])


def _total(group: Weighed, zone: NDArray[np.intp], zones: int) -> tuple[Floats, Floats]:
    def summed(values: Floats) -> Floats:
        return np.asarray(np.bincount(zone + 1, values, zones + 1)[1:], np.float64)

    fit, size, weight = group.model.fit, group.size_cm2, group.weight_g
    if fit is None:
        return summed(weight), _mean_weight_margin(group.model, summed(np.ones(len(zone))))
    # The fit's error is shared by all plants, so it adds up before it is squared.
    slopes = (weight, weight * np.log(size)) if fit.curve == "power" else (np.ones_like(size), size)
    gradient = np.column_stack([summed(slope * (weight > 0)) for slope in slopes])
    shared = np.einsum("zi,ij,zj->z", gradient, np.array(fit.covariance), gradient)
    scatter = summed((fit.scatter_g * size**fit.scatter_exponent) ** 2)
    margin = _student(fit.samples - 2) * np.sqrt(np.maximum(shared, 0) + scatter)
    return summed(weight), margin


def _student(freedom: int) -> float:
    """A few heavy plants carry most of the scatter, so only a third of the freedom is real."""
    return float(stdtrit(min(freedom, freedom / 3 + 2), 0.975))


def _plot_margin(model: WeightModel) -> float:
    """What a plot's plants share, as a part of their weight. It does not average out.

    A harvest does not tell it from the scatter of single plants, so it may be all of that.
    """
    fit, weight = model.fit, model.weight_g
    if fit is None:
        spread, samples = max(weight.std(ddof=1) / weight.mean(), _PLOT_SPREAD[0]), len(weight)
    else:
        spread = np.clip(fit.cv_rmse_g / np.sqrt(np.mean(weight**2)), *_PLOT_SPREAD)
        samples = fit.samples
    return float(stdtrit(samples - 1, 0.975) * spread)


def _mean_weight_margin(model: WeightModel, count: Floats) -> Floats:
    samples = len(model.weight_g)
    deviation = model.weight_g.std(ddof=1)
    return _student(samples - 1) * deviation * np.sqrt(count**2 / samples + count)


def by_mean_weight_kg(groups: Sequence[Weighed], correction: Interval | None = None) -> Interval:
    """Count times mean weight. `correction` is a factor on the count, with its own interval."""
    total_g = sum(len(group.index) * group.model.weight_g.mean() for group in groups)
    if not total_g:
        return Interval(0.0, 0.0, 0.0)
    margins = [_mean_weight_margin(group.model, np.array(len(group.index))) for group in groups]
    relative = np.linalg.norm(margins) / total_g
    if correction is not None and correction.estimate:
        relative = np.hypot(relative, correction.high / correction.estimate - 1)
    total_kg = float(total_g / 1000 * (1 if correction is None else correction.estimate))
    # Weights are skewed: a sample that misses the few heavy plants also understates the spread.
    # An interval that is symmetric in the logarithm makes up for much of that.
    factor = float(np.exp(relative))
    return Interval(total_kg, total_kg / factor, total_kg * factor)


def estimate_yield(plants: pd.DataFrame, groups: Sequence[Weighed]) -> Yield:
    """Totals for the survey and by class."""
    codes, classes = pd.factorize(plants["class"])
    weighed = {code for group in groups for code in np.unique(codes[group.index])}
    by_class = totals_g(groups, codes, len(classes)) / 1000
    total = totals_g(groups, np.zeros(len(plants), np.intp), 1)[0] / 1000
    fitted = [group for group in groups if group.model.fit]
    outside = sum(
        np.count_nonzero(
            (group.size_cm2 < np.nanmin(group.model.size_cm2))
            | (group.size_cm2 > np.nanmax(group.model.size_cm2))
        )
        for group in fitted
    )
    return Yield(
        by_regression_kg=Interval(*total.tolist()) if fitted else None,
        by_mean_weight_kg=by_mean_weight_kg(groups),
        by_corrected_count_kg=None,
        by_class_kg={classes[code]: Interval(*by_class[code].tolist()) for code in sorted(weighed)},
        share_outside_range=float(outside / max(1, sum(len(group.index) for group in fitted))),
        models=tuple(group.model for group in groups),
        assumptions=_ASSUMPTIONS,
    )


def with_true_count(result: Yield, groups: Sequence[Weighed], true: Interval, count: int) -> Yield:
    """Missed and false plants are mostly small, so a true count never scales the regression."""
    factor = Interval(true.estimate / count, true.low / count, true.high / count)
    return replace(result, by_corrected_count_kg=by_mean_weight_kg(groups, factor))


def without_intervals(result: Yield) -> Yield:
    """For a count in doubt. Only the corrected count's weight allows for the count's own error."""
    regression = result.by_regression_kg
    return replace(
        result,
        by_regression_kg=regression.without_ends() if regression else None,
        by_mean_weight_kg=result.by_mean_weight_kg.without_ends(),
        by_class_kg={name: total.without_ends() for name, total in result.by_class_kg.items()},
        assumptions=f"{_IN_DOUBT} {result.assumptions}",
    )


def warn_of_yield(plants: pd.DataFrame, groups: Sequence[Weighed], result: Yield) -> None:
    """What a reader must know before quoting the yield."""
    counted = plants.loc[plants["counted"], "class"].unique()
    if unweighed := [name for name in counted if name not in result.by_class_kg]:
        notify(
            "harvest.unweighed_class",
            f"No plants of class {', '.join(unweighed)} were harvested: they have no weight.",
        )
    if len(counted) > 1 and any(model.plant_class is None for model in result.models):
        notify(
            "harvest.one_model",
            "All classes share one weight curve. Choose the crop with --class, or give the "
            "harvest table a class column.",
        )
    if result.share_outside_range >= 0.05:
        notify(
            "harvest.extrapolated",
            f"{result.share_outside_range:.0%} of the plants are smaller or larger than any that "
            "was harvested, so their weights are extrapolated.",
        )
    if any(model.predictor in ("leaf-area", "leaf-count") for model in result.models):
        notify(
            "harvest.hidden_leaves",
            "The fit is applied to the leaves seen from above. If the harvest's were measured by "
            "hand, hidden ones too, this yield is too low: give the plants' positions instead.",
        )
        if bare := int((plants["counted"] & sizes(plants, "leaf-count").isna()).sum()):
            notify(
                "harvest.no_leaves",
                f"Plants with no leaves found, weighed by their area instead: {bare:,}.",
            )
    for name in MEASURED.keys() & {model.predictor for model in result.models}:
        if lacking := int(
            (plants["counted"] & ~plants["added"] & sizes(plants, name).isna()).sum()
        ):
            text = f"Plants with no {MEASURED[name].column}, whose weight goes by the others'"
            notify("harvest.unmeasured", f"{text}: {lacking:,}.")
    for group in groups:
        _warn_of_model(group)


def _warn_of_model(group: Weighed) -> None:
    model = group.model
    harvest = f"harvest of {model.plant_class}" if model.plant_class else "harvest"
    if model.fit is None:
        text = f"The {harvest} has no sizes or positions, so only its mean weight is used."
        return notify("harvest.mean_only", text)
    if model.outliers:
        notify(
            "harvest.outliers",
            f"Outliers in the {harvest}, kept in the fit: {', '.join(model.outliers)}. "
            "Check them for typing errors.",
        )
    if model.fit.cv_r2 < 0.5:
        notify(
            "harvest.weak_fit",
            f"Size says little about weight in the {harvest} "
            f"(cross-validated R2 {model.fit.cv_r2:.2f}).",
        )
    if not len(group.index):
        return
    if (weightless := np.mean(group.weight_g == 0)) >= 0.05:
        notify(
            "harvest.below_zero",
            f"The line falls below zero for {weightless:.0%} of the plants, which get 0 g. "
            "Try --curve power.",
        )
    known = model.size_cm2[np.isfinite(model.size_cm2)]
    harvested, detected = known.mean(), group.size_cm2.mean()
    noise = stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / np.sqrt(len(known))
    unit = model.size_unit.replace("²", "2").replace("³", "3")
    if abs(harvested - detected) > max(noise, 0.1 * detected):
        notify(
            "harvest.not_random",
            f"The plants of the {harvest} average {harvested:,.1f} {unit} and the detected ones "
            f"{detected:,.1f} {unit}. The mean-weight method needs a random harvest, so do not "
            "rely on it.",
        )
