"""A survey's candidates, and what the model and the person have made of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from geopandas import GeoDataFrame

from orthoseg.errors import OrthosegError
from orthoseg.segment.candidates import Candidates, enlarged, sketches_of
from orthoseg.stitch.detection import Patch
from orthoseg.stitch.outline import outline, to_map
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey import verification
from orthoseg.survey.candidates import candidate_of, model_detections, read_candidates
from orthoseg.survey.record import Survey

_SAME_PLACE_PX = 0.01
_SAME_AREA = 0.01
_COMPARED = ["plant_id", "class", "set_aside"]


@dataclass(frozen=True)
class Pool:
    survey: Survey
    candidates: Candidates
    claims: pd.DataFrame
    """The model's plants, with these further columns. `index`: its candidate, or -1. `fid`: its
    feature, or -1 once a person has deleted or reshaped it. `named`: the class that a person gave
    it, if any. `is_untouched`: it is as it was written. `is_free`: nor is it
    checked or clicked on, so it may be changed. `is_piece`: it was cut from an earlier claim, and
    has that one's `index`."""
    drawn: GeoDataFrame
    """The outlines that a person drew or reshaped, by feature id."""
    points: GeoDataFrame
    checked: shapely.Geometry

    @cached_property
    def transform(self) -> Affine:
        return Affine(*self.survey.manifest.settings.transform)

    def in_pixels(self, xy: Any) -> Any:
        return np.column_stack(~self.transform @ (xy[:, 0], xy[:, 1]))

    @cached_property
    def xy(self) -> Any:
        """The candidates' centres, in the survey's CRS."""
        return np.column_stack(self.transform @ tuple(self.candidates["centre"].T.astype(float)))

    @cached_property
    def is_checked(self) -> Any:
        return shapely.intersects_xy(self.checked, *self.xy.T)

    def where(self, claims: Any) -> Any:
        """True for the candidates of these claims."""
        index, chosen = self.claims["index"][claims], np.zeros(len(self.candidates), bool)
        chosen[index[index >= 0]] = True
        return chosen

    @cached_property
    def is_claimed(self) -> Any:
        return self.where(slice(None))

    @cached_property
    def is_spare(self) -> Any:
        return ~self.candidates["is_found"] & ~self.is_claimed

    @property
    def is_usable(self) -> Any:
        """False for a second tile's view of a plant."""
        return self.is_claimed | self.is_spare

    def outlines(self, index: Any) -> Any:
        """From the candidates' sketches, in the survey's CRS. A few may be empty."""
        masks = enlarged(sketches_of(self.candidates[index]))
        patches = [[Patch.at(soft.logits > 0, soft.row, soft.col)] for soft in masks]
        return to_map(outline(patches), self.transform)


def read_pool(survey: Survey) -> Pool:
    if survey.subject != "plants":
        raise OrthosegError(f"This survey counts {survey.subject}, and only plants can be refined.")
    if (claims := model_detections(survey)) is None or not survey.manifest.settings.transform:
        raise OrthosegError(
            "This survey has no weak detections: an earlier release made it. Run the mosaic "
            "again into a new folder, or teach a model from this survey with orthoseg train."
        )
    candidates, checked = read_candidates(survey), verification.checked_ground(survey)
    shapely.prepare(checked)
    claims["index"] = index = candidate_of(survey, claims, candidates)
    claims["is_piece"] = claims["index"].duplicated() & (index >= 0)
    whole = claims[(index >= 0) & ~claims["is_piece"]]
    # A tile may have seen only a part.
    candidates["area"][whole["index"]] = whole["area_m2"] / survey.manifest.settings.resolution_m**2
    points = survey.features("added_points", "points").explode(index_parts=False)
    drawn = _compare(survey, claims, shapely.STRtree(points.geometry.to_numpy()))
    claims["is_free"] &= ~shapely.intersects_xy(checked, claims["x"], claims["y"])
    if claims["is_piece"].any():  # An outline and its pieces change together, or not at all.
        is_held = ~claims["is_free"] | claims["fid"].isin(with_own_values(survey))
        held = np.intersect1d(index[is_held], index[claims["is_piece"]])
        claims["is_free"] &= ~claims["index"].isin(held)
    return Pool(survey, candidates, claims, drawn, points, checked)


def _compare(survey: Survey, claims: pd.DataFrame, clicks: shapely.STRtree) -> GeoDataFrame:
    """Give `claims` the columns that say what became of them. Returns the person's outlines.

    They are compared by place and size, since a program that saves a layer may renumber it.
    """
    pixel = Affine(*survey.manifest.settings.transform)
    tolerance = _SAME_PLACE_PX * abs(pixel.determinant) ** 0.5
    to_m2 = survey.manifest.settings.resolution_m**2 / abs(pixel.determinant)
    fids, named = np.full(len(claims), -1), np.full(len(claims), None, object)
    (is_untouched, is_clicked), drawn = np.zeros((2, len(claims)), bool), []
    claimed = {name: claims[name].to_numpy(object, na_value="") for name in ("class", "set_aside")}
    by_id = pd.Index(claims["plant_id"].astype(float))
    for chunk in survey.chunks(columns=_COMPARED):
        cells = chunk.reindex(columns=_COMPARED)
        at = by_id.get_indexer(pd.to_numeric(cells["plant_id"], errors="coerce"))
        rows = np.flatnonzero(at >= 0)
        shapes, own = chunk.geometry.to_numpy()[rows], claims.iloc[at[rows]]
        away = shapely.distance(shapely.centroid(shapes), shapely.points(own["x"], own["y"]))
        grown = shapely.area(shapes) * to_m2 / own["area_m2"].to_numpy() - 1
        rows = rows[(away < tolerance) & (np.abs(grown) < _SAME_AREA) & (fids[at[rows]] < 0)]
        rows = rows[np.unique(at[rows], return_index=True)[1]]
        at, now = at[rows], {n: cells[n].to_numpy(object, na_value="")[rows] for n in claimed}
        fids[at], is_renamed = chunk.index[rows], now["class"] != claimed["class"][at]
        named[at[is_renamed]] = now["class"][is_renamed]
        is_untouched[at] = ~is_renamed & (now["set_aside"] == claimed["set_aside"][at])
        is_clicked[at[clicks.query(chunk.geometry.to_numpy()[rows], "intersects")[0]]] = True
        drawn.append(chunk.drop(chunk.index[rows]))
    claims["fid"], claims["named"], claims["is_untouched"] = fids, named, is_untouched
    # One with no score was outlined under a click.
    claims["is_free"] = is_untouched & ~is_clicked & claims["score"].notna()
    outlines = pd.concat(drawn)
    outlines.geometry = shapely.make_valid(outlines.geometry.to_numpy())
    return outlines[shapely.area(outlines.geometry.to_numpy()) > 0]


def with_own_values(survey: Survey) -> set[int]:
    """The feature ids of the plants that have a value in a person's own column."""
    with gpkg.connect(survey.path) as database:
        ours = {*survey.derived_columns("plants"), "plant_id", "class", "score", "set_aside"}
        ours.add(gpkg.id_column(database, "plants"))
        kinds = gpkg.columns(database, "plants")
        own = [n for n, kind in kinds.items() if n not in ours and "POLYGON" not in kind.upper()]
        filled = " OR ".join(f"coalesce({gpkg.quoted(name)}, '') != ''" for name in own) or "0"
        return {fid for (fid,) in database.execute(f"SELECT rowid FROM plants WHERE {filled}")}
