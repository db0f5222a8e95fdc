"""Roads, tracks and gullies: strips without plants that are worn, or that hold a pair of ruts."""

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.measure.results import Floats
from orthoseg.measure.vegetation import Mask
from orthoseg.measure.zones import Indices

Points = NDArray[np.complex128]
PIXEL_M = 0.4
CLEAR_M = 1.0
"""No plant stands this near the middle of a road."""
REACH_M = 25.0
"""How much picture is needed around a site."""
_DIRECTIONS = np.radians(np.arange(0, 180, 10))
_WITH_ROWS = np.radians(15)
_OFF_CENTRE_M = np.array([-1.8, -0.9, 0, 0.9, 1.8])
_ALONG_M = np.linspace(-17.5, 17.5, 15)
_STRETCHES, _AT_SITE = np.s_[:9, 3:12, 6:], np.s_[6:9]
"""Of `_ALONG_M`: 20 m that lie behind a site, around it or ahead of it, since a road may bend."""
_BESIDE_M = np.outer([2.8, 4.5], [-1, 1]).reshape(2, 2, 1)
"""Of a narrow road and of a wide one, to the left and to the right."""
_RUTS_M = (-0.8, 0.8)
_LEAST_CONTRAST = 6.0
"""In CIELAB's units, with lightness at half its weight because of shadows."""
_GREENER = 0.15
"""As a share of the contrast. Up to this, a strip is only paler or darker."""
_SITES_AT_ONCE = 200


