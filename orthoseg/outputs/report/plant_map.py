"""The main map: every plant over the photo."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from orthoseg import palette
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.outputs.report import marks
from orthoseg.outputs.report.marks import Mark
from orthoseg.outputs.report.missing import missing_sites
from orthoseg.outputs.report.numbers import singular
from orthoseg.outputs.report.plant_data import MAX_PLANTS, plant_data
from orthoseg.outputs.report.sheet import WIDTH, Map, Sheet
from orthoseg.outputs.report.survey_maps import MAX_DOTS, Layers, SurveyMaps
from orthoseg.outputs.report.tables import cut

MAX_OUTLINES = 2_500
_LEAST_PLANT_PX = 6
_LEAST_OUTLINE = 9
"""On the sheet, a narrower outline is a blur, and a dot shows the plant better."""

Outlines = tuple[NDArray[np.object_], NDArray[np.intp]]
"""Shapes, and the place of each among the looks."""


class PlantMap:
    def __init__(self, maps: SurveyMaps) -> None:
        self.maps, self.results = maps, maps.results
        counts = self.results.count_by_class
        self._classes = sorted(filter(counts.get, counts), key=lambda name: (-counts[name], name))
        colours = palette.class_colours(self._classes)
        self._looks = [
            *(Mark("", colour, legend=name) for name, colour in colours.items()),
            Mark("", palette.OTHER_PLANT, legend="other plant, not counted", dashed=True),
            Mark("", palette.NOT_COUNTED, legend="not counted", dashed=True),
        ]
        self._has_outlines = len(self.results.plants) <= MAX_OUTLINES

    def _kinds(self, plants: pd.DataFrame) -> NDArray[np.intp]:
        """Each plant's place among the looks."""
        kinds = pd.Index(self._classes).get_indexer(plants["class"])
        is_other = "excluded_by" in plants and plants["excluded_by"].isin([OTHER_PLANT])
        uncounted = np.where(is_other, len(self._classes), len(self._classes) + 1)
        return np.where(plants["counted"].to_numpy(bool) & (kinds >= 0), kinds, uncounted)

    @cached_property
    def _all_outlines(self) -> Outlines:
        return self._read(self.maps.sheet)

    def _read(self, sheet: Sheet) -> Outlines:
        found = self.results.outlines(sheet.bounds)
        return found.geometry.to_numpy(), self._kinds(found)

    def outlines(self, sheet: Sheet, width: float) -> Layers:
        """The outlines on a sheet, and a dot for each plant that a person added."""
        shapes, kinds = self._all_outlines if self._has_outlines else self._read(sheet)
        edges = shapely.bounds(shapes).reshape(-1, 4)
        is_near = ((edges[:, 2:] >= sheet.bounds[:2]) & (edges[:, :2] <= sheet.bounds[2:])).all(1)
        looks = [replace(look, width=width, role="outline") for look in self._looks]
        layers = [
            sheet.draw(shapes[is_near & (kinds == kind)], looks[kind])
            for kind in np.unique(kinds[is_near])
        ]
        plants = self.results.plants
        xy = sheet.place(plants.loc[plants["added"] & plants["counted"], ["x", "y"]])
        xy = xy[((xy >= 0) & (xy <= [WIDTH, sheet.height])).all(axis=1)][:MAX_DOTS]
        if len(xy):
            look = Mark(marks.dots(xy), palette.ADDED, 5 * width, shape="dot")
            layers.append(replace(look, legend="added by hand"))
        return layers

    def _dots(self) -> list[Mark]:
        plants = self.results.plants
        if len(plants) > MAX_DOTS:
            plants = plants.sample(MAX_DOTS, random_state=0)
        ground = self.results.surveyed_area_m2 * (WIDTH / self.maps.sheet.width_m) ** 2
        size = round(float(np.clip(0.4 * np.sqrt(ground / max(len(plants), 1)), 1.6, 7)), 1)
        xy, kinds = self.maps.sheet.place(plants[["x", "y"]]), self._kinds(plants)
        return [
            Mark(marks.dots(xy[kinds == kind]), look.stroke, size, legend=look.legend, shape="dot")
            for kind, look in enumerate(self._looks)
            if (kinds == kind).any()
        ]

    def draw(self) -> tuple[Map, str]:
        """The map, and a sentence on how the plants are drawn."""
        maps, things, total = self.maps, self.results.subject, len(self.results.plants)
        layers: Layers = []
        caption = f"Each outline is one {singular(things)}." if total else ""
        if not self._has_outlines or maps.plant_width < _LEAST_OUTLINE:
            layers = [replace(dots, role="far") for dots in self._dots()]
            caption = f"Each dot is one {singular(things)}."
        if total > MAX_DOTS:
            caption = f"The dots are {MAX_DOTS:,} {things} drawn at random from {total:,}."
        if total > MAX_PLANTS:
            caption += f" Zoomed in, the map shows {MAX_PLANTS:,} of them."
        if (pixel_m := maps.photo_pixel_m) and maps.plant_m < _LEAST_PLANT_PX * pixel_m:
            caption += f" Single {things} are a blur in this photo: see the close-ups below."
        if self._has_outlines:
            layers += self.outlines(maps.sheet, 0.5 if layers else 1.2)
        layers += maps.areas(self.results.plots, palette.PLOT, "plot")
        missing = missing_sites(self.results)
        spots = maps.spots(missing[["x", "y"]].to_numpy(), palette.GAP, "missing plant")
        layers += [replace(spot, role="far") for spot in spots]
        drawn = maps.over_photo(f"The {things} on the photo", layers)
        return replace(drawn, plants=self._data(missing)), caption

    def _data(self, missing: pd.DataFrame) -> dict[str, object]:
        results, plants = self.results, self.results.plants
        looks = [
            {"name": cut(look.legend), "colour": look.stroke, "circled": not self._has_outlines}
            for look in self._looks
        ]
        radius_m = np.sqrt(plants["area_m2"] / np.pi)
        plants = plants.assign(look=self._kinds(plants), radius_m=radius_m)
        if len(missing):
            sites = missing.assign(look=len(looks), radius_m=self.maps.plant_m / 2)
            plants = pd.concat([plants, sites], ignore_index=True)
            looks.append({"name": "Missing plant", "colour": palette.GAP, "circled": True})
        data = plant_data(plants, self.maps.sheet, results.weight_name)
        return data | {"looks": looks, "noun": singular(results.subject)}
