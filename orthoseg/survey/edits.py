"""Corrections to a survey, made in place. They are what a person could also do in QGIS."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import shapely

from orthoseg.errors import OrthosegError
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.missing import MISSING_PLANTS
from orthoseg.survey.record import Survey, read_manifest, write_manifest

POINTS, CHECKED = "added_points", "checked_areas"


@contextmanager
def editing(survey: Survey) -> Iterator["Editor"]:
    """One transaction: every edit in the block is saved, or if it raises, none."""
    survey.add_editing_layers()
    with gpkg.connect(survey.path) as database:
        database.execute("BEGIN IMMEDIATE")
        yield Editor(survey, database)
        survey.manifest = read_manifest(database, survey.path)


class Editor:
    """Shapes are in the survey's CRS, and features are named by layer and feature id.

    Sizes and totals follow at the next analysis.
    """

    def __init__(self, survey: Survey, database: sqlite3.Connection) -> None:
        self._survey, self.database = survey, database

    def add(self, shape: shapely.Geometry, plant_class: str | None = None) -> tuple[str, int]:
        """A missed plant, as a point or an outline. Returns its layer and feature id."""
        values: dict[str, Any] = {"class": plant_class}
        if isinstance(shape, shapely.Point) and not shape.is_empty:
            return POINTS, gpkg.insert_feature(self.database, POINTS, shape, values)
        layer = self._survey.subject
        if layer == "plants":
            values["plant_id"] = read_manifest(self.database, self._survey.path).last_plant_id + 1
            write_manifest(self.database, last_plant_id=values["plant_id"])
        return layer, gpkg.insert_feature(self.database, layer, _outline(shape), values)

    def mark_checked(self, area: shapely.Geometry, note: str | None = None) -> int:
        """Ground on which every plant is now right. Returns its feature id in `checked_areas`."""
        return gpkg.insert_feature(self.database, CHECKED, _outline(area), {"note": note})

    def delete(self, layer: str, fids: Iterable[int]) -> None:
        for fid in fids:
            self._change(layer, fid, "DELETE FROM {table}")

    def reclassify(self, layer: str, fids: Iterable[int], plant_class: str) -> None:
        for fid in fids:
            self._change(layer, fid, "UPDATE {table} SET class = ?", plant_class)

    def count(self, fids: Iterable[int]) -> None:
        """Let these plants count, although the model set them aside."""
        if "set_aside" in gpkg.columns(self.database, "plants"):
            for fid in fids:
                self._change("plants", fid, "UPDATE {table} SET set_aside = NULL")

    def reshape(self, layer: str, fid: int, shape: shapely.Geometry) -> None:
        """Give an outline a new shape, or move a point. It keeps its id and its columns."""
        if layer == POINTS and not (isinstance(shape, shapely.Point) and not shape.is_empty):
            raise OrthosegError(f"Layer {layer} holds points, and no {shape.geom_type}.")
        shape = shape if layer == POINTS else _outline(shape)
        column, (blob,) = gpkg.encode_shapes(self.database, self._editable(layer), [shape])
        self._change(layer, fid, f"UPDATE {{table}} SET {column} = ?", blob)

    def _editable(self, layer: str) -> str:
        if layer not in (layers := [*self._survey.searched, POINTS, CHECKED, MISSING_PLANTS]):
            raise OrthosegError(f"Layer {layer} cannot be edited. Choose from {', '.join(layers)}.")
        return layer

    def _change(self, layer: str, fid: int, statement: str, *values: Any) -> None:
        statement = statement.format(table=self._editable(layer)) + " WHERE rowid = ?"
        if not self.database.execute(statement, [*values, int(fid)]).rowcount:
            raise OrthosegError(f"Layer {layer} has no feature {fid}. It may have been deleted.")


def _outline(shape: shapely.Geometry) -> shapely.MultiPolygon:
    valid = shapely.make_valid(shapely.force_2d(shape), method="structure", keep_collapsed=False)
    if not 0 < valid.area < float("inf"):
        raise OrthosegError(f"This {shape.geom_type} encloses no ground. Draw it again.")
    parts = shapely.get_parts(shapely.get_parts(valid))
    return shapely.multipolygons(parts[shapely.area(parts) > 0])
