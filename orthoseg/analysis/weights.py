"""The weight of a survey's plants, from its harvest or a saved fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from orthoseg.analysis.context import Context
from orthoseg.analysis.plants import PlantTable
from orthoseg.errors import OrthosegError
from orthoseg.inputs.harvest import Harvest
from orthoseg.inputs.weight_models import (
    check_predictors,
    harvest_models,
    harvest_readings,
    saved_models,
)
from orthoseg.measure.results import Yield
from orthoseg.measure.weight_fit import FEWEST_SAMPLES
from orthoseg.measure.weight_totals import Weighed, estimate_yield, sizes, warn_of_yield, weigh
from orthoseg.notices import notify
from orthoseg.survey.stored_inputs import stored_table
from orthoseg.text import some

# Beyond what a harvest of rather large or rather small plants would explain.
_LEAF_AREA_RATIO, _STEM_RATIO = 1.5, 1 / 3


def weigh_plants(context: Context, table: PlantTable) -> tuple[list[Weighed], Yield | None]:
    """The plants gain `dry_weight_g`."""
    survey, options, plants = context.survey, context.options, table.plants
    check_predictors(options.predictor, survey.manifest.fit, plants.columns)
    if options.harvest:
        harvest = _fitting_harvest(context, plants)
        models = harvest_models(harvest, table.classes, options.curve)
    elif survey.manifest.fit:
        models = saved_models(survey.manifest.fit, table.classes, options.curve)
        notify(
            "harvest.saved_fit",
            "The weights come from a saved fit, which holds only for plants of the same kind and "
            "growth stage as those harvested for it.",
        )
    else:
        return [], None
    groups = weigh(plants, models)
    weight_g = np.full(len(plants), np.nan)
    for group in groups:
        weight_g[group.index] = group.weight_g
    plants["dry_weight_g"] = weight_g
    result = estimate_yield(plants, groups)
    warn_of_yield(plants, groups, result)
    if (plants["added"] & plants["counted"]).any() and result.by_regression_kg:
        text = "Added points have no size: each weighs as its class's median plant."
        notify("harvest.added_points", text)
    return groups, result


def _fitting_harvest(context: Context, plants: pd.DataFrame) -> Harvest:
    """The best reading of the harvest whose sizes are of the same kind as the outlines'."""
    survey, options = context.survey, context.options
    readings = harvest_readings(stored_table(survey, "harvest"), survey.crs, options)
    is_asked = options.predictor or options.area_column or options.length_column
    harvest = next(readings)
    while True:
        try:
            harvest = _sized_by_position(context, harvest, plants)
            if not is_asked:
                _check_is_canopy(harvest, plants)
            break
        except OrthosegError as error:
            other = next(readings, None)
            if other is None or (harvest.xy is not None and other.predictor is None):
                raise
            columns = " and ".join(harvest.sizes.columns)
            notify("harvest.unfit_size", f"The weights are not fitted to {columns}. {error}")
            harvest = other
    harvest.tell()
    if harvest.predictor == "area" and harvest.sizes.is_leaf_area:
        notify(
            "harvest.leaf_area",
            "The fit on leaf area is applied to the outline seen from above. Leaf area measured on "
            "stripped leaves is larger than canopy area, and would make this yield too low.",
        )
    return harvest


def _check_is_canopy(harvest: Harvest, plants: pd.DataFrame) -> None:
    """A leaf area may be of stripped leaves, and a diameter of the stem. Their values tell."""
    outlined = sizes(plants[plants["counted"]], harvest.predictor).mean()
    ratio = pd.Series(harvest.size_cm2).mean() / outlined
    if harvest.sizes.is_leaf_area and ratio > _LEAF_AREA_RATIO:
        raise OrthosegError(
            f"It averages {ratio:.1f} times the outlines' area, so it is not the area seen from "
            "above. Add lengths and widths or positions, or force it with --predictor area."
        )
    if harvest.predictor == "diameter" and ratio < _STEM_RATIO**2:
        raise OrthosegError(
            f"It is only {ratio**0.5:.0%} of the outlines' length, so it is not the canopy's. Add "
            "lengths and widths or positions, or force it with --predictor diameter."
        )


def _sized_by_position(context: Context, harvest: Harvest, plants: pd.DataFrame) -> Harvest:
    """Give each harvested plant the size of the outline at its position.

    A position may miss its outline by half a typical plant's length. An outline that two
    positions claim goes to neither: it is two plants merged, or one position is wrong.
    """
    if harvest.xy is None:
        return harvest
    survey, ground = context.survey, context.ground
    outlined = sizes(plants, harvest.predictor).set_axis(plants["fid"])[~plants["added"].to_numpy()]
    reach_m = np.nan_to_num(plants["length_m"].median() / 2)
    reach = reach_m / np.linalg.norm(ground.metres_per_unit(), axis=0)
    found = pd.Series(np.nan, range(len(harvest.xy)))
    for index in np.flatnonzero(np.isfinite(harvest.xy).all(axis=1)):
        (left, bottom), (right, top) = harvest.xy[index] - reach, harvest.xy[index] + reach
        if len(near := survey.outlines((left, bottom, right, top))):
            point, outlines = shapely.Point(harvest.xy[index]), near.geometry.to_numpy()
            distance_m = shapely.distance(ground.to_ground(outlines), ground.to_ground(point))
            if distance_m.min() <= reach_m:
                found[index] = near.index[distance_m.argmin()]
    size_cm2 = found.mask(found.duplicated(keep=False)).map(outlined).to_numpy(float)
    lost = np.isnan(size_cm2)
    if (~lost).sum() < FEWEST_SAMPLES:
        raise OrthosegError(
            f"Only {(~lost).sum()} harvested plants have an outline of their own at their "
            "position. Check the positions and their CRS, or add sizes to the table."
        )
    if lost.any():
        text = f"No outline of its own, used for the mean weight only: {some(harvest.names[lost])}."
        notify("harvest.no_outline", text)
    return replace(harvest, size_cm2=size_cm2)
