"""Whether a spot in a picture looks like the field's own plants, or like the ground among them."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.measure.vegetation import Mask

PLANT_PX = 8
"""A plant is looked at in about this many pixels across."""
FEWEST_PX = 5
"""This many across tell as much, even if they are picked from the mosaic and not averaged."""
FEWEST_EXAMPLES = 10
_VOTERS, _SURE_VOTES, _POSSIBLE_VOTES = 10, 8, 3
_USUAL_SHARE, _MOST_MISTAKEN = 0.9, 0.1


def looks_at(rgb: NDArray[np.uint8], xy_px: Floats, plant_px: float) -> Floats:
    """(N, 7) at some places: the colour, how it differs from the surround's, and the roughness."""
    lab = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    detail = np.abs(lab[..., 0] - cv2.blur(lab[..., 0], (3, 3)))
    col, row = xy_px.astype(int).T
    middle, rough = (cv2.GaussianBlur(one, (0, 0), plant_px / 6)[row, col] for one in (lab, detail))
    side = 2 * round(plant_px) + 1
    return np.c_[middle, middle - cv2.blur(lab, (side, side))[row, col], np.log(rough + 0.3)]


class Likeness:
    """Learns from `looks_at` some plants, and at about twice as many spots of ground."""

    def __init__(self, plants: Floats, ground: Floats) -> None:
        examples = np.r_[plants, ground]
        self._plants, self._mean = len(plants), plants.mean(axis=0)
        self._scale = examples.std(axis=0) + 1e-3
        self._examples = KDTree(examples / self._scale)
        # A plant that the model missed may be somewhat unlike the others, though they be all alike.
        spread = np.cov(plants.T) + np.diag(self._scale / 5) ** 2
        self._whiten = np.linalg.cholesky(np.linalg.inv(spread))
        self._limit = max(np.quantile(self._oddness(plants), _USUAL_SHARE), 3.0)
        # Where much of the ground passes for plants, the picture would hide every missing one.
        self._tells_apart = np.sum(self._votes(ground) >= _SURE_VOTES) <= _MOST_MISTAKEN * len(
            ground
        )

    def is_plant(self, looks: Floats) -> Mask:
        """Like the plants, and within their range: a roof or a rock is no ground either."""
        found = self._oddness(looks) <= self._limit
        found[found] = self.is_like_plants(looks[found])
        return np.asarray(found)

    def is_like_plants(self, looks: Floats) -> Mask:
        """Far more like them than like any kind of ground."""
        return np.asarray((self._votes(looks) >= _SURE_VOTES) & self._tells_apart)

    def may_be_plant(self, looks: Floats) -> Mask:
        """Not plainly ground. That is enough where the model, too, nearly found a plant."""
        return np.asarray(self._votes(looks) >= _POSSIBLE_VOTES)

    def _votes(self, looks: Floats) -> Floats:
        """How many of the most similar examples are plants."""
        nearest = self._examples.query(looks / self._scale, k=_VOTERS)[1]
        return np.asarray((nearest < self._plants).sum(axis=1))

    def _oddness(self, looks: Floats) -> Floats:
        return np.asarray(np.linalg.norm((looks - self._mean) @ self._whiten, axis=1))
