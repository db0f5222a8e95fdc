"""The survey's layers as shapefiles, GeoJSON, KML and CSV, written a chunk at a time."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pandas as pd
import pyogrio
import shapely
from geopandas import GeoDataFrame

from orthoseg.errors import OrthosegError
from orthoseg.gdal_path import gdal_path
from orthoseg.inputs.tables import cell_text
from orthoseg.outputs.weight_names import as_dry
from orthoseg.survey.columns import short_name
from orthoseg.templating import NOT_XML

_SHAPES = {0: "Point", 1: "LineString", 2: "MultiPolygon"}
_FORMULA = re.compile(r"[=+\-@\t\r](?!\d*\.?\d*$)")


def write_csv(frame: pd.DataFrame, path: Path, *, append: bool = False) -> None:
    """A table that Excel opens with its accents whole, and in which no text runs as a formula."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    table = pd.DataFrame(frame).drop(columns="geometry", errors="ignore")
    for name in table.columns[[dtype.kind == "O" for dtype in table.dtypes]]:
        table[name] = table[name].map(as_text)
    table.rename(columns=as_text).to_csv(
        path,
        index=False,
        header=not append,
        mode="a" if append else "w",
        encoding="utf-8" if append else "utf-8-sig",
        float_format="%.12g",
    )


def shapefile_names(names: Sequence[str]) -> dict[str, str]:
    """Distinct names of at most 10 bytes that a person can still read."""
    short: dict[str, str] = {}
    taken: set[str] = set()
    # Names that fit go first, so that they stay as they are.
    for name in sorted(names, key=lambda name: len(name.encode()) > 10):
        stem = short_name(dry := as_dry(name))
        stem = stem if dry == name else stem.replace("dry", "fr")
        endings = ["", *(f"_{number}" for number in range(2, len(names) + 2))]
        tries = (stem.encode()[: 10 - len(end)].decode(errors="ignore") + end for end in endings)
        short[name] = next(one for one in tries if one.casefold() not in taken)
        taken.add(short[name].casefold())
    return short


def export(chunks: Iterable[GeoDataFrame], path: Path, dimensions: int) -> None:
    """Write a layer of points (0), lines (1) or polygons (2) in the format of `path`'s suffix."""
    suffix = path.suffix.lower()
    if suffix in (".geojson", ".kml"):
        moved = (in_degrees(chunk, path) for chunk in chunks)
        with path.open("w", encoding="utf-8") as file:
            file.writelines(_kml(moved) if suffix == ".kml" else _geojson(moved))
        return
    for index, chunk in enumerate(chunks):
        if suffix == ".csv":
            write_csv(with_position(chunk), path, append=index > 0)
            continue
        # A shapefile has no time of day and cuts text at 254 bytes; GDAL would warn of each.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            pyogrio.write_dataframe(
                chunk.rename(columns=shapefile_names(list(chunk.columns.drop("geometry")))),
                gdal_path(path),
                geometry_type=_SHAPES[dimensions],
                encoding="UTF-8",
                append=index > 0,
            )


def in_degrees(chunk: GeoDataFrame, path: Path) -> GeoDataFrame:
    """For the file `path`, whose format knows only longitude and latitude."""
    if chunk.crs.geodetic_crs is None:
        raise OrthosegError(
            f"{path.name} needs longitude and latitude, and the mosaic's CRS is a local one. "
            "Use --format shp or csv."
        )
    return chunk.to_crs(4326)


def with_position(chunk: GeoDataFrame) -> pd.DataFrame:
    centres = GeoDataFrame(geometry=shapely.centroid(chunk.geometry.to_numpy()), crs=chunk.crs)
    position = {"x": centres.geometry.x, "y": centres.geometry.y}
    if chunk.crs.geodetic_crs is not None:
        degrees = centres.geometry.to_crs(4326)
        position |= {"longitude": degrees.x, "latitude": degrees.y}
    return chunk.assign(
        **{name: at.to_numpy() for name, at in position.items() if name not in chunk}
    )


def _geojson(chunks: Iterable[GeoDataFrame]) -> Iterable[str]:
    # By hand, because GDAL reads the whole file again for every chunk that it appends.
    yield '{"type": "FeatureCollection", "features": ['
    separator = "\n"
    for chunk in chunks:
        rounded = shapely.transform(chunk.geometry.to_numpy(), lambda xy: xy.round(10))
        shapes = shapely.to_geojson(shapely.orient_polygons(rounded))
        attributes = pd.DataFrame(chunk).drop(columns="geometry")
        lines = attributes.to_json(orient="records", lines=True, date_format="iso").split("\n")
        for shape, line in zip(shapes, lines, strict=False):
            yield separator
            yield f'{{"type":"Feature","properties":{line},"geometry":{shape or "null"}}}'
            separator = ",\n"
    yield "\n]}\n"


def _kml(chunks: Iterable[GeoDataFrame]) -> Iterable[str]:
    yield (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n'
        '<Style id="outline"><LineStyle><color>ff00e5ff</color></LineStyle>'
        "<PolyStyle><color>2000e5ff</color></PolyStyle></Style>\n"
    )
    for chunk in chunks:
        names = list(chunk.columns.drop("geometry"))
        for shape, *cells in chunk[["geometry", *names]].itertuples(index=False, name=None):
            data = "".join(
                f"<Data name={quoteattr(name)}><value>{escape(cell_text(cell))}</value></Data>"
                for name, cell in zip(names, cells, strict=True)
            )
            parts = "".join(map(_kml_shape, shapely.get_parts(shape)))
            yield (
                "<Placemark><styleUrl>#outline</styleUrl>"
                f"<ExtendedData>{NOT_XML.sub(' ', data)}</ExtendedData>"
                f"<MultiGeometry>{parts}</MultiGeometry></Placemark>\n"
            )
    yield "</Document></kml>\n"


def _kml_shape(shape: shapely.Geometry) -> str:
    if isinstance(shape, shapely.Polygon):
        sides = [("outer", shape.exterior), *(("inner", hole) for hole in shape.interiors)]
        inside = "".join(
            f"<{side}BoundaryIs>{_kml_shape(ring)}</{side}BoundaryIs>" for side, ring in sides
        )
    else:
        corners = " ".join(f"{x:.10f},{y:.10f}" for x, y in shapely.get_coordinates(shape).tolist())
        inside = f"<coordinates>{corners}</coordinates>"
    return f"<{shape.geom_type}>{inside}</{shape.geom_type}>"
