"""Small SVG charts. Importing and running a plotting library would take longer than the report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orthoseg.outputs.report import marks
from orthoseg.outputs.report.marks import Label, Mark
from orthoseg.outputs.report.numbers import decimals, fixed, round_step

INK = "#2f6b3c"
GUIDE = "#7a7f78"
ALERT = "#c0392b"
SERIES = (INK, "#2563a8", "#c9550f", "#7b4fa3", "#56b4e9", "#a8326e", "#8a6d00", "#4a4f48")
MAX_POINTS = 5_000


@dataclass(frozen=True)
class Axis:
    """A range with named values."""

    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def covering(cls, title: str, *values: ArrayLike, whole: bool = False) -> "Axis":
        """A range with round ends that holds zero and every value. `whole` is for counts."""
        known = np.concatenate([[0.0], *(np.ravel(np.asarray(part, float)) for part in values)])
        known = known[np.isfinite(known)]
        low, high = known.min(), known.max() if np.ptp(known) else 1.0
        step = max(round_step((high - low) / 3), 1.0 if whole else 0.0)
        steps = range(math.floor(low / step), math.ceil(high / step) + 1)
        ticks = [(at * step, fixed(at * step, decimals(step, 1))) for at in steps]
        return cls(title, ticks[0][0], ticks[-1][0], ticks)


class Chart:
    """Two axes and what is drawn between them, in the order of drawing."""

    width, height = 440, 280
    top, right, bottom = 10, 420, 236

    def __init__(self, title: str, x: Axis, y: Axis) -> None:
        self.title, self.x, self.y = title, x, y
        self.left = 30 + 7 * max(3, *(len(text) for _, text in y.ticks))
        self.marks: list[Mark] = []
        self.labels: list[Label] = []
        self.x_ticks = [(round(self._place(at, 0)[0, 0], 1), text) for at, text in x.ticks]
        self.y_ticks = [(round(self._place(0, at)[0, 1], 1), text) for at, text in y.ticks]

    def _place(self, x: ArrayLike, y: ArrayLike) -> NDArray[np.float64]:
        across = (np.ravel(x) - self.x.low) / (self.x.high - self.x.low)
        up = (np.ravel(y) - self.y.low) / (self.y.high - self.y.low)
        xy = np.column_stack(
            [
                self.left + across * (self.right - self.left),
                self.bottom - up * (self.bottom - self.top),
            ]
        )
        return xy[np.isfinite(xy).all(axis=1)]

    def points(self, x: ArrayLike, y: ArrayLike, colour: str = INK, legend: str = "") -> None:
        xy = self._place(x, y)
        xy = xy[:: max(1, math.ceil(len(xy) / MAX_POINTS))]
        width = 7 if len(xy) < 150 else 4
        self.marks.append(
            Mark(marks.dots(xy), colour, width, opacity=0.8, legend=legend, shape="dot")
        )

    def line(self, x: ArrayLike, y: ArrayLike, look: Mark) -> None:
        self.marks.append(replace(look, path=marks.lines([self._place(x, y)])))

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, legend: str) -> None:
        ring = np.concatenate([self._place(x, low), self._place(x, high)[::-1]])
        path = marks.lines([ring], closed=True)
        self.marks.append(Mark(path, fill=GUIDE, opacity=0.3, legend=legend, shape="area"))

    def bars(self, edges: NDArray[np.float64], heights: ArrayLike) -> None:
        """A histogram: one more edge than there are heights."""
        boxes = [
            self._place([start, start, end, end], [0, height, height, 0])
            for start, end, height in zip(edges, edges[1:], np.ravel(heights), strict=False)
            if height
        ]
        self.marks.append(Mark(marks.lines(boxes, closed=True), "#ffffff", 0.8, fill=INK))

    def label(self, x: float, y: float, text: str) -> None:
        self.labels += [Label(at[0], at[1], text) for at in self._place(x, y).round(1).tolist()]
