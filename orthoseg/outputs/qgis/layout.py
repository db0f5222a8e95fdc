"""Where things lie on the page of a project's print layout. Lengths are millimetres."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from orthoseg.ground import GroundFrame
from orthoseg.outputs.heading import Heading
from orthoseg.outputs.report.numbers import long_date
from orthoseg.outputs.report.sheet import Sheet

_A4, _MARGIN, _HEAD, _FOOT, _LEGEND = (297, 210), 12, 36, 14, 50
_LOGO = 50
_NORTH_ARROW = (
    b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 14 28"><g stroke="#1d211c" fill="none">'
    b'<path d="M4.5 7.5v-6l5 6v-6M7 10l5 17-5-5-5 5z"/><path d="M7 10l5 17-5-5z" fill="#1d211c"/>'
    b"</g></svg>"
)


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Layout:
    heading: Heading
    answer: str
    dates: str
    page: Box
    head: Box
    """The room for the title, beside the logo."""
    map: Box
    legend: Box
    sheet: Sheet
    field: Sequence[float]
    """The bounds that the sheet is drawn around."""
    north_arrow: str = b64encode(_NORTH_ARROW).decode()

    @classmethod
    def of(cls, heading: Heading, answer: str, crs: Any, bounds: Sequence[float]) -> "Layout":
        """A4, upright for a tall field, with the legend beside the map."""
        ground = GroundFrame.around(crs, bounds)
        (left, bottom), (right, top) = np.reshape(bounds, (2, 2))
        pad = 0.02 * np.array([left - right, bottom - top, right - left, top - bottom])
        is_tall = Sheet(ground, bounds, (0.1, 10)).height > 1200
        page = Box(0, 0, *(_A4[::-1] if is_tall else _A4))
        width, y = page.width - 2 * _MARGIN, _MARGIN + _HEAD
        drawn = Box(_MARGIN, y, width - _LEGEND, page.height - y - _FOOT - _MARGIN)
        dates = [f"Flown on {long_date(heading.flown)}"] if heading.flown else []
        return cls(
            heading,
            answer,
            " · ".join([*dates, f"Figures of {long_date(date.today())}"]),
            page,
            Box(_MARGIN, _MARGIN, width - _LOGO * bool(heading.logo), _HEAD),
            drawn,
            Box(_MARGIN + drawn.width + 3, y, _LEGEND - 3, drawn.height),
            Sheet(ground, (bounds + pad).tolist(), (drawn.width / drawn.height,) * 2),
            bounds,
        )

    @property
    def title_pt(self) -> float:
        """As large as fits one line, or else two. A letter is about 0.2 mm wide for each point."""
        return round(float(np.clip(self.head.width / 0.21 / len(self.heading.title), 8, 22)), 1)
