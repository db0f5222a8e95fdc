"""`survey.gpkg`: the one record of a survey, from which everything else is derived."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from orthoseg.errors import OrthosegError
from orthoseg.gdal_path import gdal_path
from orthoseg.inputs.layers import Kind, repair, reproject
from orthoseg.measure.doubts import CLOSED
from orthoseg.notices import notify
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.manifest import FORMAT_VERSION, Manifest
from orthoseg.text import free_name
from orthoseg.validation import check_version, from_table

SURVEY_FILE = "survey.gpkg"
SETTINGS_TABLE = "survey_settings"
_PLANTS_AT_ONCE = 20_000
_BYTES_AT_ONCE = 16_000_000


def survey_home(folder: str | Path) -> Path:
    """The folder of the survey that a user named by its folder or its file."""
    return Path(folder).parent if Path(folder).name == SURVEY_FILE else Path(folder)


def read_manifest(database: sqlite3.Connection, path: Path) -> Manifest:
    if not gpkg.columns(database, SETTINGS_TABLE):
        raise OrthosegError(
            f"{path} has no {SETTINGS_TABLE} table. Name a survey that orthoseg run wrote."
        )
    try:
        rows = database.execute(f"SELECT key, value FROM {SETTINGS_TABLE}")
        stored = {key: json.loads(value) for key, value in rows}
    except (ValueError, TypeError) as error:
        raise OrthosegError(
            f"The {SETTINGS_TABLE} table of {path} is not JSON ({error}). Undo the edit to it."
        ) from error
    check_version(stored.get("format_version"), FORMAT_VERSION, path)
    known = {key: stored[key] for key in stored.keys() & Manifest.__dataclass_fields__.keys()}
    manifest = from_table(Manifest, known, f"The {SETTINGS_TABLE} table of {path}")
    plot_columns = set(manifest.derived.columns.get("plots", ()))
    if manifest.hedged_plots is None and "count_doubt" in plot_columns.intersection(
        gpkg.columns(database, "plots")
    ):
        # The first surveys hold this only among their plots' reasons for doubt.
        closed = database.execute("SELECT rowid FROM plots WHERE instr(count_doubt, ?)", [CLOSED])
        return replace(manifest, hedged_plots=tuple(fid for (fid,) in closed))
    return manifest


def write_manifest(database: sqlite3.Connection, **fields: Any) -> None:
    database.executemany(
        f"INSERT INTO {SETTINGS_TABLE} (key, value) VALUES (?, ?) "
        "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
        [(key, json.dumps(value, default=asdict)) for key, value in fields.items()],
    )


def edits_digest(database: sqlite3.Connection, manifest: Manifest) -> str:
    """Changes when a person edits a survey or adds to it, and not when it is analysed again."""
    written = manifest.derived
    layers = {
        layer: gpkg.digest(database, layer, written.columns.get(layer, ()))
        for layer in gpkg.layer_names(database)
        if layer not in ("layer_styles", SETTINGS_TABLE)
    }
    edited = {layer: now for layer, now in layers.items() if now != written.layers.get(layer)}
    return sha256(json.dumps([edited], sort_keys=True).encode()).hexdigest()[:24]


class Survey:
    """A survey's file. It knows what orthoseg wrote, and so never replaces a person's work."""

    def __init__(self, path: Path, home: Path | None = None) -> None:
        if not path.is_file():
            raise OrthosegError(f"There is no {path}. Name a folder that orthoseg run wrote.")
        self.path = path
        self.home = home or path.parent
        """The survey's folder, also where `path` is a staged copy."""
        with gpkg.connect(path) as database:
            self.manifest = read_manifest(database, path)
        self.subject: str = self.manifest.model.subject
        """The layer of what is counted: `leaves` where the model outlined no plants."""
        for layer in ("plants", self.subject, "footprint"):
            if not self.has(layer):
                raise OrthosegError(f"{path} has no layer {layer}. Give that layer its name back.")
        self.crs = CRS.from_user_input(pyogrio.read_info(gdal_path(path), layer="plants")["crs"])

    def save(self, **fields: Any) -> None:
        """Change these fields of the manifest."""
        self.manifest = replace(self.manifest, **fields)
        with gpkg.connect(self.path) as database:
            write_manifest(database, **fields)

    @property
    def pixel_m(self) -> float:
        """The size of the mosaic's own pixels."""
        return self.manifest.mosaic.native_resolution_m or self.manifest.settings.resolution_m

    @property
    def searched(self) -> list[str]:
        """The layers that a model filled."""
        later = [layer for layer in ("leaves", "lesions") if getattr(self.manifest, layer)]
        return list(dict.fromkeys([self.subject, *later]))

    def traced_m(self, layer: str) -> float:
        """The size of the pixels whose edges a layer's outlines follow."""
        return float(getattr(self.manifest, layer, self.manifest.settings).resolution_m)

    def edits_digest(self) -> str:
        with gpkg.connect(self.path) as database:
            return edits_digest(database, self.manifest)

    def has(self, layer: str) -> bool:
        return self._stored_name(layer) is not None

    def _stored_name(self, layer: str) -> str | None:
        with gpkg.connect(self.path) as database:
            return next(
                (name for name in gpkg.layer_names(database) if name.lower() == layer), None
            )

    def derived_columns(self, layer: str) -> list[str]:
        return list(self.manifest.derived.columns.get(layer, []))

    def table(self, layer: str) -> pd.DataFrame:
        """A table, or a layer's attributes, indexed by feature id."""
        return gpkg.read_layer_by_id(self.path, layer, read_geometry=False)

    def features(self, layer: str, kind: Kind = "any") -> GeoDataFrame:
        """A layer's valid features in the survey's CRS; none if a person deleted the layer."""
        if not self.has(layer):
            return GeoDataFrame(geometry=[], crs=self.crs)
        features = repair(f"Layer {layer}", gpkg.read_layer_by_id(self.path, layer), kind)
        return reproject(f"Layer {layer}", features, self.crs)

    def chunks(self, layer: str | None = None, **filters: object) -> Iterator[GeoDataFrame]:
        """A layer's features as stored, a chunk at a time. There is always a first chunk."""
        layer = layer or self.subject
        with gpkg.connect(self.path) as database:
            key = gpkg.quoted(gpkg.id_column(database, layer))
            ids, sizes = gpkg.shape_bytes(database, layer)
        loads = np.maximum(sizes, _BYTES_AT_ONCE // _PLANTS_AT_ONCE).cumsum() // _BYTES_AT_ONCE
        for some in np.split(ids, np.flatnonzero(np.diff(loads)) + 1) if len(ids) else [[0]]:
            where = f"{key} BETWEEN {some[0]} AND {some[-1]}"
            yield gpkg.read_layer_by_id(self.path, layer, where=where, **filters)

    def outlines(self, bounds: Sequence[float], layer: str | None = None) -> GeoDataFrame:
        """The features whose outlines reach into (left, bottom, right, top)."""
        return gpkg.read_layer_by_id(self.path, layer or self.subject, bbox=tuple(bounds))

    def outline(self, layer: str, fid: int) -> shapely.Geometry:
        return gpkg.read_layer_by_id(self.path, layer, fids=[fid]).geometry.iloc[0]

    def add_editing_layers(self) -> None:
        """The empty layers in which a person clicks missed plants and marks checked ground."""
        for layer, shape, column in (
            ("added_points", "Point", "class"),
            ("checked_areas", "MultiPolygon", "note"),
        ):
            if not self.has(layer):
                empty = GeoDataFrame({column: np.empty(0, object)}, geometry=[], crs=self.crs)
                gpkg.write_layer(self.path, layer, empty, shape)

    def put(
        self,
        layer: str,
        frame: pd.DataFrame | None,
        shape: str | None = None,
        *,
        keep_edits: bool = True,
    ) -> None:
        """Replace a layer, or with None remove it. One that a person changed is kept aside."""
        written = self.manifest.derived
        if frame is None and layer not in written.layers:
            return
        if name := self._stored_name(layer):
            with gpkg.connect(self.path) as database:
                now = gpkg.digest(database, name, self.derived_columns(layer))
                spare = free_name(layer, gpkg.layer_names(database), "edited")
            if keep_edits and now != written.layers.get(layer):
                gpkg.write_layer(self.path, spare, gpkg.read_layer_by_id(self.path, name))
                notify(f"{layer}.kept", f"Layer {name} held your edits, and is kept as {spare}.")
            with gpkg.connect(self.path) as database:
                gpkg.drop_layer(database, name)
        written.layers.pop(layer, None)
        written.columns.pop(layer, None)
        if frame is not None:
            gpkg.write_layer(self.path, layer, frame, shape)
            with gpkg.connect(self.path) as database:
                written.layers[layer] = gpkg.digest(database, layer)
        self.save(derived=written)

    def displaced(self, layer: str, names: Collection[str]) -> dict[str, str]:
        """New names for those of a person's columns that derived columns `names` would replace."""
        ours, wanted = self.derived_columns(layer), {name.casefold() for name in names}
        with gpkg.connect(self.path) as database:
            present = list(gpkg.columns(database, layer))
        return {
            name: free_name(name, [*present, *names], "input")
            for name in present
            if name not in ours and name.casefold() in wanted
        }

    def set_columns(self, layer: str, values: pd.DataFrame, keep: Collection[str] = ()) -> None:
        """Make `values`, indexed by feature id, the layer's derived columns.

        Earlier derived columns go, unless they are among them or named in `keep`.
        """
        table, earlier = gpkg.quoted(layer), self.derived_columns(layer)
        kept = [name for name in earlier if name in keep and name not in values]
        displaced = self.displaced(layer, list(values))
        # A type may change: new plots may be named in words where the old ones had numbers.
        wanted = {name: gpkg.sql_type(values[name]) for name in values}
        with gpkg.connect(self.path) as database:
            for name, kind in gpkg.columns(database, layer).items():
                column = gpkg.quoted(name)
                if spare := displaced.get(name):
                    database.execute(f"ALTER TABLE {table} RENAME {column} TO {gpkg.quoted(spare)}")
                    text = f"Your column {name} of layer {layer} is kept as {spare}."
                    notify(f"{layer}.column_kept", text)
                elif name in earlier and name not in kept and kind != wanted.get(name):
                    database.execute(f"ALTER TABLE {table} DROP COLUMN {column}")
            gpkg.update_columns(database, layer, values)
            self.manifest.derived.columns[layer] = [*values, *kept]
            write_manifest(database, derived=self.manifest.derived)
