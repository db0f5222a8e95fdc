"""Holes and collars that an exporter filled with white or black, and did not declare.

A blank is flat, large and sharp-edged. Glare and shadow fade into the ground around them, mulch
has texture or plants in it, and a backdrop shows all over the picture.

The raster is judged in fixed cells, each with what lies around it, so that a pixel's verdict does
not depend on the window through which it is read.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from orthoseg.excess_green import is_foliage
from orthoseg.mosaic.tiles import Box

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Picture:
    rgb: NDArray[np.uint8]
    valid: Mask
    may_be_blank: Mask
    """Valid, and not white or black merely because a stretch clipped it."""


@dataclass(frozen=True)
class _Fill:
    least: int
    most: int
    noise: int
    """How far its pixels stray. Little for black, since deep shadow is nearly flat too."""


FILLS = {"white": _Fill(240, 255, 3), "black": _Fill(0, 12, 1)}
_SPECK_PX = 5
_SMALLEST_PX = 24
_CELL_PX = 256
_CONTEXT_PX = 160
"""A flat square this wide needs no sharp edge. One twice as wide is blank in any case."""
REACH_PX = _CELL_PX + _CONTEXT_PX
"""How far beyond a window the raster may be read for it."""
_RINGING_PX = 12
_MOST_RINGING = 60
_LEAST_CONTRAST = 16
_MOST_TINT = 2
_MOST_FADING = 0.3
_WIDEST_PLANT_M = 1.0


def is_filled(picture: Picture) -> bool:
    return any(_near(picture, fill).all() for fill in FILLS.values())


def backdrops(samples: Iterable[Picture]) -> frozenset[str]:
    """The fills that show in most patches that they do not cover. A collar has one long edge."""
    shares = np.array([[_patches(p, fill).mean() for fill in FILLS.values()] for p in samples])
    is_backdrop = ((shares > 0) & (shares < 1)).sum(axis=0) > (shares == 0).sum(axis=0)
    return frozenset(name for name, holds in zip(FILLS, is_backdrop, strict=True) if holds)


class Blanks:
    """Of one raster. Boxes are in its pixels, thinned to every `step`-th."""

    def __init__(
        self,
        shape: tuple[int, int],
        pixel_m: float,
        read: Callable[[Box, int], Picture],
        is_backdrop: Callable[[str], bool],
    ) -> None:
        self._shape, self._pixel_m = shape, pixel_m
        self._read, self._is_backdrop = read, is_backdrop
        self._cell = lru_cache(maxsize=256)(self._judge_cell)

    def within(self, box: Box, picture: Picture, step: int) -> Mask | None:
        """The blank pixels of a window that has been read. Most windows cost one look."""
        blank = None
        side, reach = _scaled(_CELL_PX, step, 32), _scaled(_RINGING_PX, step, 2) + _SPECK_PX
        for name in _fills_in(picture):
            near = _near(picture, fill := FILLS[name])
            cells = {
                cell
                for top, left, bottom, right in self._suspects(box, near, fill, step)
                for cell in product(
                    _steps(top - reach, bottom + reach, side),
                    _steps(left - reach, right + reach, side),
                )
            }
            for top, left in sorted(cells):
                cell = Box(top, left, top + side, left + side)
                if not (part := cell.meet(box)):
                    continue
                here = part.within(box)
                blank = np.zeros(box.shape, bool) if blank is None else blank
                if self._is_deep_inside(part, box, picture, near, name, step):
                    blank[here] = True
                elif (found := self._cell(cell, name, step)) is not None:
                    blank[here] |= found[part.within(cell)]
        return blank

    def _suspects(self, box: Box, near: Mask, fill: _Fill, step: int) -> Iterator[Box]:
        """Boxes round the patches of a window that are large enough, or go on beyond it."""
        smallest = _scaled(_SMALLEST_PX, step, 6)
        for patch in _boxes(_squares(near, _SPECK_PX, (True,) * 4), box) if near.any() else ():
            if box.holds(patch.grown(1)):
                if min(patch.shape) >= smallest:
                    yield patch
            elif max(patch.shape) >= smallest:
                yield patch
            else:
                around, edges = self._around(patch, smallest, step)
                patches = _squares(_near(self._read(around, step), fill), _SPECK_PX, edges)
                if any(max(b.shape) >= smallest and b.meet(patch) for b in _boxes(patches, around)):
                    yield patch

    def _around(self, box: Box, px: int, step: int) -> tuple[Box, tuple[bool, ...]]:
        """A larger box, and whether the raster ends at its top, left, bottom and right.

        Beyond the raster counts as filled, which keeps a collar however thin it runs out.
        """
        raster = Box(0, 0, *(max(1, side // step) for side in self._shape))
        around = box.grown(px).meet(raster) or box
        return around, tuple(own == edge for own, edge in zip(around, raster, strict=True))

    def _is_deep_inside(
        self, part: Box, box: Box, picture: Picture, near: Mask, name: str, step: int
    ) -> bool:
        """Most of a collar is, and needs no more reading."""
        wide = _scaled(_CONTEXT_PX, step, 24)
        around = (part.grown(wide).meet(box) or part).within(box)
        if min(near[around].shape) < 2 * wide or not near[around].all():
            return False
        values = picture.rgb[around].reshape(len(near[around]), -1)
        return int(values.max()) - int(values.min()) <= FILLS[name].noise

    def _judge_cell(self, cell: Box, name: str, step: int) -> Mask | None:
        box, edges = self._around(cell, _scaled(_CONTEXT_PX, step, 24), step)
        scene = _Scene(self._read(box, step), FILLS[name], edges, step)
        blank = scene.blank(lambda: self._is_backdrop(name), _WIDEST_PLANT_M / self._pixel_m / step)
        if blank is None:
            return None
        found, part = np.zeros(cell.shape, bool), cell.meet(box) or box
        found[part.within(cell)] = blank[part.within(box)]
        return found


@dataclass(frozen=True)
class _Scene:
    """A cell with what lies around it."""

    picture: Picture
    fill: _Fill
    edges: tuple[bool, ...]
    """Whether the raster ends at its top, left, bottom and right."""
    step: int

    def blank(self, is_backdrop: Callable[[], bool], plant_px: float) -> Mask | None:
        rgb, near = self.picture.rgb, _near(self.picture, self.fill)
        smallest = _scaled(_SMALLEST_PX, self.step, 6)
        if not (inner := _squares(near, smallest, self.edges)).any():
            return None
        at = np.flatnonzero(inner)
        colour = np.median(rgb.reshape(-1, 3)[at[:: 1 + len(at) // 200]], axis=0).round()
        if np.ptp(colour) > _MOST_TINT:  # The sky tints paper, mulch and shadow.
            return None
        is_flat = near & (cv2.inRange(rgb, colour - self.fill.noise, colour + self.fill.noise) > 0)
        large = inner if np.array_equal(is_flat, near) else _squares(is_flat, smallest, self.edges)
        _, labels = cv2.connectedComponents(_squares(is_flat, _SPECK_PX, self.edges).view(np.uint8))
        blank, context = np.zeros_like(near), _scaled(_CONTEXT_PX, self.step, 24)
        while large.any():
            core = labels == labels.flat[large.argmax()]
            large &= ~core
            if max(cv2.boundingRect(core.view(np.uint8))[2:]) < smallest:
                continue  # A speck in a corner of the raster.
            whole, is_sharp = self._with_its_edge(core, colour)
            if (
                (is_sharp or _holds_square(core, context))
                and not self._lies_among_plants(whole, plant_px, is_backdrop)
            ) or _holds_square(core, 2 * context - 1):
                blank |= whole
        return blank if blank.any() else None

    def _with_its_edge(self, core: Mask, colour: NDArray[np.float64]) -> tuple[Mask, bool]:
        """The flat area with what compression made of its edge, and whether that edge is sharp."""
        rgb, valid = self.picture.rgb, self.picture.valid

        def apart(where: Mask) -> NDArray[np.float64]:
            """How far some of these pixels are from the fill."""
            at = np.flatnonzero(where & valid)
            pixels = rgb.reshape(-1, 3)[at[:: 1 + len(at) // 500]]
            return np.asarray(np.abs(pixels - colour).max(axis=1))

        reached = _grown(core, _scaled(_RINGING_PX, self.step, 2))
        if not (ground := apart(_grown(reached, 4) & ~reached)).size:
            return core, True
        contrast = float(np.percentile(ground, 75))
        if contrast < _LEAST_CONTRAST or np.mean(ground < _LEAST_CONTRAST / 2) > 0.25:
            return core, False
        level = min(contrast // 2, _MOST_RINGING)
        if (beside := apart(_grown(core, 1) & ~core) < level).sum() <= beside.size / 4:
            return core, True
        is_like = cv2.inRange(rgb, colour - level, colour + level) > 0
        _, labels = cv2.connectedComponents((is_like & reached).view(np.uint8))
        whole = labels == labels.flat[core.argmax()]
        next_to_ground = _grown(valid & ~is_like, 1)
        rim = apart(whole & _grown(next_to_ground, 1) & ~next_to_ground)
        return whole, bool(rim.size and np.median(rim) < _MOST_FADING * level)

    def _lies_among_plants(
        self, area: Mask, plant_px: float, is_backdrop: Callable[[], bool]
    ) -> bool:
        outlines, tree = cv2.findContours(
            area.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        islands = green = 0
        for outline, (*_, parent) in zip(outlines, tree[0], strict=True):
            left, top, width, height = cv2.boundingRect(outline)
            if parent >= 0 and _SPECK_PX < min(width, height) <= max(width, height) <= plant_px:
                box = np.s_[top : top + height, left : left + width]
                islands += 1
                green += is_foliage(self.picture.rgb[box])[~area[box]].mean() > 1 / 3
        # Beds and shadows are compact. What lies between plots that were cut out is a lattice.
        hull = cv2.contourArea(cv2.convexHull(np.vstack(outlines)))
        is_compact = np.count_nonzero(area) > 0.7 * hull
        return bool(green >= 2 or ((islands >= 2 or is_compact) and is_backdrop()))


def _grown(mask: Mask, px: int) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * px + 1,) * 2, np.uint8)) > 0)


def _holds_square(mask: Mask, side: int) -> bool:
    return bool(np.count_nonzero(mask) >= side**2 and _squares(mask, side, (False,) * 4).any())


def _scaled(size_px: int, step: int, least: int) -> int:
    return max(least, size_px // step)


def _steps(start: int, stop: int, side: int) -> range:
    return range(start // side * side, stop, side)


def _near(picture: Picture, fill: _Fill) -> Mask:
    near = cv2.inRange(picture.rgb, np.full(3, fill.least), np.full(3, fill.most)) > 0
    return np.asarray(near & picture.may_be_blank)


def _fills_in(picture: Picture) -> list[str]:
    """Those of which it may hold more than a speck. Any such patch meets this lattice."""
    rows, cols = (np.r_[: side - 1 : _SPECK_PX, side - 1] for side in picture.valid.shape)
    lattice = Picture(*(each.take(rows, 0).take(cols, 1) for each in vars(picture).values()))
    return [name for name, fill in FILLS.items() if _near(lattice, fill).any()]


def _patches(picture: Picture, fill: _Fill) -> Mask:
    return _squares(_near(picture, fill), _SPECK_PX, (False,) * 4)


def _squares(mask: Mask, side: int, filled_beyond: tuple[bool, ...]) -> Mask:
    """What lies in a square of the mask. That may overhang the top, left, bottom or right."""
    side |= 1
    top, left, bottom, right = (side * edge for edge in filled_beyond)
    padded = np.pad(mask, ((top, bottom), (left, right)), constant_values=True).view(np.uint8)
    kernel = np.ones((side, side), np.uint8)
    middles = cv2.erode(padded, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    opened = cv2.dilate(middles, kernel) if middles.any() else middles
    return np.asarray(opened[top : top + mask.shape[0], left : left + mask.shape[1]] > 0)


def _boxes(mask: Mask, within: Box) -> list[Box]:
    found = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:] if mask.any() else ()
    return [
        Box(within.top + y, within.left + x, within.top + y + rows, within.left + x + cols)
        for x, y, cols, rows, _ in np.asarray(found).tolist()
    ]
