"""Changes to a GeoPackage that leave everything else in it as it was.

Rewriting a layer would renumber its features and lose column types, defaults and aliases, so
columns are changed in place, with SQLite.
"""

import hashlib
import sqlite3
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from orthoseg.errors import OrthosegError
from orthoseg.gdal_path import gdal_path
from orthoseg.text import free_name

_SQL_TYPES = {"b": "BOOLEAN", "i": "INTEGER", "u": "INTEGER", "f": "REAL"}
_CATALOGUES = (
    "gpkg_extensions",
    "gpkg_geometry_columns",
    "gpkg_ogr_contents",
    "gpkg_data_columns",
    "gpkg_metadata_reference",
    "gpkg_contents",
)
_ROWS_AT_ONCE = 50_000
_SHAPE_COLUMN = (
    "SELECT column_name, srs_id FROM gpkg_geometry_columns WHERE table_name = ? COLLATE NOCASE"
)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@lru_cache(maxsize=1)  # A trigger asks five times in a row.
def _bounds(blob: bytes | None) -> tuple[float, ...]:
    """A GeoPackage's shape is a header, an envelope whose size the header's flags give, and WKB."""
    wkb = blob and blob[8 + (0, 32, 48, 48, 64)[blob[3] >> 1 & 7] :]
    return tuple(shapely.bounds(shapely.from_wkb(wkb)).tolist())


