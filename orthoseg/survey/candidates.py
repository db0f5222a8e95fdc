"""What the model itself claims, kept beside the layer that a person edits.

A GIS does not show tables whose names begin with `gpkgext_`.
"""

import sqlite3
import zlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
from affine import Affine
from numpy.typing import NDArray
from scipy.spatial import KDTree

from orthoseg.measure.sizes import SIZES
from orthoseg.segment.candidates import CANDIDATE, Candidates, no_candidates
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.record import Survey

CLAIMS, CANDIDATES = "gpkgext_orthoseg_claims", "gpkgext_orthoseg_candidates"
REFINED = "refined"
"""The `set_aside` of a detection that `refine` rejected."""
_CLAIM_TYPES = {
    "plant_id": "INTEGER PRIMARY KEY",
    **dict.fromkeys(["x", "y", *SIZES, "score"], "REAL"),
    **dict.fromkeys(["class", "set_aside"], "TEXT"),
    "candidate": "INTEGER",  # For a plant that was brought in after the run.
}


def create_claims(database: sqlite3.Connection) -> None:
    columns = ", ".join(f"{name} {kind}" for name, kind in _CLAIM_TYPES.items())
    database.execute(f"CREATE TABLE IF NOT EXISTS {CLAIMS} ({columns})")


def save_claims(database: sqlite3.Connection, claims: pd.DataFrame) -> None:
    """Add or replace the rows of these plants."""
    create_claims(database)
    claims = claims.reindex(columns=list(_CLAIM_TYPES))
    cells = [claims[name].to_numpy(object, na_value=None).tolist() for name in _CLAIM_TYPES]
    database.executemany(
        f"REPLACE INTO {CLAIMS} VALUES ({', '.join('?' * len(cells))})", zip(*cells, strict=True)
    )


def model_detections(survey: Survey) -> pd.DataFrame | None:
    """The model's plants as if nobody had edited them. None for a survey that does not keep them.

    The columns are `plant_id`, `x`, `y`, the sizes, `score`, `class`, `set_aside` and `candidate`.
    """
    with gpkg.connect(survey.path) as database:
        if not gpkg.columns(database, CLAIMS):
            return None
        numbers = {name: float for name, kind in _CLAIM_TYPES.items() if kind != "TEXT"}
        return pd.read_sql(f"SELECT * FROM {CLAIMS}", database, dtype=numbers | {"plant_id": int})


def weak_claims(survey: Survey, least: float) -> list[int]:
    """The ids of the plants that were brought in for a lower `--min-score` than `least`."""
    with gpkg.connect(survey.path) as database:
        if not gpkg.columns(database, CLAIMS):
            return []
        query = (
            f"SELECT plant_id FROM {CLAIMS} "
            "WHERE candidate NOTNULL AND set_aside IS NOT ? AND score < ?"
        )
        return [plant_id for (plant_id,) in database.execute(query, [REFINED, least - 1e-6])]


def save_candidates(database: sqlite3.Connection, batches: Iterable[Candidates]) -> None:
    database.execute(f"CREATE TABLE IF NOT EXISTS {CANDIDATES} (data BLOB)")
    rows = ([zlib.compress(batch.tobytes(), 1)] for batch in batches)
    database.executemany(f"INSERT INTO {CANDIDATES} VALUES (?)", rows)


def read_candidates(survey: Survey) -> Candidates:
    """In the pixels that the model saw. A survey that does not keep them has none."""
    with gpkg.connect(survey.path) as database:
        if not gpkg.columns(database, CANDIDATES):
            return no_candidates()
        rows = database.execute(f"SELECT data FROM {CANDIDATES} ORDER BY rowid")
        return np.frombuffer(bytearray().join(zlib.decompress(data) for (data,) in rows), CANDIDATE)


def candidate_of(survey: Survey, claims: pd.DataFrame, candidates: Candidates) -> NDArray[np.intp]:
    """For each claim, the index of the candidate that describes it, or -1.

    A tile describes its own view of a plant, so those of the run are paired by place.
    """
    index = claims["candidate"].fillna(-1).to_numpy(np.intp, copy=True)
    found, of_run = np.flatnonzero(candidates["is_found"]), np.flatnonzero(index < 0)
    if len(found) and len(of_run):
        settings, own = survey.manifest.settings, claims.iloc[of_run]
        xy = np.column_stack(~Affine(*settings.transform) @ (own["x"].values, own["y"].values))
        distance, nearest = KDTree(candidates["centre"][found]).query(xy)
        by_distance = np.argsort(distance, kind="stable")
        first = by_distance[np.unique(nearest[by_distance], return_index=True)[1]]
        first = first[
            distance[first] <= own["length_m"].values[first] / settings.resolution_m / 2 + 2
        ]
        index[of_run[first]] = found[nearest[first]]
    return index


def described(candidates: Candidates, index: NDArray[np.intp]) -> Candidates:
    """The candidates that `candidate_of` names. For a claim with none, the colours are NaN."""
    rows = np.zeros(len(index), CANDIDATE)
    rows["colour"] = np.nan
    rows[index >= 0] = candidates[index[index >= 0]]
    return rows
