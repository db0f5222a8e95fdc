"""A map's sheet: the ground that it shows, and how shapes and pictures are put on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from orthoseg import palette
from orthoseg.ground import GroundFrame
from orthoseg.mosaic.view import Pixels
from orthoseg.outputs.report import marks
from orthoseg.outputs.report.marks import Label, Mark
from orthoseg.outputs.report.numbers import LENGTH, round_step, unit_for

WIDTH = 1000
"""Every sheet is this many units wide, and as high as its ground needs."""
PAPER = "#f3f2ee"
BARE_GROUND = "#6f6a5e"
# Shapes with more corners than this are painted into a picture, whose size has a bound.
MAX_VERTICES = 80_000
MAX_LABELS = 150
TINT = 0.6
"""The opacity of colours that the photo is to show through."""
SHARED_PHOTO = "#photo"

Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class Picture:
    """An embedded image and its place on a sheet. `cells` keeps a grid's edges sharp.

    The `url` of the page's own photo, which is embedded once for all its maps, is `SHARED_PHOTO`.
    """

    url: str
    x: float
    y: float
    width: float
    height: float
    cells: bool = False
    legend: str = ""
    colour: str = ""
    opacity: float = 1.0
    is_photo: bool = False


@dataclass(frozen=True)
class Ramp:
    """The key to a map's colours."""

    colours: Sequence[str]
    low: str
    high: str
    unit: str


@dataclass(frozen=True)
class Map:
    """A sheet with its layers, from the bottom up. `within` is a path that clips its grids."""

    sheet: "Sheet"
    title: str
    layers: Sequence[Mark | Picture]
    labels: Sequence[Label] = ()
    ramp: Ramp | None = None
    within: str = ""
    zoom: float = 1.0
    """How many times a reader may enlarge it."""
    plants: Mapping[str, Any] | None = None
    """For a click on a plant: see `plant_data`."""


def photo_url(pixels: Pixels) -> str:
    """With the paper's colour where there is no ground."""
    rgb = pixels.rgb
    if not pixels.valid.all():
        rgb = rgb.copy()  # It is black there, so adding sets it.
        cv2.add(rgb, (*palette.rgb(PAPER), 0), rgb, (~pixels.valid).view(np.uint8))
    return marks.jpeg(rgb, 80 if pixels.valid.size < 3_000_000 else 70)


