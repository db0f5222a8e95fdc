"""Bring a survey's plants into line with new scores. What a person touched or checked stays."""

import sqlite3
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from orthoseg.refining import merged
from orthoseg.refining.pool import Pool, with_own_values
from orthoseg.refining.rivals import find_rivals, winners
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.candidates import CLAIMS, save_claims
from orthoseg.survey.new_layers import claims_of
from orthoseg.survey.record import Survey, write_manifest
from orthoseg.survey.sample_plants import outlines_near

_LEAST_KEPT = 0.6
"""The share of a new outline that its neighbours must leave to it."""
STATE = ["score", "class", "set_aside"]


@dataclass(frozen=True)
class Verdict:
    """A score and a class for every candidate."""

    scores: Any
    labels: Any
    classes: tuple[str, ...]
    threshold: float

    def names(self, index: Any) -> Any:
        return np.array(self.classes, object)[self.labels[index]]

    def counting(self, new: GeoDataFrame) -> GeoDataFrame:
        """Outlines of some `candidate`, with the `STATE` of a plant that counts."""
        index = new["candidate"].to_numpy()
        state = {"score": self.scores[index].astype(float).round(6), "class": self.names(index)}
        return new.assign(**state, set_aside=None)


def choose(pool: Pool, scores: Any, least: float, staying: Any) -> Any:
    """True for the candidates that score `least`, may be changed, and have no better rival.

    The `staying` claims give way to none. Nor does one that a person deleted come back as another.
    """
    claims = pool.claims
    fixed = pool.where(staying | (claims["fid"] < 0))
    is_open = pool.where(claims["is_free"]) | (pool.is_spare & ~pool.is_checked)
    passing = is_open & ~fixed & (scores >= least)
    live = np.flatnonzero(passing | fixed)
    rivals = find_rivals(pool.candidates[live])
    is_barred = (rivals @ fixed[live]) & pool.is_spare[live]
    passing[live] = winners(rivals, scores[live] * (passing[live] & ~is_barred))
    return passing


def new_outlines(pool: Pool, index: Any, keep_off: Any) -> GeoDataFrame:
    """Of these candidates, by `candidate`, cut back where they overlap the features `keep_off`.

    One that would be mostly cut away is left out.
    """
    shapes = pool.outlines(index)
    whole = shapely.area(shapes)
    others = outlines_near(pool.survey, shapes[whole > 0])
    others = shapely.make_valid(others.geometry[others.index.isin(keep_off)].to_numpy())
    for new, old in shapely.STRtree(others).query(shapes, "intersects").T:
        shapes[new] = shapely.difference(shapes[new], others[old])
    found = GeoDataFrame({"candidate": index}, geometry=shapes, crs=pool.survey.crs)
    return found[shapely.area(shapes) > _LEAST_KEPT * whole]


def new_plants(pool: Pool, verdict: Verdict, index: Any, keep_off: Any) -> GeoDataFrame:
    """The `new_outlines` clear of a person's points and checked ground, with a `STATE`."""
    new = new_outlines(pool, index, keep_off)
    shapes = new.geometry.to_numpy()
    is_clear = ~shapely.intersects(pool.checked, shapely.centroid(shapes))
    is_clear[pool.points.sindex.query(shapes, "intersects")[0]] = False
    return verdict.counting(new[is_clear])


def recut(pool: Pool, claims: pd.DataFrame, parts: Any) -> tuple[pd.Series, GeoDataFrame]:
    """Which of these claims stand, and the pieces to add, if each candidate is so many `parts`.

    A piece has the `candidate` and the `fid` of the outline that it is cut from.
    """
    index, is_piece = claims["index"].to_numpy(), claims["is_piece"]
    is_standing = is_piece & claims["set_aside"].isna()
    is_done = np.bincount(index[is_standing], minlength=len(parts)) == parts
    stands = (is_standing & is_done[index]).where(is_piece, ~is_done[index])
    due = claims[stands & ~is_piece & (parts[index] > 1)]
    due = due[~due["fid"].isin(with_own_values(pool.survey))]
    fids = due["fid"].to_numpy()
    outlines = gpkg.read_layer_by_id(pool.survey.path, "plants", fids=fids, columns=[])
    shapes = shapely.make_valid(outlines.geometry.loc[fids].to_numpy())
    is_clear = ~shapely.intersects(pool.checked, shapes)
    due = due[is_clear]
    shapes, whole = merged.cut(shapes[is_clear], parts[due["index"]], pool.transform)
    cells = {"candidate": due["index"].to_numpy()[whole], "fid": due["fid"].to_numpy()[whole]}
    pieces = GeoDataFrame(cells, geometry=shapes, crs=pool.survey.crs)
    return stands & ~claims.index.isin(due.index), pieces[shapely.area(shapes) > 0]


def insert(survey: Survey, database: sqlite3.Connection, new: GeoDataFrame) -> None:
    """New plants, with their `candidate` and `STATE`, as the model's own."""
    if not len(new):
        return
    query = "SELECT max(plant_id) FROM plants WHERE typeof(plant_id) = 'integer'"
    (last,) = database.execute(query).fetchone()
    last = max(last or 0, survey.manifest.last_plant_id)
    new = new.assign(plant_id=last + 1 + np.arange(len(new)))
    parts, plant = shapely.get_parts(new.geometry.to_numpy(), return_index=True)
    is_solid = shapely.area(parts) > 0
    shapes = shapely.multipolygons(parts[is_solid], indices=plant[is_solid])
    cells = {n: new[n].to_numpy(object, na_value=None).tolist() for n in ("plant_id", *STATE)}
    gpkg.insert_features(database, "plants", shapes, cells)
    save_claims(database, claims_of(new).assign(candidate=new["candidate"].to_numpy()))
    write_manifest(database, last_plant_id=last + len(new))


def update(database: sqlite3.Connection, claims: pd.DataFrame) -> None:
    """Write these claims' `STATE`, to their features too."""
    state = claims[STATE].astype({"class": object, "set_aside": object})
    gpkg.update_columns(database, "plants", state.set_index(claims["fid"]))
    gpkg.update_columns(database, CLAIMS, state.set_index(claims["plant_id"]))


def removable(pool: Pool, claims: Any) -> pd.DataFrame:
    """Those of these claims that hold nothing of a person's."""
    return pool.claims[claims & ~pool.claims["fid"].isin(with_own_values(pool.survey))]


def withdraw(database: sqlite3.Connection, claims: pd.DataFrame) -> None:
    """Take away plants that were brought in after the run."""
    for table, key in (("plants", "fid"), (CLAIMS, "plant_id")):
        rows = [[value] for value in claims[key].tolist()]
        database.executemany(f"DELETE FROM {table} WHERE rowid = ?", rows)