class Ground:
    """A picture's ground between the crowns.

    `crowns` are (N, 3) columns, rows and radii, in pixels that are `pixel_m` wide.
    """

    def __init__(self, rgb: NDArray[np.uint8], valid: Mask, crowns: Floats, pixel_m: float) -> None:
        self._pixel_m, self._valid = pixel_m, valid
        visible, unplanted = valid.astype(np.float32), np.ones(valid.shape, np.uint8)
        col, row = crowns[:, :2].astype(int).T
        inside = (col >= 0) & (col < valid.shape[1]) & (row >= 0) & (row < valid.shape[0])
        unplanted[row[inside], col[inside]] = 0
        self._planted = cv2.distanceTransform(unplanted, cv2.DIST_L2, 3) < CLEAR_M / pixel_m
        for x, y, radius in np.rint(crowns[crowns[:, 2] > 1]).astype(int).tolist():
            cv2.circle(visible, (x, y), radius, 0, -1)
        lab = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab).astype(np.float32)
        lab[..., 0] /= 2
        weighted = np.dstack([lab * visible[..., None], visible])
        near, wide = (cv2.GaussianBlur(weighted, (0, 0), m / pixel_m) for m in (0.7, 2.5))
        self._is_visible = near[..., 3] > 0.3
        # Under a crown, the ground is taken to be like that around it.
        filled = near + 0.05 * wide
        self._colour = (filled[..., :3] / np.maximum(filled[..., 3:], 1e-9)).reshape(-1, 3).T.copy()
        # A rut is a thin line that is darker or less green. It may stray by a pixel.
        square = np.ones((3, 3), np.uint8)
        thin = cv2.morphologyEx(lab[..., 1] - lab[..., 0], cv2.MORPH_TOPHAT, square)
        self._rut = cv2.dilate(thin, square).astype(np.float32)
        if self._is_visible.any():  # Rough ground is full of such lines.
            usual = float(np.quantile(self._rut[self._is_visible], 0.6))
            self._rut -= max(usual - _LEAST_CONTRAST, 0)

    def roads_at(self, xy_px: Floats, row_angle: Floats) -> tuple[Mask, Mask, Floats]:
        """At each site: whether a strip crosses the rows, whether one follows them, the colour."""
        sites = np.asarray(xy_px @ [1, 1j], np.complex128)
        parts = np.array_split(sites, len(sites) // _SITES_AT_ONCE + 1)
        found = np.concatenate([self._strips(part) for part in parts])
        with_rows = np.abs(np.sin(_DIRECTIONS - row_angle[:, None])) < np.sin(_WITH_ROWS)
        colour = self._colour[:, self._index(*xy_px.T)].T
        return (found & ~with_rows).any(axis=1), (found & with_rows).any(axis=1), colour

    def _strips(self, sites: Points) -> Mask:
        """(sites, directions): whether a road runs that way."""
        turn = np.exp(1j * _DIRECTIONS)[:, None] / self._pixel_m
        centres, turns = np.broadcast_arrays(sites[:, None, None] + turn * 1j * _OFF_CENTRE_M, turn)
        # Most strips meet a plant or show nothing at the site itself, and need not be followed.
        found = np.asarray(self._is_free(self._along(centres, turns, _ALONG_M)).any(axis=0))
        found[found] = self._shows(*self._sample(centres[found], turns[found], _ALONG_M[_AT_SITE]))
        found[found] = self._is_road(*self._sample(centres[found], turns[found], _ALONG_M))
        return np.asarray(found.any(axis=-1))

    def _sample(
        self, centres: Points, turns: Points, along_m: Floats
    ) -> tuple[Indices, Floats, Floats]:
        """Along some strips: the pixels, how they differ from those `_BESIDE_M`, and the ruts.

        The places along a strip come before the strips, and the colours before both.
        """

        def aside(by_m: Floats | float) -> Indices:
            return self._along(centres + 1j * turns * by_m, turns, along_m)

        middle, colours = aside(0.0), self._colour.take
        differences = colours(middle, 1)[:, :, None, None] - colours(aside(_BESIDE_M), 1)
        return middle, differences, np.minimum(*(self._rut.take(aside(m)) for m in _RUTS_M))

    def _is_free(self, middle: Indices) -> Mask:
        """Whether each stretch of each strip is without plants."""
        return np.asarray(_count(self._planted.take(middle)) == 0)

    def _shows(self, middle: Indices, differences: Floats, ruts: Floats) -> Mask:
        """Whether at least two places of each strip differ from both sides, or hold ruts."""
        apart = np.sqrt(np.square(differences).sum(axis=0).max(axis=1).min(axis=1))
        shows = (np.maximum(apart, ruts) > _LEAST_CONTRAST) & self._is_visible.take(middle)
        return np.asarray((shows | ~self._valid.take(middle)).sum(axis=0) >= 2)

    def _is_road(self, middle: Indices, differences: Floats, ruts: Floats) -> Mask:
        """Whether nearly all of each strip differs from both sides in one way, or holds ruts."""
        valid = self._valid.take(middle)
        usual = (differences[:, :, -1].sum(axis=2) * valid).sum(axis=1)
        usual /= np.linalg.norm(usual, axis=0) + 1e-9
        # Wheels and water wear the ground. A greener strip is grass between bare or shaded ground.
        usual *= usual[1] > -_GREENER
        wear = np.einsum("c...n,cn->...n", differences, usual).max(axis=1).min(axis=1)
        contrast = np.stack([wear, ruts], axis=1) * self._is_visible.take(middle)[:, None]
        differs = _count(contrast > _LEAST_CONTRAST)
        # A crown may hang over a road. One that the mosaic's edge cuts short must be plain.
        is_long = (differs >= 6) | (_count(contrast > 2 * _LEAST_CONTRAST) >= 4)
        is_whole = is_long & (differs + 1 >= _count(valid)[:, None])
        return np.asarray((is_whole.any(axis=1) & self._is_free(middle)).any(axis=0))

    def _along(self, centres: Points, turns: Points, along_m: Floats) -> Indices:
        """(along, ...): the pixels on some strips."""
        steps = along_m.reshape(-1, *[1] * centres.ndim)
        return self._index(centres.real + turns.real * steps, centres.imag + turns.imag * steps)

    def _index(self, x: Floats, y: Floats) -> Indices:
        height, width = self._valid.shape
        row, col = y.clip(0, height - 1).astype(np.int32), x.clip(0, width - 1).astype(np.int32)
        return np.asarray(row * width + col, np.intp)


def _count(spots: Mask) -> NDArray[np.uint8]:
    """In each of the `_STRETCHES`."""
    return np.stack([spots[part].sum(axis=0, dtype=np.uint8) for part in _STRETCHES])


def on_roads(crossed: Mask, followed: Mask, colour: Floats) -> Mask:
    """From `roads_at`. A furrow or a sprayed strip follows a row too, but looks like other gaps."""
    if (others := ~crossed & ~followed).any():
        unlike = np.linalg.norm(colour - np.median(colour[others], axis=0), axis=1)
        followed = followed & (unlike > _LEAST_CONTRAST)
    return crossed | followed
