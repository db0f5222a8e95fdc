"""The missing and the weak plants as named waypoints, in walking order."""

import html
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy.spatial import KDTree

from orthoseg.analysis.results import Results
from orthoseg.ground import GroundFrame
from orthoseg.inputs.tables import cell_text
from orthoseg.measure.results import Floats
from orthoseg.measure.zones import Indices
from orthoseg.outputs.exports import in_degrees
from orthoseg.outputs.vigour import weak_points
from orthoseg.templating import NOT_XML

_TITLES = {"plot_id": "plot", "row_id": "row", "position": "position", "plant_id": "plant"}
_FIELDS = [*_TITLES, "class", "weak_because"]
_GPX_SYMBOLS = {"missing": "Flag, Red", "weak": "Flag, Blue"}
_KML_COLOURS = {"missing": "ff0000ff", "weak": "ff00a5ff"}


def write_waypoints(results: Results, path: Path) -> None:
    """As GPX or KML, by the suffix."""
    points = in_degrees(_waypoints(results), path)
    # Nine decimals are a tenth of a millimetre. GPX allows no exponent.
    table = pd.DataFrame(points).assign(
        lon=points.geometry.x.map("{:.9f}".format), lat=points.geometry.y.map("{:.9f}".format)
    )
    root = (_gpx if path.suffix == ".gpx" else _kml)(results.name, table.to_dict("records"))
    indent(root)
    ElementTree(root).write(path, encoding="UTF-8", xml_declaration=True)


def walking_order(xy_m: Floats, lane: Indices, along: Floats) -> Indices:
    """Lane after lane, each entered at the end that is nearer: up one row and down the next."""
    order = np.lexsort((along, lane))
    lanes = np.split(order, np.flatnonzero(np.diff(lane[order])) + 1)
    for at in range(1, len(lanes)):
        first, last = np.linalg.norm(xy_m[lanes[at][[0, -1]]] - xy_m[lanes[at - 1][-1]], axis=1)
        if last < first:
            lanes[at] = lanes[at][::-1]
    return np.concatenate(lanes)


def _waypoints(results: Results) -> GeoDataFrame:
    """In walking order, with `name`, `kind` and the `_FIELDS` as text."""
    layers = {"weak": weak_points(results)}
    if results.stand:
        layers["missing"] = results.stand.missing
    texts = [
        layer.reindex(columns=_FIELDS).astype(object).map(cell_text).assign(kind=kind)
        for kind, layer in layers.items()
    ]
    xy = np.concatenate([shapely.get_coordinates(layer.geometry) for layer in layers.values()])
    points = GeoDataFrame(
        pd.concat(texts, ignore_index=True), geometry=shapely.points(xy), crs=results.crs
    )
    if len(points):
        xy_m = GroundFrame.around(results.crs, results.footprint.bounds).points_to_ground(xy)
        points = points.iloc[walking_order(xy_m, *_lanes(results, points, xy_m))]
    # A receiver lists waypoints by name, and may show only the start of one.
    digits = len(str(len(points)))
    names = [
        f"{number:0{digits}} {kind} " + (f"R{row}-{position}" if row else f"plant {plant}")
        for number, (kind, row, position, plant) in enumerate(
            points[["kind", "row_id", "position", "plant_id"]].to_numpy().tolist(), 1
        )
    ]
    return points.assign(name=names)


def _lanes(results: Results, points: GeoDataFrame, xy_m: Floats) -> tuple[Indices, Floats]:
    """The row along which each point is reached, and its place in it."""
    if results.stand is None:
        # Scattered plants are walked in strips, of the width that makes such a walk shortest.
        width_m = np.sqrt(3 * results.surveyed_area_m2 / len(points))
        return (xy_m[:, 1] // width_m).astype(np.intp), xy_m[:, 0]
    places = points[["row_id", "position"]].replace("", np.nan).to_numpy(float, copy=True)
    if (astray := np.isnan(places[:, 0])).any():
        in_rows = results.plants[results.plants["row_id"].notna()]
        xy = shapely.get_coordinates(points.geometry[astray])
        nearest = KDTree(in_rows[["x", "y"]]).query(xy)[1]
        places[astray] = in_rows[["row_id", "position"]].to_numpy(float)[nearest]
    return places[:, 0].astype(np.intp), places[:, 1]


def _description(point: dict[str, str]) -> str:
    what = "Missing plant" if point["kind"] == "missing" else f"Weak {point['class']}"
    why = f" ({point['weak_because']})" if point["weak_because"] else ""
    where = ", ".join(f"{title} {point[name]}" for name, title in _TITLES.items() if point[name])
    return f"{what}{why}: {where}"


def _add(parent: Element, **texts: str) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = NOT_XML.sub(" ", text)


def _gpx(title: str, points: list[dict[str, str]]) -> Element:
    root = Element(
        "gpx", version="1.1", creator="orthoseg", xmlns="http://www.topografix.com/GPX/1/1"
    )
    _add(SubElement(root, "metadata"), name=title)
    for point in points:
        waypoint, kind = SubElement(root, "wpt", lat=point["lat"], lon=point["lon"]), point["kind"]
        _add(
            waypoint,
            name=point["name"],
            desc=_description(point),
            sym=_GPX_SYMBOLS[kind],
            type=kind,
        )
    return root


def _kml(title: str, points: list[dict[str, str]]) -> Element:
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    _add(document := SubElement(root, "Document"), name=title)
    for kind, colour in _KML_COLOURS.items():
        _add(SubElement(SubElement(document, "Style", id=kind), "IconStyle"), color=colour)
    for point in points:
        # A description is shown as HTML.
        description = html.escape(_description(point), quote=False)
        mark = SubElement(document, "Placemark")
        _add(mark, name=point["name"], description=description, styleUrl=f"#{point['kind']}")
        data = SubElement(mark, "ExtendedData")
        for name in filter(point.get, _FIELDS):
            _add(SubElement(data, "Data", name=name), value=point[name])
        _add(SubElement(mark, "Point"), coordinates=f"{point['lon']},{point['lat']}")
    return root
