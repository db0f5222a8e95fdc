"""A site's tracks as a styled GeoPackage, and a QGIS project that opens it over the mosaic."""

from collections.abc import Callable
from pathlib import Path

import shapely
from geopandas import GeoDataFrame

from orthoseg import palette
from orthoseg.mosaic.display import Display
from orthoseg.outputs.heading import Heading
from orthoseg.outputs.qgis.layout import Layout
from orthoseg.outputs.qgis.looks import Look, Rule, Style
from orthoseg.outputs.qgis.project import project_of
from orthoseg.outputs.qgis.styles import add_styles
from orthoseg.survey.geopackage import write_layer


def write_site(
    path: Path,
    tracks: GeoDataFrame,
    plots: GeoDataFrame | None,
    mosaic: Path,
    display: Display | None,
    heading: Heading,
    home: Path,
    name_for: Callable[[str], str] = str,
) -> None:
    """The GeoPackage `path` and a project beside it, which will both move to `home`."""
    write_layer(path, "tracks", tracks, "Point")
    if plots is not None:
        write_layer(path, "plots", plots[["plot_id", "geometry"]], "MultiPolygon")
    rules = [
        Rule(
            Look(colour, 2.6, ring=True) if fate in ("gone", "new") else Look(colour, 1.4),
            fate,
            f"fate = '{fate}'",
        )
        for fate, colour in palette.FATES.items()
    ]
    add_styles(path, {"tracks": Style("marker", rules)})
    shapes = [shapely.box(*layer.total_bounds) for layer in (tracks, plots) if layer is not None]
    layout = Layout.of(heading, "", tracks.crs, shapely.total_bounds(shapes).tolist())
    text = project_of(path, name_for(path.name), mosaic, display, layout, home)
    path.with_suffix(".qgs").write_text(text, encoding="utf-8")
