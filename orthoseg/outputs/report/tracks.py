"""A site's tracks in the batch's report: curves, a map of deaths and new plants, and strips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import cv2
import numpy as np
import pandas as pd
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from orthoseg import palette
from orthoseg.ground import GroundFrame
from orthoseg.mosaic.view import Pixels
from orthoseg.outputs.report import marks
from orthoseg.outputs.report.chart import ALERT, INK, SERIES, Axis, Chart
from orthoseg.outputs.report.dates import date_axis
from orthoseg.outputs.report.marks import Mark
from orthoseg.outputs.report.numbers import AREA, LENGTH, MASS, unit_for
from orthoseg.outputs.report.sheet import BARE_GROUND, WIDTH, Map, Picture, Sheet

STRIP_PX = 160
MAX_DOTS = 10_000
_CURVES = {
    "area_m2": ("Area", AREA, 1.0),
    "height_m": ("Height", LENGTH, 1.0),
    "dry_weight_g": ("Weight", MASS, 0.001),
}


@dataclass(frozen=True)
class Frame:
    """One plant on one date."""

    day: date | None
    status: str
    area_m2: float
    url: str

    @classmethod
    def of(
        cls, day: date | None, status: str, area_m2: float, rgb: Any, valid: NDArray[np.bool_]
    ) -> "Frame":
        """Ticks at the edges point to the plant without hiding it."""
        shown = np.where(valid[..., None], rgb, np.array(palette.rgb(BARE_GROUND), np.uint8))
        colour, middle = palette.rgb(palette.FATES.get(status, palette.PLOT)), STRIP_PX // 2
        for start in (0, STRIP_PX - STRIP_PX // 9):
            end = start + STRIP_PX // 9
            cv2.line(shown, (start, middle), (end, middle), colour, 2)
            cv2.line(shown, (middle, start), (middle, end), colour, 2)
        return cls(day, status, area_m2, marks.jpeg(shown))


@dataclass(frozen=True)
class Strip:
    track_id: int
    story: str
    frames: Sequence[Frame]


@dataclass(frozen=True)
class Section:
    file: str
    """The site's QGIS project."""
    fates: Mapping[str, int]
    charts: Sequence[Chart]
    map: Map
    strips: Sequence[Strip]


def curves(figures: Sequence[Mapping[str, Any]], measures: Sequence[pd.DataFrame]) -> list[Chart]:
    """From each flight's row in the table of surveys, and its plants' sizes."""
    days = [row["date"].toordinal() for row in figures]
    x, title = date_axis(days), "Share of the plants (%)"
    charts = [Chart("Emergence and survival", x, Axis.covering(title, [100]))]
    for name, colour, legend in (
        ("emerged_percent", SERIES[1], "have come up"),
        ("survival_percent", INK, "have survived"),
        ("mortality_percent", ALERT, "died since the last flight"),
    ):
        values = np.array([row[name] for row in figures], float)
        charts[0].line(days, values, Mark("", colour, 2, legend=legend))
        charts[0].points(days, values, colour)
    for name, (title, units, factor) in _CURVES.items():
        sizes = np.array([each[name].quantile([0.25, 0.5, 0.75]) for each in measures]) * factor
        if np.isfinite(sizes[:, 1]).sum() < 2:
            continue
        size, unit = unit_for(np.nanmax(sizes), units)
        low, middle, high = sizes.T / size
        chart = Chart(f"{title} of a plant", x, Axis.covering(f"{title} ({unit})", high))
        chart.band(days, low, high, "the middle half")
        chart.line(days, middle, Mark("", INK, 3, legend="median"))
        chart.points(days, middle)
        charts.append(chart)
    return charts


def fate_map(
    title: str,
    places: pd.DataFrame,
    ground: GroundFrame,
    bounds: Sequence[float],
    pixels: Pixels | None,
    plots: GeoDataFrame | None,
) -> Map:
    """`places` has each plant's `x`, `y` and `fate`. A ring leaves the spot in it to be seen."""
    sheet = Sheet(ground, bounds, aspects=(0.9, 3.0))
    plain = Mark(f"M0 0H{WIDTH}V{sheet.height}H0z", fill=BARE_GROUND)
    layers: list[Mark | Picture] = [sheet.photograph(pixels) if pixels else plain]
    if plots is not None:
        layers.append(sheet.draw(plots.geometry, Mark("", palette.PLOT, 1, legend="plot")))
    spread = np.ptp(sheet.place(places[["x", "y"]]), axis=0).clip(50).prod()
    radius = round(float(np.clip(0.3 * np.sqrt(spread / len(places)), 1.2, 14)), 1)
    for fate, colour in reversed(palette.FATES.items()):
        its = places[places["fate"] == fate]
        xy = sheet.place(its.sample(min(len(its), MAX_DOTS), random_state=0)[["x", "y"]])
        legend = f"{fate} ({len(its):,})"
        if not len(xy):
            continue
        if fate in ("gone", "new"):
            path = marks.rings(xy, radius)
            layers.append(Mark(path, colour, 2 if radius > 4 else 1, legend=legend, shape="ring"))
        else:
            layers.append(Mark(marks.dots(xy), colour, radius / 3, legend=legend, shape="dot"))
    return Map(sheet, title, layers, zoom=max(4, round(60 / radius)))