class Sheet:
    """`bounds` of a CRS, widened until the sheet's width over its height lies within `aspects`."""

    def __init__(
        self, ground: GroundFrame, bounds: Sequence[float], aspects: tuple[float, float]
    ) -> None:
        left, bottom, right, top = bounds
        to_metres = ground.metres_per_unit()
        unit_m = np.linalg.norm(to_metres, axis=0)
        width_m, height_m = np.maximum(unit_m * [right - left, top - bottom], 1e-3)
        width_m = max(width_m, height_m * aspects[0])
        height_m = max(height_m, width_m / aspects[1])
        self.width_m = float(width_m)
        self.height = round(float(WIDTH * height_m / width_m), 1)
        self._centre = np.array([left + right, bottom + top]) / 2
        self._scale = unit_m * [1, -1] * WIDTH / width_m
        half = np.array([width_m, height_m]) / unit_m / 2
        (left, bottom), (right, top) = (
            (self._centre - half).tolist(),
            (self._centre + half).tolist(),
        )
        self.bounds: Bounds = (left, bottom, right, top)
        east, down = np.linalg.solve(to_metres, [0, 1]) * self._scale
        self.north_deg = math.degrees(math.atan2(east, -down)) if ground.crs.geodetic_crs else None
        """Where true north lies, clockwise from the top; None for a CRS with no place on Earth."""

    @property
    def scale_bar(self) -> tuple[float, str]:
        """A round length: its share of the sheet's width, and its name."""
        length_m = round_step(self.width_m / 3.5)
        size, name = unit_for(length_m, LENGTH)
        return length_m / self.width_m, f"{length_m / size:g} {name}"

    def place(self, xy: Any) -> NDArray[np.float64]:
        """(N, 2) coordinates of the CRS, on the sheet."""
        return (np.asarray(xy, float) - self._centre) * self._scale + [WIDTH / 2, self.height / 2]

    def photograph(self, pixels: Pixels, url: str = "") -> Picture:
        box = self._box(pixels.transform, pixels.valid.shape)
        return Picture(url or photo_url(pixels), *box, is_photo=True)

    def grid(self, rgba: NDArray[np.uint8], transform: Affine, shape: Sequence[int]) -> Picture:
        """A picture of the north-up grid that has this `transform` and `shape`."""
        return Picture(marks.png(rgba), *self._box(transform, shape), cells=True, opacity=TINT)

    def _box(self, transform: Affine, shape: Sequence[int]) -> tuple[float, float, float, float]:
        corners = self.place([transform @ (0, 0), transform @ (shape[1], shape[0])])
        (x, y), (width, height) = corners[0].tolist(), (corners[1] - corners[0]).tolist()
        return round(x, 2), round(y, 2), round(width, 2), round(height, 2)

    def draw(self, geometries: Any, look: Mark) -> Mark | Picture:
        """Lines or polygons, in the colours of `look`."""
        parts, closed = self._parts(geometries)
        if sum(map(len, parts)) <= MAX_VERTICES:
            return replace(look, path=marks.lines(parts, closed))
        # Twice the sheet's size, and in sixteenths of a pixel, so that it prints smoothly.
        alpha = np.zeros((round(2 * self.height), 2 * WIDTH), np.uint8)
        points = [(part * 32).astype(np.int32) for part in parts]
        colour = look.stroke if look.fill == "none" else look.fill
        if look.fill == "none":
            cv2.polylines(alpha, points, closed, 255, shift=4)
        else:
            cv2.fillPoly(alpha, points, 255, shift=4)
        smooth = cv2.resize(alpha, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA)
        rgba = np.full((*smooth.shape, 4), (*palette.rgb(colour), 0), np.uint8)
        rgba[..., 3] = smooth * look.opacity
        return Picture(marks.png(rgba), 0, 0, WIDTH, self.height, legend=look.legend, colour=colour)

    def outline(self, area: Any) -> str:
        """The path round an area, without islands and holes too small or too many to show."""
        rings = [ring for ring in self._parts([area])[0] if np.ptp(ring, axis=0).max() > 1.5]
        rings.sort(key=lambda ring: -np.ptp(ring, axis=0).prod())
        fitting = np.searchsorted(np.cumsum([len(ring) for ring in rings]), MAX_VERTICES / 8)
        return marks.lines(rings[: max(1, int(fitting))], closed=True)

    def _parts(self, geometries: Any) -> tuple[list[NDArray[np.float64]], bool]:
        """The vertices of every line or ring on the sheet, and whether they are rings."""
        shapes = shapely.get_parts(shapely.transform(np.asarray(geometries, object), self.place))
        closed = bool((shapely.get_dimensions(shapes) == 2).any())
        if closed:
            shapes = shapely.get_rings(shapes)
        # Far off the sheet, a shape's coordinates would overflow a drawing's integers.
        left, top, right, bottom = shapely.bounds(shapes).reshape(-1, 4).T
        shapes = shapes[(right >= 0) & (left <= WIDTH) & (bottom >= 0) & (top <= self.height)]
        detailed = shapely.get_num_points(shapes) > 8
        # Finer for a small shape, which a reader will zoom in on.
        tolerance = np.minimum(0.4, shapely.length(shapes[detailed]) / 150)
        shapes[detailed] = shapely.simplify(shapes[detailed], tolerance, preserve_topology=False)
        xy, index = shapely.get_coordinates(shapes, return_index=True)
        edges = [0, *(np.flatnonzero(np.diff(index)) + 1).tolist(), len(xy)] if len(xy) else [0]
        return [xy[start:end] for start, end in pairwise(edges)], closed

    def label(self, geometries: Any, texts: Sequence[str], letter_width: float) -> list[Label]:
        """A text on each shape; none at all if they would run into each other."""
        if not 0 < len(texts) <= MAX_LABELS:
            return []
        centres = shapely.point_on_surface(np.asarray(geometries, object))
        xy, index = shapely.get_coordinates(centres, return_index=True)
        xy = self.place(xy)
        widths = letter_width * np.array([len(texts[at]) for at in index])
        apart = np.abs(xy[:, None] - xy[None])
        touch = (apart[..., 0] < (widths[:, None] + widths) / 2) & (
            apart[..., 1] < 1.8 * letter_width
        )
        if touch.sum() > len(xy):
            return []
        return [
            Label(x, y, texts[at]) for (x, y), at in zip(xy.round(1).tolist(), index, strict=True)
        ]

    def tags(self, xy: Any, texts: Sequence[str], above: float = 0.0) -> list[Label]:
        """A short text at each place, for as many of the first as do not touch one another."""
        labels: list[Label] = []
        places = (self.place(xy) - [0, above]).clip([20, 10], [WIDTH - 20, self.height - 10])
        for (x, y), text in zip(places[:MAX_LABELS].round(1).tolist(), texts, strict=False):
            width = 9 * len(text) + 4
            if all(abs(x - other.x) > width or abs(y - other.y) > 15 for other in labels):
                labels.append(Label(x, y, text))
        return labels
