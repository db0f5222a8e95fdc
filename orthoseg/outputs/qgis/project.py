"""A QGIS project that opens a survey's mosaic, layers and maps together."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio

from orthoseg import palette
from orthoseg.analysis.results import Results
from orthoseg.measure.indices import TITLES
from orthoseg.mosaic.display import Display, display_of
from orthoseg.mosaic.joined import JOINED_FILE
from orthoseg.mosaic.reader import Mosaic
from orthoseg.outputs.heading import survey_heading
from orthoseg.outputs.indices import MAP_FILES
from orthoseg.outputs.qgis.layout import Layout
from orthoseg.outputs.qgis.looks import LAYERS, WORKING_LAYERS, render
from orthoseg.outputs.qgis.styles import default_styles, signature
from orthoseg.outputs.report.answer import answer
from orthoseg.outputs.weight_names import exported_name

_MAPS = {
    "weed_cover.tif": ("Weed cover (%)", palette.WEEDS),
    "weed_density.tif": ("Weeds per m²", palette.WEEDS),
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

    @property
    def printed_as(self) -> str:
        """Its name in the print layout, without any instruction. Empty if it is left out."""
        is_printed = self.shown and self.id not in map(_id, WORKING_LAYERS)
        return self.title.partition(": ")[0] if is_printed else ""


def write_project(
    folder: Path,
    results: Results,
    mosaic: Mosaic | None,
    home: Path | None = None,
    name_for: Callable[[str], str] = str,
) -> Path:
    """Write `survey.qgs` for the styled `survey.gpkg` and the maps in `folder`, and name it.

    `home` is where the files will lie, if `folder` only stages them. A project there that a person
    has saved is never replaced: the new one is then called `survey-latest.qgs`. `name_for`
    gives the name that a map will have there.
    """
    home = (home or folder).resolve()
    with closing(sqlite3.connect(folder / "survey.gpkg")) as database:
        by_id = {layer.id: layer for layer in _vector_layers(database)}
    crs = by_id[_id("plants")].crs
    if results.subject != "plants":
        del by_id[_id("plants")]
    if results.options.weed_level is not None and (zones := by_id.get(_id("spray_zones"))):
        by_id[zones.id] = replace(zones, shown=True)
    layers = list(by_id.values())
    maps = [name for name in _MAPS if (folder / name).is_file()]
    words = {"things": results.subject.capitalize(), "weight": results.weight_name.capitalize()}
    layers += [_map_layer(folder / name, name_for(name), crs, words) for name in maps]
    if mosaic:
        source = f"./{name_for(JOINED_FILE)}" if mosaic.joined else _relative(mosaic.path, home)
        display = display_of(mosaic)
        layers.append(_Layer(_id("mosaic"), mosaic.path.stem, source, crs, True, display=display))

    heading, bounds = survey_heading(results, mosaic), results.footprint.bounds
    weights = [f"dry_weight_{unit}" for unit in ("g", "low_g", "high_g", "g_per_m2")]
    aliases = {name: exported_name(name, results.weight_name) for name in weights}
    is_checked = results.verified or results.count_check or results.doubts
    sentence = answer(results).sentence + ("" if is_checked else " The count is not verified.")
    text = _project(layers, crs, Layout.of(heading, sentence, results.crs, bounds), aliases)
    path = folder / next(name for name in _names() if not _saved_by_a_person(home / name))
    path.write_text(f"{text}\n<!-- {signature(text)} -->", encoding="utf-8")
    return path


def project_of(
    gpkg: Path, name: str, mosaic: Path, display: Display | None, layout: Layout, home: Path
) -> str:
    """A project that shows another styled GeoPackage, to be called `name` in `home`."""
    with closing(sqlite3.connect(gpkg)) as database:
        layers = list(_vector_layers(database, name))
    crs = layers[0].crs
    if mosaic.is_file():
        source = _relative(mosaic, home.resolve())
        layers.append(_Layer(_id("mosaic"), mosaic.stem, source, crs, True, display=display))
    return _project(layers, crs, layout, {})


def _project(layers: Sequence[_Layer], crs: _Crs, layout: Layout, aliases: dict[str, str]) -> str:
    values = {"crs": crs, "bounds": layout.field, "layers": layers, "aliases": aliases}
    return _with_styles(render("project.qgs", layout=layout, **values), layers)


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
        values = raster.read(1, out_shape=(min(raster.height, 512), min(raster.width, 512)))
    values = values[np.isfinite(values)]
    low, high = 0.0, palette.ramp_top(values)
    if path.name in MAP_FILES.values() and values.size:
        low, high = palette.index_range(values)
    stops = np.linspace(low, high, len(colours)).tolist()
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