@contextmanager
def connect(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction."""
    try:
        with closing(sqlite3.connect(path)) as database, database:
            # The spatial index's triggers call these.
            database.create_function("ST_IsEmpty", 1, lambda blob: isnan(_bounds(blob)[0]))
            for at, edge in enumerate(("MinX", "MinY", "MaxX", "MaxY")):
                database.create_function(f"ST_{edge}", 1, lambda b, at=at: _bounds(b)[at])
            yield database
    except sqlite3.DatabaseError as error:
        raise OrthosegError(
            f"{path.name} cannot be used ({error}). Check that it is a whole survey, that no other "
            "program has it open, and that the disk has room."
        ) from error


def layer_names(database: sqlite3.Connection) -> list[str]:
    return [name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")]


def columns(database: sqlite3.Connection, layer: str) -> dict[str, str]:
    """Each column's declared type."""
    return {row[1]: row[2] for row in database.execute(f"PRAGMA table_info({quoted(layer)})")}


def sql_type(column: pd.Series) -> str:
    return _SQL_TYPES.get(column.dtype.kind, "TEXT")


def id_column(database: sqlite3.Connection, layer: str) -> str:
    return next(row[1] for row in database.execute(f"PRAGMA table_info({quoted(layer)})") if row[5])


def shape_bytes(database: sqlite3.Connection, layer: str) -> NDArray[Any]:
    """(2, N): the ids of a layer's features in order, and how large their shapes are."""
    column, _ = database.execute(_SHAPE_COLUMN, [layer]).fetchone()
    size = f"coalesce(length({quoted(column)}), 0)"
    rows = database.execute(f"SELECT rowid, {size} FROM {quoted(layer)} ORDER BY rowid")
    return np.fromiter(rows, np.dtype((np.int64, 2))).reshape(-1, 2).T


def digest(database: sqlite3.Connection, layer: str, ignore: Collection[str] = ()) -> str:
    """Changes whenever a person edits the layer, other than in the `ignore` columns."""
    listed = ", ".join(quoted(name) for name in columns(database, layer) if name not in ignore)
    hashed = hashlib.sha256()
    for row in database.execute(f"SELECT {listed} FROM {quoted(layer)} ORDER BY rowid"):
        hashed.update(repr(row).encode())
    return hashed.hexdigest()


def write_layer(
    path: Path, layer: str, frame: pd.DataFrame, shape: str | None = None, *, append: bool = False
) -> None:
    """Write a layer or a plain table. `shape` is its geometry type, which an empty frame needs."""
    taken, names = ["fid", "geom"], {}
    for name in frame.columns.drop("geometry", errors="ignore"):
        names[name] = free_name(name, taken, "input")
        taken.append(names[name])
    pyogrio.write_dataframe(
        frame.rename(columns=names),
        gdal_path(path),
        layer=layer,
        driver="GPKG",
        geometry_type=shape,
        promote_to_multi=shape.startswith("Multi") if shape else None,
        append=append,
        # QGIS 3.22 warns about version 1.4.
        dataset_options=None if path.exists() else {"VERSION": "1.3"},
    )


def read_layer_by_id(path: Path, layer: str, **filters: object) -> GeoDataFrame:
    """A layer or table, indexed by feature id. `filters` are pyogrio's."""
    return pyogrio.read_dataframe(
        gdal_path(path), layer=layer, fid_as_index=True, force_2d=True, on_invalid="fix", **filters
    )


def encode_shapes(
    database: sqlite3.Connection, layer: str, shapes: Sequence[shapely.Geometry]
) -> tuple[str, list[bytes]]:
    """The layer's quoted column of shapes, and these shapes for it. Its extent grows to fit."""
    column, srs = database.execute(_SHAPE_COLUMN, [layer]).fetchone()
    database.execute(
        "UPDATE gpkg_contents SET min_x = min(coalesce(min_x, ?1), ?1), "
        "min_y = min(coalesce(min_y, ?2), ?2), max_x = max(coalesce(max_x, ?3), ?3), "
        "max_y = max(coalesce(max_y, ?4), ?4) WHERE table_name = ?5",
        [*shapely.total_bounds(shapes).tolist(), layer],
    )
    envelopes = shapely.bounds(shapes)[:, [0, 2, 1, 3]].tolist()
    return quoted(column), [
        struct.pack("<2sBBi4d", b"GP", 0, 0b11, srs, *envelope) + wkb
        for envelope, wkb in zip(envelopes, shapely.to_wkb(shapes, output_dimension=2), strict=True)
    ]


def insert_features(
    database: sqlite3.Connection,
    layer: str,
    shapes: Sequence[shapely.Geometry],
    cells: Mapping[str, Sequence[Any]],
) -> list[int]:
    """Returns their feature ids. `cells` of a column that a person has deleted are left out."""
    column, blobs = encode_shapes(database, layer, shapes)
    kept = {quoted(name): cells[name] for name in cells.keys() & columns(database, layer).keys()}
    names, places = ", ".join([column, *kept]), ", ".join("?" * (len(kept) + 1))
    statement = f"INSERT INTO {quoted(layer)} ({names}) VALUES ({places})"
    rows = zip(blobs, *kept.values(), strict=True)
    return [database.execute(statement, row).lastrowid or 0 for row in rows]


def insert_feature(
    database: sqlite3.Connection, layer: str, shape: shapely.Geometry, values: Mapping[str, Any]
) -> int:
    return insert_features(database, layer, [shape], {n: [v] for n, v in values.items()})[0]


def drop_layer(database: sqlite3.Connection, layer: str) -> None:
    indexes = [f"rtree_{layer}_{column}" for column, _ in database.execute(_SHAPE_COLUMN, [layer])]
    for table in (layer, *indexes):
        database.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    for catalogue in _CATALOGUES:
        if catalogue in tables:
            database.execute(f"DELETE FROM {catalogue} WHERE table_name = ?", [layer])


def update_columns(database: sqlite3.Connection, layer: str, values: pd.DataFrame) -> None:
    """Set columns of the features that `values` is indexed by, adding those that are new."""
    table = quoted(layer)
    present = {name.casefold() for name in columns(database, layer)}
    for name in values:
        if name.casefold() not in present:
            kind = sql_type(values[name])
            database.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(name)} {kind}")
    assignments = ", ".join(f"{quoted(name)} = ?" for name in values)
    statement = f"UPDATE {table} SET {assignments} WHERE rowid = ?"
    for start in range(0, len(values) if assignments else 0, _ROWS_AT_ONCE):
        some = values.iloc[start : start + _ROWS_AT_ONCE]
        cells = [some[name].to_numpy(object, na_value=None).tolist() for name in some]
        database.executemany(statement, zip(*cells, some.index.tolist(), strict=True))
