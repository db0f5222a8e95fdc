"""A general model's detections that are not of the field's main population are set aside."""

from typing import Any

import numpy as np
import pandas as pd
import shapely

from orthoseg.ground import GroundFrame
from orthoseg.measure.population import other_plants
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.segment.candidates import Candidates, mean_rgb
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.candidates import (
    CLAIMS,
    candidate_of,
    described,
    model_detections,
    read_candidates,
)
from orthoseg.survey.record import Survey


def set_aside_others(survey: Survey, boundary: shapely.Geometry | None) -> None:
    """Once, in a new survey, so that no later edit or release moves a plant in or out.

    What grows outside the `boundary` is another population, and is judged on its own.
    """
    claims = model_detections(survey)
    if claims is None or not len(claims) or not is_general(survey):
        return
    candidates = read_candidates(survey)
    own = described(candidates, candidate_of(survey, claims, candidates))
    is_inside = shapely.intersects_xy(boundary, claims["x"], claims["y"])
    is_other = np.zeros(len(claims), bool)
    for side in (is_inside, ~is_inside):
        is_other[side] = are_other_plants(survey, claims[side], own[side])
    flags = pd.DataFrame({"set_aside": OTHER_PLANT}, claims["plant_id"][is_other])
    with gpkg.connect(survey.path) as database:
        for table in ("plants", CLAIMS):  # In a new survey a plant's id is its feature's too.
            gpkg.update_columns(database, table, flags)


def are_other_plants(survey: Survey, claims: pd.DataFrame, own: Candidates) -> Any:
    if not len(claims) or not is_general(survey):
        return np.zeros(len(claims), bool)
    xy = claims[["x", "y"]].to_numpy()
    ground = GroundFrame.around(survey.crs, (*xy.min(0), *xy.max(0)))
    sizes, scores = (claims[name].to_numpy(float) for name in ("area_m2", "score"))
    return other_plants(ground.points_to_ground(xy), sizes, scores, mean_rgb(own))


def is_general(survey: Survey) -> bool:
    """A taught model, a plug-in and `greenness` count what they find."""
    return survey.manifest.model.any_resolution and bool(survey.manifest.model.source)
