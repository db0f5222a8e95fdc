"""A mosaic on a pixel grid of one's choice."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from affine import Affine
from numpy.typing import NDArray

from orthoseg.mosaic.overview import Overview, Read
from orthoseg.mosaic.storage import Storage

# Resampling holds up to 16 stored pixels for each new one, so large reads go in strips.
_STRIP_PIXELS = 1_500_000


class Raster(Protocol):
    """A `Source` or a `Photo`."""

    @property
    def path(self) -> Path: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def storage(self) -> Storage: ...
    @property
    def read(self) -> Read: ...


@dataclass(frozen=True)
class Pixels:
    """(H, W, 3) RGB, black where not `valid`; `transform` takes (col, row) to the mosaic's CRS."""

    rgb: NDArray[np.uint8]
    valid: NDArray[np.bool_]
    transform: Affine


@dataclass(frozen=True)
class View:
    """A grid of pixels that are `resolution_m` square on the ground.

    A pixel's value does not depend on the window through which it is read.
    """

    width: int
    height: int
    transform: Affine
    """From (col, row) to the mosaic's CRS. It may be rotated."""
    resolution_m: float
    source: Raster
    to_source: Affine
    """From (col, row) to the raster's own columns and rows."""
    overview: Overview | None = None
    """For a view that is only looked at: it stands in for the file where it is fine enough."""

    @property
    def is_resampled(self) -> bool:
        a, b, left, d, e, top = self.to_source[:6]
        return not ((a, b, d, abs(e)) == (1, 0, 0, 1) and left % 1 == top % 1 == 0)

    def unresampled(self) -> "View":
        """Itself, or else the raster's own pixels, which need not be square."""
        if not self.is_resampled:
            return self
        (height, width), transform = self.source.shape, self.transform @ ~self.to_source
        return View(width, height, transform, self.resolution_m, self.source, Affine.identity())

    def read(self, row: int, col: int, height: int, width: int) -> Pixels:
        """A window, which may overhang the edges."""
        to_source = self.to_source @ Affine.translation(col, row)
        if not self.is_resampled:
            left, _, e, top = to_source[2:6]
            rgb, valid = self.source.read(
                int(min(top, top + e * height)), int(left), height, width, 1
            )
            if e < 0:
                rgb, valid = rgb[::-1].copy(), valid[::-1].copy()
        else:
            rows = max(1, _STRIP_PIXELS // width)
            strips = [
                self._resample(to_source @ Affine.translation(0, at), min(rows, height - at), width)
                for at in range(0, height, rows)
            ]
            rgb, valid = (np.concatenate(parts) for parts in zip(*strips, strict=True))
        if not valid.all():
            rgb = _black_outside(rgb, valid)
        return Pixels(rgb, valid, self.transform @ Affine.translation(col, row))

    def rgb_and_validity(
        self, row: int, col: int, height: int, width: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        pixels = self.read(row, col, height, width)
        return pixels.rgb, pixels.valid

    def anchored(self, step_px: int) -> "View":
        """Grown up and to the left, to start a multiple of `step_px` from the map's origin.

        A network's scores vary a little with where its cells fall on a plant. Cells that are tied
        to the ground find the same plants in a mosaic and in any clip of it.
        """
        # A quarter, since pixel corners or centres often lie exactly on round coordinates.
        left, top = (math.floor(0.25 - at) % step_px for at in ~self.transform @ (0, 0))
        back = Affine.translation(-left, -top)
        return replace(
            self,
            width=self.width + left,
            height=self.height + top,
            transform=self.transform @ back,
            to_source=self.to_source @ back,
        )

    def _resample(
        self, to_source: Affine, height: int, width: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """Thin (GDAL uses overviews for it), average whole blocks, then interpolate the rest.

        Blocks are aligned with the raster, not with the window.
        """
        a, b, _, d, e, _ = to_source[:6]
        scale = max(1.0, min(math.hypot(a, d), math.hypot(b, e)) + 1e-6)
        step = 2 ** max(0, int(math.log2(scale)) - 1)
        read: Read = self.source.read
        if self.overview and scale >= self.overview.step:
            read, step = partial(self.overview.read, read), max(step, self.overview.step)
        block = int(scale / step)
        to_blocks = Affine.scale(1 / (step * block)) @ to_source
        corners = np.array([to_blocks @ (x, y) for x in (0, width) for y in (0, height)])
        left, top = (int(edge) - 1 for edge in np.floor(corners.min(axis=0)))
        right, bottom = (int(edge) + 1 for edge in np.ceil(corners.max(axis=0)))
        size = right - left, bottom - top
        rgb, valid = read(top * block, left * block, size[1] * block, size[0] * block, step)
        if not valid.any():
            return np.zeros((height, width, 3), np.uint8), np.zeros((height, width), bool)

        # OpenCV puts pixel centres on whole numbers.
        centred = Affine.translation(-left - 0.5, -top - 0.5) @ to_blocks
        matrix = np.reshape((centred @ Affine.translation(0.5, 0.5))[:6], (2, 3))

        def warp(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
            blocks = cv2.resize(image, size, interpolation=cv2.INTER_AREA) if block > 1 else image
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return np.asarray(
                cv2.warpAffine(blocks, matrix, (width, height), flags=flags), np.uint8
            )

        if valid.all():
            return warp(rgb), np.ones((height, width), bool)
        # Weighted by validity, so that the border's colour does not bleed into the ground.
        weight = warp(valid.view(np.uint8) * np.uint8(255))
        colour = cv2.divide(warp(_black_outside(rgb, valid)), cv2.merge([weight] * 3), scale=255)
        return np.asarray(colour, np.uint8), weight > 127


def _black_outside(rgb: NDArray[np.uint8], valid: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """With OpenCV, since numpy is slow to spread one value over three channels."""
    return np.asarray(cv2.copyTo(rgb, valid.view(np.uint8)), np.uint8)
