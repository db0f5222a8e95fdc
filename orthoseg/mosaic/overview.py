"""A thinned copy of a raster, filled as it is read, so that its picture needs no second pass."""

import math
from collections.abc import Callable
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.mosaic.storage import Blocks
from orthoseg.mosaic.tiles import Box

Read = Callable[[int, int, int, int, int], tuple[NDArray[np.uint8], NDArray[np.bool_]]]
"""As `Source.read`, which must pass what it reads to `Overview.note`."""
Piece = tuple[Box, NDArray[np.uint8]]

LARGEST_DIRECT_PICTURE_PX = 8_000_000
"""A picture that spans fewer stored pixels is soon read from the file, and is smoother."""

_LONGEST_SIDE_PX = 5000
# GDAL thins band by band, so all blocks of one read must fit its cache or be decoded for each.
_DECODED_BYTES = 32 * 2**20
# The fourth channel.
_UNREAD, _INVALID, _VALID = 0, 1, 2


class Overview:
    """The middle pixel of every square of `step` pixels: those that GDAL picks when it thins."""

    def __init__(self, height: int, width: int, blocks: Blocks) -> None:
        self.step: int = 2 ** max(1, math.ceil(math.log2(max(height, width) / _LONGEST_SIDE_PX)))
        self._box = Box(0, 0, max(1, height // self.step), max(1, width // self.step))
        # Zeros take no memory until they are written to.
        self._pixels = np.zeros((*self._box.shape, 4), np.uint8)
        self._noted: Box | None = None
        decoded_px = _DECODED_BYTES // blocks.pixel_bytes
        if blocks.is_striped:
            self._at_once = max(1, decoded_px // (width * min(self.step, blocks.rows))), width
        else:
            side = max(1, 2 ** int(math.log2(decoded_px) / 2) // self.step)
            self._at_once = side, side

    def note(
        self, row: int, col: int, rgb: NDArray[np.uint8], valid: NDArray[np.bool_], step: int
    ) -> None:
        """Keep a share of a window that was read at `step`."""
        if not (every := self.step // step):
            return
        down, across = ((every // 2 - start) % every for start in (row, col))
        rgb, valid = rgb[down::every, across::every], valid[down::every, across::every]
        top, left = (row + down) // every, (col + across) // every
        offered = Box(top, left, top + valid.shape[0], left + valid.shape[1])
        if box := offered.meet(self._box):
            kept = self._pixels[box.within(self._box)]
            for channel in range(3):  # Several times faster than all three at once.
                kept[..., channel] = rgb[box.within(offered)][..., channel]
            kept[..., 3] = valid[box.within(offered)].view(np.uint8) + _INVALID
            self._noted = box.joined(self._noted or box)

    def piece(self) -> Piece | None:
        """What was noted so far, for the overview of another process."""
        return self._noted and (self._noted, self._pixels[self._noted.within(self._box)].copy())

    def paste(self, piece: Piece) -> None:
        box, pixels = piece
        np.copyto(self._pixels[box.within(self._box)], pixels, where=pixels[..., 3:] != _UNREAD)

    def read(
        self, from_file: Read, row: int, col: int, height: int, width: int, step: int
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """As `from_file`, for a multiple of this overview's step. What overhangs is black."""
        every, window = step // self.step, Box(row, col, row + height, col + width)
        if box := Box(*(edge * every for edge in window)).meet(self._box):
            self._fill(from_file, box)
        # Words are picked twice as fast as four bytes.
        words = self._pixels.view(np.uint32)[every // 2 :: every, every // 2 :: every]
        picked, whole = np.zeros((height, width, 1), np.uint32), Box(0, 0, *words.shape[:2])
        if inside := window.meet(whole):
            picked[inside.within(window)] = words[inside.within(whole)]
        pixels = picked.view(np.uint8)
        rgb = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), np.uint8)
        return rgb, pixels[..., 3] == _VALID

    def _fill(self, from_file: Read, box: Box) -> None:
        """Read what no tile did: ground outside a boundary, or an earlier run's."""
        rows, cols = self._at_once
        for top, left in product(
            range(box.top, box.bottom, rows), range(box.left, box.right, cols)
        ):
            part = self._pixels[
                top : min(top + rows, box.bottom), left : min(left + cols, box.right)
            ]
            if gap := Box.around(part[..., 3] == _UNREAD, top, left):
                from_file(gap.top, gap.left, *gap.shape, self.step)
