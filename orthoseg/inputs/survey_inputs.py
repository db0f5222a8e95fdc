"""Read and check the user's files, before anything slow starts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from orthoseg.errors import OrthosegError
from orthoseg.ground import GroundFrame
from orthoseg.inputs.elevation import open_elevation
from orthoseg.inputs.field_book import join_field_book, read_field_book
from orthoseg.inputs.harvest import read_harvest
from orthoseg.inputs.layers import read_layer
from orthoseg.inputs.lgci_scale import read_scale
from orthoseg.inputs.logo import read_logo
from orthoseg.inputs.plot_groups import plot_groups
from orthoseg.inputs.plot_keys import plot_key_column
from orthoseg.inputs.quadrat_counts import count_column
from orthoseg.inputs.saved_fit import read_fit
from orthoseg.inputs.tables import Table
from orthoseg.inputs.weight_models import harvest_models, harvest_readings, saved_models
from orthoseg.measure.maps import grid_over
from orthoseg.measure.results import Floats, LgciScale
from orthoseg.notices import collecting
from orthoseg.options.analysis import AnalysisOptions

LAYERS = ("plots", "quadrats", "boundary")
TABLES = ("harvest", "field_book")


@dataclass(frozen=True)
class Inputs:
    """The options in force, and the files among them that are new, in the survey's CRS."""

    options: AnalysisOptions
    layers: dict[str, GeoDataFrame] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    fit: dict[str, Any] | None = None
    lgci_scale: LgciScale | None = None
    logo: str | None = None

    @property
    def boundary(self) -> shapely.Geometry | None:
        layer = self.layers.get("boundary")
        return None if layer is None else layer.union_all()


def read_inputs(
    options: AnalysisOptions, crs: Any, extent: shapely.Geometry, *, classes: Sequence[str] = ()
) -> Inputs:
    """Everything that can be wrong with a new survey's options shows here.

    `extent` is the mosaic's outline in `crs`, and `classes` are the model's.
    """
    crs = CRS.from_user_input(crs)
    inputs = read_files(options, options.given(), crs, extent)
    check_options(options, crs, extent, classes)
    with collecting():  # The analysis reads them again, and gives the notices.
        _try_inputs(inputs, crs, extent, classes)
    return inputs


def _try_inputs(inputs: Inputs, crs: CRS, extent: shapely.Geometry, classes: Sequence[str]) -> None:
    options = inputs.options
    if "plots" in inputs.layers:
        plots = Table.from_frame("The plots", inputs.layers["plots"])
        plot_key_column(plots, options.plot_key)
        if "field_book" in inputs.tables:
            book = join_field_book(plots, inputs.tables["field_book"], options.plot_key)
            plots = Table.from_frame(plots.name, plots.cells.join(book))
        sown_counts(plots)
        if options.group_by:
            plot_groups(plots.cells, options.group_by)
    if "quadrats" in inputs.layers:
        ground_counts(inputs.layers["quadrats"], options.count_column)
    if "harvest" in inputs.tables:
        _try_harvest(inputs.tables["harvest"], options, crs, extent, classes)
    if inputs.fit:
        saved_models(inputs.fit, classes, options.curve)


def _try_harvest(
    table: Table,
    options: AnalysisOptions,
    crs: CRS,
    extent: shapely.Geometry,
    classes: Sequence[str],
) -> None:
    readings = harvest_readings(table, crs, options)
    if (harvest := next(readings)).xy is not None:
        if shapely.intersects_xy(extent, *harvest.xy.T).any():
            return
        harvest = next(readings, harvest)
        if harvest.xy is not None or harvest.predictor is None:
            raise OrthosegError(
                "No harvested plant lies on the mosaic. Give x and y in the mosaic's CRS, or "
                "longitude and latitude."
            )
    harvest_models(harvest, classes, options.curve)


def read_files(
    in_force: AnalysisOptions, names: Collection[str], crs: CRS, extent: shapely.Geometry
) -> Inputs:
    """Read the files of those options that are among `names`."""
    new = in_force.changed(**dict.fromkeys(in_force.given().keys() - names))
    layers, tables = {}, {}
    for name in LAYERS:
        if spec := getattr(new, name):
            layer = read_layer(spec, crs, kind="polygons", prefer=name)
            if layer.features.empty:
                raise OrthosegError(f"{layer.name} has no polygons. Draw the {name} and save them.")
            if not layer.features.intersects(extent).any():
                raise OrthosegError(
                    f"{layer.name} lies wholly outside the mosaic. Check that it is this field's "
                    f"{name}, and that its CRS is the true one."
                )
            layers[name] = layer.features
    if new.harvest:
        tables["harvest"] = read_harvest(new.harvest, crs, in_force.weight_column)
    if new.field_book:
        tables["field_book"] = read_field_book(new.field_book, in_force.plot_key)
    for path in filter(None, (new.dsm, new.dtm)):
        with open_elevation(path, crs) as elevation:
            left, bottom, right, top = extent.bounds
            probes = np.meshgrid(np.linspace(left, right, 9), np.linspace(bottom, top, 9))
            if np.isnan(elevation.heights_m(np.dstack(probes))).all():
                raise OrthosegError(f"{path} has no heights under the mosaic. Give this field's.")
    fit = read_fit(new.fit) if new.fit else None
    scale = read_scale(new.lgci_scale, "m") if new.lgci_scale else None
    logo = read_logo(new.logo) if new.logo else None
    return Inputs(in_force, layers, tables, fit, scale, logo)


def check_options(
    options: AnalysisOptions, crs: CRS, extent: shapely.Geometry, classes: Sequence[str]
) -> None:
    """Refuse options that do not fit the classes or the mosaic."""
    if classes:
        chosen_classes(options, classes)
    if options.cell_size_m:
        grid_over(extent, GroundFrame.around(crs, extent.bounds), options.cell_size_m)
    if crs.geodetic_crs is None and {"geojson", "kml", "gpx"} & set(options.formats):
        raise OrthosegError(
            "GeoJSON, KML and GPX need longitude and latitude, and the mosaic's CRS is a local "
            "one. Use --format shp or csv."
        )


def chosen_classes(options: AnalysisOptions, classes: Sequence[str]) -> list[str] | None:
    """The classes that `--class` names, in any letter case or separated by commas."""
    known = {name.casefold(): name for name in classes}
    chosen = []
    for given in options.classes:
        for name in [given] if given.casefold() in known else map(str.strip, given.split(",")):
            if name.casefold() not in known:
                raise OrthosegError(f"There is no class {name}. Choose from: {', '.join(classes)}.")
            chosen.append(name if name in classes else known[name.casefold()])
    return chosen or None


def ground_counts(quadrats: pd.DataFrame, column: str | None) -> Floats:
    """Each quadrat's count on the ground, NaN where it was left empty."""
    table = Table.from_frame("The quadrat layer", quadrats)
    column = count_column(table, column)
    table.tell_reading("quadrats.read", f'ground count from "{column}"')
    return _counts(table, column)


def sown_counts(plots: Table) -> Floats | None:
    """How many plants were sown in each plot, if the plots or their field book say."""
    if (column := plots.find("sown")) is None:
        return None
    plots.tell_reading("plots.sown", f'plants sown from "{column}"')
    return _counts(plots, column)


def _counts(table: Table, column: str) -> Floats:
    counts = table.numbers(column)
    if (counts < 0).any():
        raise table.fault(column, int(np.argmax(counts < 0)), "is negative. Correct it.")
    return counts
