"""A QGIS project that opens a survey's mosaic, layers and maps together."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio

from orthoseg import palette
from orthoseg.measure.indices import TITLES
from orthoseg.mosaic.display import Display, display_of
from orthoseg.mosaic.joined import JOINED_FILE
from orthoseg.outputs.indices import MAP_FILES
from orthoseg.outputs.qgis.looks import LAYERS, render
from orthoseg.outputs.qgis.styles import default_styles, signature

_MAPS = {
    "yield.tif": ("{weight} (g per m²)", palette.YIELD),
    "cover.tif": ("Canopy cover (%)", palette.COVER),
    "density.tif": ("{things} per m²", palette.DENSITY),
    **{file: (TITLES[name], palette.VIGOUR) for name, file in reversed(MAP_FILES.items())},
}


@dataclass(frozen=True)
class _Crs:
    wkt: str
    code: str


@dataclass(frozen=True)
class _Layer:
    id: str
    title: str
    source: str
    crs: _Crs
    shown: bool
    qml: str = ""
    """A vector layer's style; a raster has none."""
    ramp: Sequence[tuple[float, str]] = ()
    display: Display | None = None


def write_project(folder, results=None, mosaic=None, home=None, name_for=str, **rest):
    if results is not None:
        rest = {"subject": results.subject, "weight_name": results.weight_name}
        rest["display"], mosaic = mosaic and display_of(mosaic), mosaic and mosaic.path
    return _write_project(folder, mosaic=mosaic, home=home, name_for=name_for, **rest)


def _write_project(
    folder: Path,
    *,
    mosaic: Path | None,
    display: Display | None = None,
    home: Path | None = None,
    subject: str = "plants",
    weight_name: str = "dry weight",
    name_for: Callable[[str], str] = str,
) -> Path:
    """Write `survey.qgs` for the styled `survey.gpkg` and the maps in `folder`, and name it.

    `home` is where the files will lie, if `folder` only stages them. A project there that a person
    has saved is never replaced: the new one is then called `survey-latest.qgs`. `name_for`
    gives the name that a map will have there.
    """
    home = (home or folder).resolve()
    with closing(sqlite3.connect(folder / "survey.gpkg")) as database:
        layers = list(_vector_layers(database))
        bounds = database.execute(
            "SELECT min(min_x), min(min_y), max(max_x), max(max_y) FROM gpkg_contents "
            "WHERE table_name IN ('footprint', 'plants')"
        ).fetchone()
    crs = next(layer.crs for layer in layers if layer.id == _id("plants"))
    if subject != "plants":
        layers = [layer for layer in layers if layer.id != _id("plants")]
    maps = [name for name in _MAPS if (folder / name).is_file()]
    words = {"things": subject.capitalize(), "weight": weight_name.capitalize()}
    layers += [_map_layer(folder / name, name_for(name), crs, words) for name in maps]
    if mosaic is not None and (folder / JOINED_FILE).is_file():
        joined = f"./{name_for(JOINED_FILE)}"
        layers.append(_Layer(_id("mosaic"), mosaic.stem, joined, crs, True, display=display))
    elif mosaic is not None and mosaic.is_file():
        source = _relative(mosaic, home)
        layers.append(_Layer(_id("mosaic"), mosaic.stem, source, crs, True, display=display))

    bounds = [edge or 0.0 for edge in bounds]
    text = render("project.qgs", title=home.name, crs=crs, bounds=bounds, layers=layers)
    text = _with_styles(text, layers)
    path = folder / next(name for name in _names() if not _saved_by_a_person(home / name))
    path.write_text(f"{text}\n<!-- {signature(text)} -->", encoding="utf-8")
    return path


