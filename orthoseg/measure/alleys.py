"""Alleys: strips across the rows that are too long and too bare for chance."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from orthoseg.measure.results import Floats
from orthoseg.measure.rows import Block
from orthoseg.measure.vegetation import Mask
from orthoseg.measure.zones import Indices

FLANKING_ROWS = 8
"""How far to each side an alley must be bare."""
_CHANCE = 0.003
_SLANTS = np.tan(np.radians(np.arange(-80, 81, 4)))
_MOST_BEND = 4
"""In steps of `_SLANTS`, between an alley's course on one side of a site and on the other."""
_FEWEST_ROWS_SLANTED = 5, 8
"""That a slanted alley crosses: in a block of few rows, and in any other."""
_SITES_AT_ONCE = 20_000


@dataclass(frozen=True)
class Places:
    """Places on a block's rows, with the step of the planting at each."""

    row: Indices
    along_m: Floats
    step_m: Floats

    def __getitem__(self, which: slice | Mask | Indices) -> "Places":
        return Places(self.row[which], self.along_m[which], self.step_m[which])


class Alleys:
    """Of one block. `stand_share` of its sites hold a plant; `imaged` is in ground metres."""

    def __init__(self, block: Block, stand_share: float, imaged: shapely.Geometry) -> None:
        self._axes, self._imaged, self._empty_share = block.axes, imaged, 1 - stand_share
        self._middles = np.array([row.across_m.mean() for row in block.rows])
        self._across = np.concatenate([row.across_m for row in block.rows])
        self._reach_m = (FLANKING_ROWS + 0.5) * block.row_spacing_m
        self._spans = np.array([row.along_m[[0, -1]] for row in block.rows])
        # All rows end to end on one line, so far apart that no strip reaches into the next.
        self._stride = 4 * (np.ptp(self._spans) + _SLANTS[-1] * self._reach_m)
        plants = [index * self._stride + row.along_m for index, row in enumerate(block.rows)]
        self._plants = np.concatenate([[-np.inf], *plants, [np.inf]])

    def square(self, places: Places) -> Floats:
        """The width in steps of the alley at right angles to the rows through each place, or 0."""
        # One row alone says nothing about alleys.
        return self._width(places, self._spans, np.zeros(1), 2, self._empty_share)

    def slanted(self, places: Places, spans: Floats) -> Mask:
        """Which of all empty sites lie in one that slants or bends. `spans` are the rows' ends.

        Plants die in patches, and among so many strips some fit a patch, so this asks for more.
        """
        empty_share = max(
            self._empty_share, len(places.row) / (len(places.row) + len(self._across))
        )
        fewest_rows = int(np.clip(len(self._middles), *_FEWEST_ROWS_SLANTED))
        width = self._width(places, spans, _SLANTS, fewest_rows, empty_share)
        # From a site beside a square alley, a bent strip leads into it, and is no wider.
        found = np.flatnonzero(width)
        for steps in (-2, -1, 0, 1, 2):
            near = places[found]
            beside = self.square(replace(near, along_m=near.along_m + steps * near.step_m))
            found = found[(beside == 0) | (width[found] > beside + 1.5)]
        return np.isin(np.arange(len(width)), found)

    def _width(
        self, places: Places, spans: Floats, slants: Floats, fewest_rows: int, empty_share: float
    ) -> Floats:
        widest = np.zeros(len(places.row))
        bends = range(-_MOST_BEND, _MOST_BEND + 1) if len(slants) > 1 else [0]
        for start in range(0, len(widest), _SITES_AT_ONCE):
            some = places[start : start + _SITES_AT_ONCE]
            left, right = (self._arms(some, spans, slants, side) for side in (-1, 1))
            site, slant = np.nonzero(left[0] + left[1] > 0)
            for bend in bends:
                one, other = (
                    left[:, site, slant],
                    right[:, site, (slant + bend).clip(0, len(slants) - 1)],
                )
                width = np.minimum(one[:2], other[:2]).sum(axis=0) / some.step_m[site]
                rows = one[2] + other[2] + self._crosses(some.row[site], some.along_m[site], spans)
                chance = empty_share ** (rows * np.maximum(np.rint(width) - 1, 0))
                is_alley = (chance * len(slants) * len(bends) < _CHANCE) & (rows >= fewest_rows)
                np.maximum.at(widest, start + site[is_alley], width[is_alley])
        return widest

    def _arms(self, places: Places, spans: Floats, slants: Floats, side: int) -> Floats:
        """Follow a strip from each place, at each slant, over the rows to one side.

        (3, places, slants): how far it is bare behind and ahead, and how many rows it crosses.
        All are 0 where it is narrower than a gap.
        """
        arms = np.zeros((3, len(places.row), len(slants)))
        site, slant = np.indices(arms.shape[1:]).reshape(2, -1)
        bare = self._bare(places.row, places.along_m)[:, site]
        crossed, row = np.zeros(len(site)), places.row[site]
        while len(site):
            row = row + side
            aside_m = self._middles.take(row, mode="clip") - self._middles[places.row[site]]
            ends = (row < 0) | (row >= len(self._middles)) | (np.abs(aside_m) > self._reach_m)
            arms[:, site[ends], slant[ends]] = *bare[:, ends], crossed[ends]
            along = places.along_m[site] + slants[slant] * aside_m
            bare = np.minimum(bare, self._bare(row, along))
            on = ~ends & (bare.sum(axis=0) >= 1.5 * places.step_m[site])
            site, slant, row, bare = site[on], slant[on], row[on], bare[:, on]
            crossed = crossed[on] + self._crosses(row, along[on], spans)
        return arms

    def _bare(self, row: Indices, along_m: Floats) -> Floats:
        """(2, N): the distances to the plant behind and to the plant ahead."""
        at = row * self._stride + along_m
        after = np.searchsorted(self._plants, at)
        distances = np.stack([at - self._plants[after - 1], self._plants[after] - at])
        return distances.clip(0, self._stride)

    def _crosses(self, row: Indices, along_m: Floats, spans: Floats) -> Mask:
        """Whether a row is seen to be bare there: within its length, and on imaged ground."""
        crosses = (spans[row, 0] <= along_m) & (along_m <= spans[row, 1])
        row, along_m = row[crosses], along_m[crosses]
        across_m = np.interp(row * self._stride + along_m, self._plants[1:-1], self._across)
        xy = np.column_stack([along_m, across_m]) @ self._axes.T
        crosses[crosses] = shapely.intersects_xy(self._imaged, *xy.T)
        return np.asarray(crosses)
