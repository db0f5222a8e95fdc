"""What a person does to plants in a review. Each function is one transaction, and can be undone.

A plant is `Seen` as its features: an outline or a point, and any point clicked on that outline.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import shapely

from orthoseg.errors import OrthosegError
from orthoseg.measure.zones import Shapes
from orthoseg.survey.changes import (
    Change,
    Conflict,
    Key,
    Row,
    Seen,
    changing,
    read_features,
    read_rows,
    set_cells,
)
from orthoseg.survey.columns import COLUMNS
from orthoseg.survey.edits import CHECKED, POINTS, Editor
from orthoseg.survey.missing import MISSING_PLANTS
from orthoseg.survey.record import Survey

Verdict = Literal["count", "remove", "leave"]
ONE_PLANT = "gallery"
"""The note of a checked area that covers a single plant, picked by doubt."""
_PASSED_BY_A_POINT = ("size", "score", "rows")


def add(survey: Survey, shape: shapely.Geometry, plant_class: str | None) -> Change:
    with changing(survey, {}) as (edit, change):
        change.created(edit.add(shape, plant_class))
    return change


def remove(survey: Survey, seen: Seen) -> Change:
    with changing(survey, seen) as (edit, change):
        for layer, fid in seen:
            edit.delete(layer, [fid])
    return change


def reclassify(survey: Survey, seen: Seen, plant_class: str) -> Change:
    with changing(survey, seen) as (edit, change):
        for layer, fid in seen:
            edit.reclassify(layer, [fid], plant_class)
    return change


def count(survey: Survey, seen: Seen) -> Change:
    """Let outlines count that the model set aside, or that a rule of size, score or rows did."""
    outlines = _outlines(survey, seen)
    with changing(survey, seen) as (edit, change):
        for key, outline in outlines.items():
            if not _take_back(edit, change, key):
                change.created(edit.add(outline.point_on_surface(), None))
    return change


def split(survey: Survey, seen: Seen, line: shapely.LineString) -> Change:
    """Cut an outline in two along a straight line. The larger part keeps its id and columns."""
    outlines = _outlines(survey, seen)
    if not outlines:
        raise OrthosegError("That plant is only a point. Click the second plant to add it.")
    key, outline = next(iter(outlines.items()))
    smaller, larger = sorted(_halves(outline, line), key=lambda half: half.area)
    if smaller.area < 1e-3 * outline.area:
        raise OrthosegError("The line must cross the outline. Draw it between the two plants.")
    with changing(survey, seen) as (edit, change):
        edit.reshape(*key, larger)
        _take_back(edit, change, key)
        change.created(edit.add(smaller, (change.before[key] or {}).get("class")))
    return change


def merge(survey: Survey, seen: Seen) -> Change:
    """Make one plant of several. The largest keeps its id, and gains the others' own cells."""
    outlines = _outlines(survey, seen)
    if len(seen) < 2:
        raise OrthosegError("Merging takes two plants. Click one, then the other.")
    kept = max(seen, key=lambda key: outlines[key].area if key in outlines else 0)
    ours = {column.name for column in COLUMNS[survey.subject]}
    ours.update(survey.derived_columns(kept[0]))
    with changing(survey, seen) as (edit, change):
        empty = {name for name, cell in (change.before[kept] or {}).items() if cell is None} - ours
        gained: Row = {}
        for key in seen.keys() - {kept}:
            row = change.before[key] or {}
            gained |= {name: row[name] for name in empty if row.get(name) is not None}
            edit.delete(key[0], [key[1]])
        set_cells(edit.database, kept, gained)
        if outlines:
            edit.reshape(*kept, shapely.union_all(list(outlines.values())))
            _take_back(edit, change, kept)
    return change


def dismiss_site(survey: Survey, site: shapely.Point) -> Change:
    """No plant was meant to grow at this empty site. The next analysis remembers that."""
    sites = survey.features(MISSING_PLANTS, "points")
    if not (keys := [(MISSING_PLANTS, int(fid)) for fid in sites.index[sites.intersects(site)]]):
        raise Conflict
    with changing(survey, {}) as (edit, change):
        change.before.update(read_rows(edit.database, keys))
        edit.delete(MISSING_PLANTS, [fid for _, fid in keys])
    return change


def mark_checked(survey: Survey, area: shapely.Geometry) -> Change:
    with changing(survey, {}) as (edit, change):
        change.created((CHECKED, edit.mark_checked(area)))
    return change


def checked_areas(survey: Survey, *, whole_patches: bool = False) -> Shapes:
    areas = survey.features(CHECKED, "polygons")
    if whole_patches and "note" in areas:
        areas = areas[areas["note"] != ONE_PLANT]
    return np.asarray(areas.geometry, object)


def decide(survey: Survey, seen: Seen, verdict: Verdict, plant_class: str | None = None) -> Change:
    """Settle single plants, and mark their ground as checked, so that `refine` learns from them."""
    outlines = _outlines(survey, seen)
    with changing(survey, seen) as (edit, change):
        for layer, fid in seen:
            if verdict == "remove":
                edit.delete(layer, [fid])
            elif plant_class:
                edit.reclassify(layer, [fid], plant_class)
        for key, outline in outlines.items():
            is_ruled_out = (change.before[key] or {}).get("excluded_by") in _PASSED_BY_A_POINT
            if verdict == "count" and not _take_back(edit, change, key) and is_ruled_out:
                change.created(edit.add(outline.point_on_surface(), None))
            # The hull, since the centre of a crescent lies outside it.
            change.created((CHECKED, edit.mark_checked(outline.convex_hull, ONE_PLANT)))
    return change


def _take_back(edit: Editor, change: Change, key: Key) -> bool:
    """Overrule the model, if it set this outline aside."""
    if was_aside := bool((change.before[key] or {}).get("set_aside")):
        edit.count([key[1]])
    return was_aside


def _outlines(survey: Survey, seen: Seen) -> dict[Key, shapely.Geometry]:
    """If they change after this reading, so do their versions, and the edit is refused."""
    fids = [fid for layer, fid in seen if layer != POINTS]
    shapes = read_features(survey, survey.subject, fids).geometry
    if len(shapes) < len(fids):
        raise Conflict
    valid = shapely.make_valid(shapes.to_numpy(), method="structure", keep_collapsed=False)
    return {
        (survey.subject, int(fid)): shape for fid, shape in zip(shapes.index, valid, strict=True)
    }


def _halves(outline: shapely.Geometry, line: shapely.LineString) -> Sequence[shapely.Geometry]:
    start, end = shapely.get_coordinates(line)[[0, -1]]
    if not line.length:
        return outline, shapely.Polygon()
    reach = 2 * shapely.hausdorff_distance(outline.envelope, shapely.Point(start))
    along = (end - start) / line.length * reach
    across = np.array([-along[1], along[0]])
    sides = [
        shapely.Polygon(start + np.array([-along, along, along + out, out - along]))
        for out in (across, -across)
    ]
    return list(shapely.intersection(outline, sides))