def project_of(gpkg: Path, name: str, mosaic: Path | None, home: Path) -> str:
    """A project that shows another styled GeoPackage, to be called `name` in `home`."""
    with closing(sqlite3.connect(gpkg)) as database:
        layers = list(_vector_layers(database, name))
        bounds = database.execute(
            "SELECT min(min_x), min(min_y), max(max_x), max(max_y) FROM gpkg_contents"
        ).fetchone()
    crs = layers[0].crs
    if mosaic is not None and mosaic.is_file():
        source = _relative(mosaic, home.resolve())
        layers.append(_Layer(_id("mosaic"), mosaic.stem, source, crs, shown=True))
    text = render("project.qgs", title=gpkg.stem, crs=crs, bounds=bounds, layers=layers)
    return _with_styles(text, layers)


def _id(name: str) -> str:
    # QGIS replaces ids of ten characters or fewer.
    return f"orthoseg_layer_{name}"


def _vector_layers(database: sqlite3.Connection, file: str = "survey.gpkg") -> Iterator[_Layer]:
    """The layers that have a default style: a person's own on top, then ours."""
    styles = default_styles(database)
    rows = database.execute(
        "SELECT table_name, definition, organization, organization_coordsys_id "
        "FROM gpkg_geometry_columns JOIN gpkg_spatial_ref_sys USING (srs_id)"
    )
    systems = {
        name: _Crs(wkt, f"EPSG:{code}" if authority.upper() == "EPSG" else "")
        for name, wkt, authority, code in rows
    }
    for name in [*sorted(systems.keys() - LAYERS.keys()), *LAYERS]:
        if name in systems and styles.get(name):
            title, shown = LAYERS[name][:2] if name in LAYERS else (name, True)
            # Two sets of numbered squares would be taken for each other.
            shown &= not (name == "suggested_patches" and "sample_patches" in systems)
            source = f"./{file}|layername={name}"
            yield _Layer(_id(name), title, source, systems[name], shown, qml=styles[name])


def _map_layer(path: Path, name: str, crs: _Crs, words: dict[str, str]) -> _Layer:
    title, colours = _MAPS[path.name]
    title = title.format_map(words)
    with rasterio.open(path) as raster:
        shape = (min(raster.height, 1024), min(raster.width, 1024))
        values = raster.read(1, out_shape=shape, masked=True).compressed()
    low, high = 0.0, palette.ramp_top(values)
    if path.name in MAP_FILES.values() and values.size:
        low, high = np.percentile(values, [2, 99.8])  # In a young crop, few cells are leaves.
    stops = np.linspace(low, max(high, low + 1e-6), len(colours)).tolist()
    ramp = list(zip(stops, colours, strict=True))
    return _Layer(
        _id(path.stem.removesuffix("_map") + "_map"),
        title,
        f"./{name}",
        crs,
        shown=False,
        ramp=ramp,
    )


def _with_styles(text: str, layers: Sequence[_Layer]) -> str:
    """A project does not use the GeoPackage's default styles, so it gets a copy of each."""
    project = ElementTree.fromstring(text)
    for element, layer in zip(project.iter("maplayer"), layers, strict=True):
        # Where a person's style is unreadable, QGIS gives the layer a plain one.
        with suppress(ElementTree.ParseError):
            style = ElementTree.fromstring(layer.qml or "<qgis/>")
            element.attrib = {**style.attrib, **element.attrib}
            element.extend(style)
    ElementTree.indent(project)
    return ElementTree.tostring(project, encoding="unicode")


def _relative(path: Path, home: Path) -> str:
    path = path.resolve()
    if path.drive != home.drive:
        return path.as_posix()
    relative = Path(os.path.relpath(path, home)).as_posix()
    return relative if relative.startswith("../") else f"./{relative}"


def _names() -> Iterator[str]:
    return chain(["survey.qgs", "survey-latest.qgs"], (f"survey-latest-{n}.qgs" for n in count(2)))


def _saved_by_a_person(path: Path) -> bool:
    if not path.is_file():
        return False
    text, _, last_line = path.read_text(encoding="utf-8", errors="replace").rpartition("\n")
    return last_line != f"<!-- {signature(text)} -->"
