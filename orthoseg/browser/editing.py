"""The route that corrects plants."""

from functools import reduce
from operator import xor
from typing import Annotated, Any, Literal

import shapely
from flask import Blueprint
from pydantic import Field

from orthoseg.browser.forms import ClassName, Corners, Form
from orthoseg.browser.mapping import tally
from orthoseg.browser.session import current
from orthoseg.browser.shapes import plant_records
from orthoseg.errors import OrthosegError
from orthoseg.survey import corrections
from orthoseg.survey.changes import Change, revert
from orthoseg.survey.plant_index import PlantIndex

routes = Blueprint("editing", __name__)
Feature = tuple[Literal["plants", "leaves", "added_points"], Annotated[int, Field(lt=2**63)], str]


class Edit(Form):
    action: Literal[
        "add",
        "remove",
        "reclassify",
        "count",
        "split",
        "merge",
        "check",
        "decide",
        "dismiss",
        "revert",
    ]
    seen: list[Feature] = Field([], max_length=1000)
    corners: Corners = Field([])
    rings: list[Annotated[Corners, Field(min_length=3)]] = Field([])
    plant_class: ClassName | None = None
    verdict: corrections.Verdict = "leave"
    change: str = ""


@routes.post("/api/edit")
def edit() -> dict[str, Any]:
    """Answers with the plants near the edit, which replace those that are `touched`."""
    asked, session = Edit.sent(), current()
    with session.reading() as index:
        change = _apply(asked, index)
        touched, plants = index.follow(change)
        name = session.keep(change)
        found = {"touched": touched.tolist(), "plants": plant_records(plants)}
        return {"change": name, "survey": tally(index), **found}


def _apply(asked: Edit, index: PlantIndex) -> Change:
    survey, corners = index.survey, asked.corners
    seen = {(str(layer), fid): version for layer, fid, version in asked.seen}
    match asked.action, len(corners):
        case "add", count if count not in (0, 2):
            shape = shapely.Point(corners[0]) if count == 1 else shapely.Polygon(corners)
            index.check_is_surveyed(shape)
            return corrections.add(survey, shape, asked.plant_class)
        case "remove", _:
            return corrections.remove(survey, seen)
        case "reclassify", _ if asked.plant_class:
            return corrections.reclassify(survey, seen, asked.plant_class)
        case "count", _:
            return corrections.count(survey, seen)
        case "split", 2:
            return corrections.split(survey, seen, shapely.LineString(corners))
        case "merge", _:
            return corrections.merge(survey, seen)
        case "check", _:
            # As the page draws them: a ring within a ring is a hole.
            rings = shapely.make_valid([shapely.Polygon(ring) for ring in asked.rings])
            return corrections.mark_checked(survey, reduce(xor, rings, shapely.Polygon()))
        case "decide", _:
            return corrections.decide(survey, seen, asked.verdict, asked.plant_class)
        case "dismiss", 1:
            return corrections.dismiss_site(survey, shapely.Point(corners[0]))
        case "revert", _:
            return revert(survey, current().change(asked.change))
    raise OrthosegError(f"The edit {asked.action} lacks its class or its corners.")
