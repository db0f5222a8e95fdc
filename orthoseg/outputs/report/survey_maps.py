"""The maps of a survey's report, all over one photo. Each has a bounded size."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from orthoseg import palette
from orthoseg.analysis.results import Results
from orthoseg.ground import GroundFrame
from orthoseg.measure.results import Maps
from orthoseg.mosaic.reader import Mosaic
from orthoseg.outputs.report import marks
from orthoseg.outputs.report.field_photo import field_photo
from orthoseg.outputs.report.marks import Label, Mark
from orthoseg.outputs.report.numbers import number
from orthoseg.outputs.report.sheet import (
    BARE_GROUND,
    SHARED_PHOTO,
    TINT,
    WIDTH,
    Map,
    Picture,
    Ramp,
    Sheet,
)

MAX_DOTS = 30_000
MAX_GRID_PX = 700
_MAX_RINGS, _LEAST_RING = 3_000, 5
_PLANTS_ACROSS = 6
"""At the closest zoom."""

Layers = list[Mark | Picture]


class SurveyMaps:
    """Maps that share one sheet, and one picture of the mosaic."""

    def __init__(self, results: Results, mosaic: Mosaic | None) -> None:
        self.results, self.mosaic, bounds = results, mosaic, results.footprint.bounds
        self.ground = GroundFrame.around(results.crs, bounds)
        self.sheet = Sheet(self.ground, bounds, aspects=(0.9, 3.0))
        lengths = results.plants["length_m"][results.plants["counted"]]
        lengths = lengths[lengths > 0]
        self.plant_m = float(lengths.median()) if len(lengths) else self.sheet.width_m / 50
        self.photo = mosaic and field_photo(mosaic, bounds, self.plant_m)

    @cached_property
    def _edge(self) -> str:
        return self.sheet.outline(self.results.footprint)

    @property
    def plant_width(self) -> float:
        """Of a typical plant, on the sheet."""
        return self.plant_m * WIDTH / self.sheet.width_m

    @property
    def photo_pixel_m(self) -> float | None:
        if not self.photo:
            return None
        return abs(self.photo.transform.a) * np.linalg.norm(self.ground.metres_per_unit()[:, 0])

    def over_photo(
        self,
        title: str,
        layers: Layers,
        labels: Sequence[Label] = (),
        ramp: Ramp | None = None,
        sheet: Sheet | None = None,
    ) -> Map:
        sheet = sheet or self.sheet
        backdrop: Mark | Picture
        if self.photo:
            backdrop = sheet.photograph(self.photo, SHARED_PHOTO)
        else:
            backdrop = Mark(sheet.outline(self.results.footprint), fill=BARE_GROUND)
        has_grid = any(isinstance(layer, Picture) and layer.cells for layer in layers)
        zoom = float(np.clip(sheet.width_m / (_PLANTS_ACROSS * self.plant_m), 4, 1000).round(1))
        within = self._edge if has_grid else ""
        return Map(sheet, title, [backdrop, *layers], labels, ramp, within, zoom)

    def areas(self, areas: GeoDataFrame | None, colour: str, name: str) -> Layers:
        if areas is None or areas.empty:
            return []
        width = 1.6 if len(areas) < 300 else 0.7
        return [self.sheet.draw(areas.geometry, Mark("", colour, width, legend=name))]

    def spots(self, xy: NDArray[np.float64], colour: str, name: str) -> list[Mark]:
        """A ring the size of a plant round each place, or a dot where plants are too small."""
        if (step := -(-len(xy) // MAX_DOTS)) > 1:
            xy, name = xy[::step], f"{name} (one in {step} is shown)"
        xy = self.sheet.place(xy)
        if self.plant_width < _LEAST_RING or len(xy) > _MAX_RINGS:
            size = float(np.clip(200 / np.sqrt(len(xy) + 1), 1.6, 8).round(1))
            spot = Mark(marks.dots(xy), colour, size, legend=name, shape="dot")
        else:
            path = marks.rings(xy, round(max(self.plant_width, 2 * _LEAST_RING) / 2, 2))
            spot = Mark(path, colour, 2.8, legend=name, shape="ring")
        if len(xy) > _MAX_RINGS:
            return [spot]
        casing = replace(spot, stroke=palette.PLOT, width=round(1.5 * spot.width, 1), legend="")
        return [casing, spot] if len(xy) else []

    def grid(
        self,
        title: str,
        grids: Maps,
        values: NDArray[np.float64],
        unit: str,
        ramp: Sequence[str],
        over: Sequence[Mark | Picture] = (),
    ) -> Map:
        """`values` are in the cells of `grids`."""
        shown = _coarsened(values, grids.surveyed_m2)
        top = palette.ramp_top(shown)
        colours = marks.shade(shown, 0, top, ramp)
        picture = self.sheet.grid(colours, grids.transform, values.shape)
        high = number(top) + " or more" * bool((shown > top).any())
        return self.over_photo(title, [picture, *over], ramp=Ramp(ramp, "0", high, unit))

    def density(self, title: str, grids: Maps, things: str, ramp: Sequence[str]) -> Map:
        """Per hectare where a square metre holds hardly any."""
        values, unit = grids.density_per_m2, f"{things} per m²"
        if palette.ramp_top(values) < 0.5:
            values, unit = values * 1e4, f"{things} per hectare"
        return self.grid(title, grids, values, unit, ramp)

    def hotspots(self) -> Map | None:
        if (cells := self.results.hotspots).empty:
            return None
        layers: Layers = []
        for kind, colour, name in (("hot", palette.HOT, "dense"), ("cold", palette.COLD, "thin")):
            look = Mark("", fill=colour, opacity=TINT, legend=name, shape="area")
            if len(its := cells.geometry[cells["kind"] == kind]):
                layers.append(self.sheet.draw(its, look))
        return self.over_photo("Dense and thin patches", layers)

    def checks(self) -> Map | None:
        """The random patches and the quadrats."""
        layers = self.areas(self.results.quadrats, palette.QUADRAT, "counted on the ground")
        patches = self.results.verification.patches if self.results.verification else ()
        for checked, colour, name in (
            (True, palette.CHECKED, "checked"),
            (False, palette.SAMPLE, "to check"),
        ):
            if shapes := [each.shape for each in patches if each.checked == checked]:
                look = Mark("", colour, 3, fill=colour, opacity=0.5, legend=name, shape="area")
                layers.append(self.sheet.draw(shapes, look))
        return self.over_photo("Where the count was checked", layers) if layers else None

    def plots(self, column: str, title: str, unit: str, ramp: Sequence[str]) -> Map:
        """The plots by name, coloured by one of their columns."""
        plots: GeoDataFrame = self.results.plots
        imaged = plots[plots["count"].notna()]
        shown = shapely.box(*(imaged if len(imaged) else plots).total_bounds)
        sheet = Sheet(self.ground, shapely.affinity.scale(shown, 1.06, 1.06).bounds, (1.3, 3.0))
        values = plots[column].to_numpy(float, na_value=np.nan)
        known = values[np.isfinite(values)]
        low, high = (known.min(), known.max()) if known.size else (0.0, 0.0)
        # In twelve shades, so that the map has as many paths however many plots there are.
        shades = np.round(11 * (values - low) / ((high - low) or 1))
        shapes, layers = plots.geometry.to_numpy(), Layers()
        for index, colour in enumerate(marks.shade(range(12), 0, 11, ramp)):
            look = Mark("", palette.PLOT, fill="#" + colour[:3].tobytes().hex(), opacity=0.68)
            if (shades == index).any():
                layers.append(sheet.draw(shapes[shades == index], look))
        if np.isnan(values).any():
            look = Mark("", "#9a988f", 1.2, dashed=True, legend="no value")
            layers.append(sheet.draw(shapes[np.isnan(values)], look))
        labels = sheet.label(shapes, plots["plot_id"].astype(str).tolist(), 9)
        key = Ramp(ramp, number(low), number(high), unit)
        return self.over_photo(title, layers, labels, key, sheet)


def _coarsened(values: NDArray[np.float64], area: NDArray[np.float64]) -> NDArray[np.float64]:
    """A grid with no more cells than a page can show, averaged over surveyed ground."""
    scale = MAX_GRID_PX / max(values.shape)
    if scale >= 1:
        return values
    size = [max(1, round(side * scale)) for side in values.shape[::-1]]
    weight = np.where(np.isfinite(values), np.nan_to_num(area), 0)
    total, weight = (
        cv2.resize(grid, size, interpolation=cv2.INTER_AREA)
        for grid in (np.nan_to_num(values) * weight, weight)
    )
    return np.divide(total, weight, out=np.full(total.shape, np.nan), where=weight > 0)
