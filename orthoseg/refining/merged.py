"""Outlines that hold several plants: which they are, by size and shape, and where to cut them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from affine import Affine

from orthoseg.segment.candidates import Candidates
from orthoseg.segment.rescoring import chance

MOST_PARTS = 4
FEWEST_EXAMPLES = 3
PRIOR = np.array([-3.0, 3.0, 0.0, 0.0])
FREEDOM = np.array([2.0, 2.0, 1.0, 0.7])
"""Of the weights of `Sizes.features`: a constant, the log area, elongation and spread."""
_SIDE = 12


@dataclass(frozen=True)
class Sizes:
    features: Any

    @classmethod
    def of(cls, candidates: Candidates, is_plant: Any) -> "Sizes":
        """Beside those of the usual plant."""
        raw = np.c_[np.log(candidates["area"]), candidates["shape"].astype(np.float32)]
        usual = raw[is_plant]
        scaled = (raw - np.median(usual, 0)) / np.r_[1, usual[:, 1:].std(0) + 0.02]
        return cls(np.c_[np.ones(len(raw)), scaled.clip(-4, 4)])

    def further_plants(self, weights: Any) -> Any:
        """(N, MOST_PARTS - 1): the chance of a second plant, of a third, and so on.

        An outline is judged for a third as one of three fifths of its area is for a second.
        """
        larger = np.log((np.arange(1, MOST_PARTS) + 0.5) / 1.5)
        return chance((self.features @ weights)[:, None] - max(weights[1], PRIOR[1]) * larger)


def cut(outlines: Any, parts: Any, to_map: Affine) -> tuple[Any, Any]:
    """Each outline across its length, into so many `parts` of about equal area.

    Returns the pieces, and for each the outline that it is of.
    """
    pixel = np.linalg.norm(np.reshape(to_map[:6], (2, 3))[:, :2], axis=1)
    low, high = np.hsplit(shapely.bounds(outlines), 2)
    cells = np.dstack(np.meshgrid(*[(np.arange(_SIDE) + 0.5) / _SIDE] * 2)).reshape(-1, 2)
    offsets, middle = (cells - 0.5) * (high - low)[:, None], (low + high) / 2
    shapely.prepare(outlines)
    inside = shapely.contains_xy(outlines[:, None], *np.moveaxis(offsets + middle[:, None], 2, 0))
    # As complex numbers, in pixels: a degree of longitude is shorter than one of latitude.
    places = (offsets / pixel) @ (1, 1j)
    centres = (places * inside).sum(1, keepdims=True) / inside.sum(1, keepdims=True).clip(1)
    along = np.exp(0.5j * np.angle(((places - centres) ** 2 * inside).sum(1)))
    reach = np.linalg.norm((high - low) / pixel, axis=1)
    ordered = np.sort(np.where(inside, (places / along[:, None]).real, reach[:, None]), axis=1)

    whole = np.arange(len(outlines)).repeat(parts)
    number = np.arange(len(whole)) - (parts.cumsum() - parts)[whole]
    shares = (number[:, None] + (0, 1)) / parts[whole, None]
    ranks = (shares * inside.sum(1)[whole, None]).astype(int).clip(0, _SIDE**2 - 1)
    far = reach[whole, None]
    ends = np.select([shares == 0, shares == 1], [-far, far], ordered[whole[:, None], ranks])
    corners = (ends[:, [0, 1, 1, 0]] + 1j * far * (-1, -1, 1, 1)) * along[whole, None]
    strips = shapely.polygons(np.dstack([corners.real, corners.imag]) * pixel + middle[whole, None])
    return shapely.intersection(outlines[whole], strips), whole
