"""Default styles inside the GeoPackage, so that its layers open styled in QGIS."""

import sqlite3
from collections.abc import Collection, Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from orthoseg.outputs.qgis.looks import LAYERS, Style, render, style_for
from orthoseg.survey.geopackage import columns, connect

STYLE_NAME = "orthoseg"
# A legend longer than this is of no use; the rest are drawn as "other".
MAX_CLASSES = 40

# QGIS's own table. QGIS 3.22 applies a default style only if `update_time` is filled in.
_TABLE = """
CREATE TABLE IF NOT EXISTS layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    f_table_catalog TEXT(256), f_table_schema TEXT(256), f_table_name TEXT(256),
    f_geometry_column TEXT(256), styleName TEXT(30), styleQML TEXT, styleSLD TEXT,
    useAsDefault BOOLEAN, description TEXT, owner TEXT(30), ui TEXT(30),
    update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
)
"""

# "Zoom to layer" then works on an empty layer, and GDAL does not search it and complain.
_EXTENTS = """
UPDATE gpkg_contents SET (min_x, min_y, max_x, max_y) =
    (SELECT min_x, min_y, max_x, max_y FROM gpkg_contents WHERE table_name = 'footprint')
WHERE min_x IS NULL AND srs_id = (SELECT srs_id FROM gpkg_contents WHERE table_name = 'footprint')
    AND data_type = 'features'
"""


def add_styles(gpkg: Path, others: Mapping[str, Style] | None = None) -> None:
    """Give each known layer, and `others`, its default style. A person's are left as they are."""
    others = others or {}
    with connect(gpkg) as database:
        database.execute(_EXTENTS)
        database.execute(_TABLE)
        database.execute(
            "INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier, srs_id) "
            "VALUES ('layer_styles', 'attributes', 'layer_styles', 0)"
        )
        _remove_our_styles(database)
        theirs = default_styles(database)
        layers = database.execute(
            "SELECT table_name, column_name, geometry_type_name FROM gpkg_geometry_columns"
        ).fetchall()
        classes = _classes(database)
        for layer, geometry_column, geometry_type in layers:
            if layer not in {*LAYERS, *others} or layer in theirs:
                continue
            fields = columns(database, layer)
            label = _label_column(layer, fields)
            offered = _classes(database, layer) if layer == "lesions" else classes
            shape = _shape(layer, geometry_type)
            style = others.get(layer) or style_for(layer, shape, fields, offered, label)
            if layer == "missing_plants":
                style = replace(style, label_scale=_close_scale(database))
            qml = render("style.qml", style=style)
            database.execute(
                "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, "
                "f_geometry_column, styleName, styleQML, useAsDefault, description, update_time) "
                "VALUES ('', '', ?, ?, ?, ?, 1, ?, strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))",
                (layer, geometry_column, STYLE_NAME, qml, signature(qml)),
            )


def default_styles(database: sqlite3.Connection) -> dict[str, str]:
    """The QML document that QGIS would apply, by layer."""
    rows = database.execute(
        "SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault ORDER BY update_time"
    )
    return dict(rows.fetchall())


def signature(text: str) -> str:
    """Kept beside what orthoseg writes; it stops matching once a person has changed the text."""
    return f"Written by orthoseg, {sha256(text.encode()).hexdigest()[:16]}"


def _remove_our_styles(database: sqlite3.Connection) -> None:
    rows = database.execute("SELECT rowid, styleQML, description FROM layer_styles").fetchall()
    ours = [(row,) for row, qml, description in rows if description == signature(qml or "")]
    database.executemany("DELETE FROM layer_styles WHERE rowid = ?", ours)


def _classes(database: sqlite3.Connection, layer: str = "plants") -> list[str]:
    """The classes of the plants or lesions: the most often counted first, as in the report."""
    fields = columns(database, layer)
    if "class" not in fields:
        return []
    weight = "counted" if "counted" in fields else "1"
    rows = database.execute(
        f"SELECT class FROM {layer} WHERE class NOT NULL GROUP BY class "
        f"ORDER BY total({weight}) DESC, class LIMIT {MAX_CLASSES}"
    )
    return [str(name) for (name,) in rows]


def _close_scale(database: sqlite3.Connection) -> float:
    """The scale at which a plant is 8 mm wide, and so has room for a label."""
    if "length_m" not in columns(database, "plants"):
        return 0
    (length_m,) = database.execute("SELECT avg(length_m) FROM plants").fetchone()
    return round((length_m or 0) / 0.008)


def _label_column(layer: str, fields: Collection[str]) -> str:
    wanted = {"plots": "plot_id", "suggested_patches": "rank"}.get(layer)
    return wanted if wanted and wanted in fields else ""


def _shape(layer: str, geometry_type: str) -> str:
    """The kind of QGIS symbol. A layer of mixed or no geometries is declared as plain GEOMETRY."""
    if "POINT" in geometry_type:
        return "marker"
    if "LINE" in geometry_type:
        return "line"
    usual = dict.fromkeys(("added_points", "missing_plants", "deleted_sites"), "marker")
    usual |= {"rows": "line", "gaps": "line"}
    return usual.get(layer, "fill") if geometry_type == "GEOMETRY" else "fill"
