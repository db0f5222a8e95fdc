"""What a survey remembers of its empty sites: how they looked, and which a person deleted."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.candidates import CLAIMS
from orthoseg.survey.record import Survey

MISSING_PLANTS = "missing_plants"
DELETED_SITES = "deleted_sites"
"""A person's layer, so that a survey with it counts as edited. Deleting from it undoes."""
_LISTED, _LOOKS = "gpkgext_orthoseg_listed_sites", "gpkgext_orthoseg_site_looks"


def deleted_sites(survey: Survey) -> Floats:
    """(N, 2): all that a person has deleted from the layer, before its last analysis or since."""
    earlier = shapely.get_coordinates(survey.features(DELETED_SITES, "points").geometry)
    return np.concatenate([earlier, _newly_deleted(survey, survey.features(MISSING_PLANTS))])


def deleted_plants(survey: Survey) -> Floats:
    """(N, 2): where the model found a plant that is no longer in the layer."""
    with gpkg.connect(survey.path) as database:
        if not gpkg.columns(database, CLAIMS):
            return np.empty((0, 2))
        present = "SELECT plant_id FROM plants WHERE plant_id NOTNULL"
        rows = database.execute(f"SELECT x, y FROM {CLAIMS} WHERE plant_id NOT IN ({present})")
        return np.array(rows.fetchall(), float).reshape(-1, 2)


def stored_looks(survey: Survey) -> pd.DataFrame:
    """`x`, `y`, and whether the mosaic last showed a `plant` or a `road` there."""
    return _read(survey, _LOOKS, {"x": float, "y": float, "plant": bool, "road": bool})


def save_missing(survey: Survey, missing: GeoDataFrame | None, looks: pd.DataFrame | None) -> None:
    """Replace the layer. With no `looks`, the earlier ones stay."""
    now = survey.features(MISSING_PLANTS)
    if len(deleted := _newly_deleted(survey, now)):
        points = GeoDataFrame(geometry=shapely.points(deleted), crs=survey.crs)
        gpkg.write_layer(
            survey.path, DELETED_SITES, points, "Point", append=survey.has(DELETED_SITES)
        )
    # Deletions are now kept. Any other edit is kept as a copy of the layer.
    is_unedited = len(deleted) > 0 and bool(
        np.isin(_checks(now), _listed(survey)["checksum"]).all()
    )
    survey.put(MISSING_PLANTS, missing, "Point", keep_edits=not is_unedited)
    written = survey.features(MISSING_PLANTS)
    x, y = shapely.get_coordinates(written.geometry).T
    _write(survey, _LISTED, pd.DataFrame({"x": x, "y": y, "checksum": _checks(written)}))
    if looks is not None:
        _write(survey, _LOOKS, looks)


def _newly_deleted(survey: Survey, now: GeoDataFrame) -> Floats:
    """By place, since another program may renumber a layer. A point that was moved is not deleted.

    To remove the whole layer says nothing about its sites.
    """
    listed = _listed(survey)[["x", "y"]].to_numpy()
    if not len(listed) or not survey.has(MISSING_PLANTS):
        return np.empty((0, 2))
    nearest = KDTree(listed).query(shapely.get_coordinates(now.geometry))[1]
    return np.delete(listed, nearest, axis=0)


def _listed(survey: Survey) -> pd.DataFrame:
    return _read(survey, _LISTED, {"x": float, "y": float, "checksum": np.int64})


def _checks(features: GeoDataFrame) -> np.ndarray:
    """A number for each feature that changes with its place and its cells."""
    cells = pd.DataFrame(features.to_wkb(hex=True)).astype(object).map(str)
    return np.asarray(pd.util.hash_pandas_object(cells, index=False)).view(np.int64)


def _read(survey: Survey, table: str, types: dict[str, type]) -> pd.DataFrame:
    with gpkg.connect(survey.path) as database:
        if not gpkg.columns(database, table):
            return pd.DataFrame(columns=list(types)).astype(types)
        return pd.read_sql(f"SELECT * FROM {table}", database, dtype=types)


def _write(survey: Survey, table: str, rows: pd.DataFrame) -> None:
    with gpkg.connect(survey.path) as database:
        rows.to_sql(table, database, if_exists="replace", index=False)
