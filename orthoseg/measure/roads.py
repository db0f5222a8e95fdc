"""Roads, tracks and gullies: strips without plants whose ground differs from that on both sides."""

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.measure.results import Floats
from orthoseg.measure.vegetation import Mask

PIXEL_M = 0.4
CLEAR_M = 1.0
"""No plant stands this near the middle of a road."""
REACH_M = 25.0
"""How much picture is needed around a site."""
_ALONG_M = np.linspace(-17.5, 17.5, 15)
_STRETCHES, _AT_SITE = np.s_[:9, 3:12, 6:], np.s_[6:9]
"""Of `_ALONG_M`: 20 m that lie behind a site, around it or ahead of it, since a road may bend."""
_OFF_CENTRE_M = np.array([-1.8, -0.9, 0, 0.9, 1.8])
_BESIDE_M = 4.5
_DIRECTIONS = np.radians(np.arange(0, 180, 10))
_WITH_ROWS = np.radians(15)
_LEAST_CONTRAST = 5.0
"""In CIELAB's units, with lightness at half its weight because of shadows."""
_SITES_AT_ONCE = 500


class Ground:
    """A picture's ground between the crowns, smoothed over the width of a pair of wheel tracks.

    `crowns` are (N, 3) columns, rows and radii, in pixels that are `pixel_m` wide.
    """

    def __init__(self, rgb: NDArray[np.uint8], valid: Mask, crowns: Floats, pixel_m: float) -> None:
        self._pixel_m, self._valid = pixel_m, valid
        visible, self._planted = valid.astype(np.float32), np.zeros(valid.shape, np.uint8)
        col, row = crowns[:, :2].astype(int).T
        inside = (col >= 0) & (col < valid.shape[1]) & (row >= 0) & (row < valid.shape[0])
        self._planted[row[inside], col[inside]] = 1
        self._planted = cv2.distanceTransform(1 - self._planted, cv2.DIST_L2, 3) < CLEAR_M / pixel_m
        for x, y, radius in np.rint(crowns[crowns[:, 2] > 1]).astype(int).tolist():
            cv2.circle(visible, (x, y), radius, 0, -1)
        lab = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) * np.float32(
            [0.5, 1, 1]
        )
        weighted = np.dstack([lab * visible[..., None], visible])
        near, wide = (cv2.GaussianBlur(weighted, (0, 0), m / pixel_m) for m in (0.7, 2.5))
        self._is_visible = near[..., 3] > 0.3
        # Under a crown, the ground is taken to be like that around it.
        filled = near + 0.05 * wide
        self._colour = filled[..., :3] / np.maximum(filled[..., 3:], 1e-9)

    def roads_at(self, xy_px: Floats, row_angle: Floats) -> tuple[Mask, Mask, Floats]:
        """At each site: whether a strip crosses the rows, whether one follows them, the colour."""
        parts = np.array_split(xy_px @ [1, 1j], len(xy_px) // _SITES_AT_ONCE + 1)
        found = np.concatenate([self._strips(part) for part in parts])
        with_rows = np.abs(np.sin(_DIRECTIONS - row_angle[:, None])) < np.sin(_WITH_ROWS)
        colour = self._colour.reshape(-1, 3)[self._index(xy_px @ [1, 1j])]
        return (found & ~with_rows).any(axis=1), (found & with_rows).any(axis=1), colour

    def _strips(self, sites: NDArray[np.complex128]) -> Mask:
        """(sites, directions): whether most of a strip differs, in one way, from both its sides."""
        turn = np.exp(1j * _DIRECTIONS)[:, None, None] / self._pixel_m
        strips = sites[:, None, None, None] + turn * (_ALONG_M + 1j * _OFF_CENTRE_M[:, None])
        middle, left, right = (self._index(strips + turn * 1j * _BESIDE_M * s) for s in (0, -1, 1))
        colour, imaged = self._colour.reshape(-1, 3), self._valid.take(middle)
        differences = colour.take(middle, 0) - colour.take(np.stack([left, right]), 0)
        usual = np.einsum("s...tc,...t->...c", differences, imaged.astype(np.float32))
        usual /= np.linalg.norm(usual, axis=-1, keepdims=True) + 1e-9
        contrast = np.einsum("s...tc,...c->s...t", differences, usual).min(axis=0)
        differs = (contrast > _LEAST_CONTRAST) & self._is_visible.take(middle)
        road, seen, planted = (
            np.stack([one[..., part].sum(axis=-1) for part in _STRETCHES])
            for one in (differs, imaged, self._planted.take(middle))
        )
        # A crown may hang over a road here and there, and the mosaic may end.
        is_long = ((road >= 0.75 * seen) & (road >= 4) & (planted == 0)).any(axis=0)
        # Wheels and water wear the ground. A greener strip is grass between bare or shaded ground.
        is_worn = usual[..., 1] > 0
        return np.asarray((is_long & is_worn & differs[..., _AT_SITE].any(axis=-1)).any(axis=-1))

    def _index(self, at: NDArray[np.complex128]) -> NDArray[np.intp]:
        height, width = self._planted.shape
        row, col = at.imag.clip(0, height - 1), at.real.clip(0, width - 1)
        return row.astype(np.intp) * width + col.astype(np.intp)


def on_roads(crossed: Mask, followed: Mask, colour: Floats) -> Mask:
    """From `roads_at`. A furrow or a sprayed strip follows a row too, but looks like other gaps."""
    if (others := ~crossed & ~followed).any():
        unlike = np.linalg.norm(colour - np.median(colour[others], axis=0), axis=1)
        followed = followed & (unlike > _LEAST_CONTRAST)
    return crossed | followed
