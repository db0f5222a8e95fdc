"""The quadrats of a survey: detections against counts made on the ground."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from orthoseg.analysis.context import Context
from orthoseg.analysis.stand import trace_rows
from orthoseg.inputs.survey_inputs import ground_counts
from orthoseg.measure import zones
from orthoseg.measure.quadrats import FEWEST_QUADRATS, check_count
from orthoseg.measure.results import CountCheck, Floats
from orthoseg.notices import notify
from orthoseg.survey.candidates import model_detections
from orthoseg.survey.counting import Rules, class_names
from orthoseg.survey.record import Survey
from orthoseg.survey.sample_plants import outlines_near
from orthoseg.text import some

_QUADRAT_SHARE = 0.98


def analyze_quadrats(
    context: Context, rules: Rules, plants: pd.DataFrame
) -> tuple[GeoDataFrame, CountCheck | None]:
    """The quadrats meet the model's own detections: corrections made in them would flatter it."""
    survey = context.survey
    quadrats = survey.features("quadrats", "polygons")
    own = quadrats.drop(columns=survey.derived_columns("quadrats"), errors="ignore")
    shapes, true = quadrats.geometry.to_numpy(), ground_counts(own, context.options.count_column)
    if (counted_xy := _detected_xy(context, rules, plants, shapes)) is None:
        notify(
            "quadrats.edited",
            "The quadrats are not used: plants were edited, and this older survey did not keep "
            "the model's own. Use orthoseg verify, or run the mosaic again into a new folder.",
        )
        values = pd.DataFrame({"detected": pd.NA, "used": False}, quadrats.index)
        values = context.updates.columns["quadrats"] = values.astype({"detected": "Int64"})
        return own.assign(ground_count=true, **values), None
    detected = np.bincount(zones.members(shapes, counted_xy)[0], minlength=len(shapes))
    imaged = zones.share_within(shapes, rules.footprint) >= _QUADRAT_SHARE
    taught = _on_trained_ground(survey, quadrats.geometry)
    used = imaged & np.isfinite(true) & ~taught
    reports = {
        "Quadrats not wholly on surveyed ground, left out": ~imaged,
        "Quadrats with no ground count, left out": imaged & ~np.isfinite(true),
        "Quadrats that the model learned from would overrate it, and are left out": taught,
    }
    for what, which in reports.items():
        if which.any():
            notify("quadrats.unfit", f"{what}: {some(own.index[which])}.")
    values = pd.DataFrame({"detected": pd.array(detected, "Int64"), "used": used}, quadrats.index)
    values.loc[~imaged, "detected"] = pd.NA
    context.updates.columns["quadrats"] = values
    check = (
        check_count(true[used], detected[used].astype(float), len(counted_xy))
        if used.any()
        else None
    )
    if check is None or check.corrected_count is None:
        notify(
            "quadrats.too_few",
            f"A corrected count needs at least {FEWEST_QUADRATS} usable quadrats, two of them "
            "with detected plants.",
        )
    elif used.sum() < 10:
        notify("quadrats.few", f"With only {used.sum()} quadrats, the count's interval is rough.")
    return own.assign(ground_count=true, **values), check


def _detected_xy(
    context: Context, rules: Rules, plants: pd.DataFrame, quadrats: zones.Shapes
) -> Floats | None:
    """The model's plants that the rules count. None if they can no longer be known."""
    survey = context.survey
    if (own := model_detections(survey)) is None:
        outlined = plants[~plants["added"]]
        if _has_lost_its_plants(survey, outlined, quadrats):
            return None
        own = outlined[outlined["score"].notna()].reset_index(drop=True)
    own = own.assign(added=False, on=-1)
    chosen = class_names(context.options.classes, own["class"].unique())
    own["excluded_by"] = rules.excluded_by(own, chosen)
    if context.options.in_rows:
        trace_rows(context, own)
    return own.loc[own["excluded_by"].isna(), ["x", "y"]].to_numpy()


def _has_lost_its_plants(survey: Survey, outlined: pd.DataFrame, quadrats: zones.Shapes) -> bool:
    """Of a survey that keeps no detections: whether any were deleted, or split in the quadrats."""
    if len(outlined) < outlined["fid"].to_numpy().max(initial=survey.manifest.last_plant_id):
        return True
    if outlined["score"].nunique() < 2:
        return False
    # A GIS gives both halves of a split outline its score.
    near = outlines_near(survey, quadrats)
    shapes, score = shapely.make_valid(near.geometry.to_numpy()), near["score"].to_numpy()
    first, second = shapely.STRtree(shapes).query(shapes, "intersects")
    return bool(((first < second) & (score[first] == score[second])).any())


def _on_trained_ground(survey: Survey, shapes: GeoSeries) -> np.ndarray:
    trained = survey.manifest.model.trained_ground_wkt
    if not trained or survey.crs.geodetic_crs is None:
        return np.zeros(len(shapes), bool)
    return zones.share_within(shapes.to_crs(4326).to_numpy(), shapely.from_wkt(trained)) > 0.01
