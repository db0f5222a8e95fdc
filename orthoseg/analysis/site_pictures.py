"""Look at the mosaic at the empty sites: for a plant that the model missed, and for a road."""

from collections.abc import Callable, Generator
from contextlib import closing

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from orthoseg.analysis.context import Context
from orthoseg.cores import Done, allowed_cores, map_ahead
from orthoseg.measure import likeness, roads
from orthoseg.measure.results import Floats
from orthoseg.measure.sites import HEADING, XY_M
from orthoseg.measure.vegetation import Mask
from orthoseg.measure.zones import Indices
from orthoseg.mosaic.reader import Mosaic
from orthoseg.mosaic.view import Pixels, View

_TILE_PX, _MOST_THREADS = 512, 4
_EXAMPLE_SITES, _EXAMPLES = 40, 600
# Where a plant may stand, in the site's `reach_m`: along its row, and across it.
_PROBES = np.array([a + 1j * b for a in (-0.7, -0.35, 0, 0.35, 0.7) for b in (-0.3, 0, 0.3)])


class SitePictures:
    """`crowns_m` are (N, 3): the places and the radii of the counted plants."""

    def __init__(self, context: Context, mosaic: Mosaic, crowns_m: Floats) -> None:
        self._context, self._mosaic, self._crowns_m = context, mosaic, crowns_m
        self._plants = KDTree(crowns_m[:, :2])

    def show_plants(self, sites: pd.DataFrame, weak_m: Floats, weak_site: Indices) -> Mask:
        """Which sites look like the counted plants around them.

        `weak_m` are the crowns of weak detections, and `weak_site` is the site of each.
        """
        seen, xy_m = np.zeros(len(sites), bool), sites[XY_M].to_numpy()
        crowns_m = self._crowns_near(xy_m)
        if len(crowns_m) < likeness.FEWEST_EXAMPLES:
            return np.isin(np.arange(len(sites)), weak_site)
        plant_m = 2 * float(np.median(crowns_m[:, 2]))
        view = self._mosaic.glance(plant_m / likeness.PLANT_PX, plant_m / likeness.FEWEST_PX)
        plant_px = max(plant_m / view.resolution_m, 2)
        judge, margin_m = self._learn(view, crowns_m, plant_px), plant_px * view.resolution_m
        reach = (sites[HEADING].to_numpy() @ [1, 1j]) * sites["reach_m"].to_numpy()
        # A small plant is also looked at more closely, or it would blend into the ground.
        is_small = 2 * weak_m[:, 2] < 0.6 * plant_m

        def look(some: Indices, pixels: Pixels) -> None:
            probes = ((xy_m[some] @ [1, 1j])[:, None] + reach[some, None] * _PROBES).ravel()
            probes_m = np.c_[probes.real, probes.imag]
            at = self._in_pixels(pixels, probes_m)
            found = judge.is_plant(likeness.looks_at(pixels.rgb, at, plant_px))
            # The edge of a neighbour's crown looks like a plant, too.
            found[found] = self._is_open(probes_m[found], plant_m / 6)
            seen[some] = found.reshape(len(some), -1).any(axis=1)
            if len(weak := np.flatnonzero(np.isin(weak_site, some))):
                at = self._in_pixels(pixels, weak_m[weak, :2])
                usual, close = (likeness.looks_at(pixels.rgb, at, plant_px / n) for n in (1, 2))
                found = judge.may_be_plant(usual) | (is_small[weak] & judge.is_like_plants(close))
                seen[weak_site[weak[found]]] = True

        self._each_tile(look, view, xy_m, margin_m + sites["reach_m"].max())
        return seen

    def show_roads(self, sites: pd.DataFrame) -> Mask:
        """Which sites lie on a road, a track or a gully."""
        xy_m, on_road = sites[XY_M].to_numpy(), np.zeros(len(sites), bool)
        clear = np.flatnonzero(self._plants.query(xy_m)[0] > roads.CLEAR_M)
        if not len(clear):
            return on_road
        # Among small plants, one site speaks for its square metre.
        _, first, square = np.unique(xy_m[clear] // 1, True, True, axis=0)
        xy_m, heading = xy_m[clear[first]], sites[HEADING].to_numpy()[clear[first]]
        view = self._mosaic.glance(roads.PIXEL_M, roads.PIXEL_M / 2)
        crossed, followed = np.zeros((2, len(xy_m)), bool)
        colour = np.zeros((len(xy_m), 3))

        def look(some: Indices, pixels: Pixels) -> None:
            low, high = xy_m[some].min(axis=0), xy_m[some].max(axis=0)
            reach_m = np.max(high - low) / 2 + roads.REACH_M
            near = self._crowns_m[self._plants.query_ball_point((low + high) / 2, reach_m, np.inf)]
            crowns = np.c_[self._in_pixels(pixels, near[:, :2]), near[:, 2] / view.resolution_m]
            ground = roads.Ground(pixels.rgb, pixels.valid, crowns, view.resolution_m)
            at = self._in_pixels(pixels, xy_m[some])
            ahead = self._in_pixels(pixels, xy_m[some] + heading[some]) - at
            found = ground.roads_at(at, np.arctan2(ahead[:, 1], ahead[:, 0]))
            crossed[some], followed[some], colour[some] = found

        self._each_tile(look, view, xy_m, roads.REACH_M)
        on_road[clear] = roads.on_roads(crossed, followed, colour)[square]
        return on_road

    def _crowns_near(self, sites_m: Floats) -> Floats:
        """Those around a few of the sites, so that few tiles are read for them."""
        chosen = sites_m[np.random.default_rng(0).permutation(len(sites_m))[:_EXAMPLE_SITES]]
        each = min(_EXAMPLES // len(chosen), self._plants.n)
        crowns = self._crowns_m[np.unique(self._plants.query(chosen, k=each)[1])]
        return crowns[crowns[:, 2] > 0]

    def _learn(self, view: View, crowns_m: Floats, plant_px: float) -> likeness.Likeness:
        """From some crowns, and from spots of open ground beside them."""
        spots, plant_m = np.tile(crowns_m, (12, 1)), plant_px * view.resolution_m
        spots = spots[:, :2] + np.random.default_rng(0).normal(0, 3, (len(spots), 2)) * spots[:, 2:]
        ground_m = spots[self._is_open(spots, plant_m / 6)][: 2 * len(crowns_m)]
        xy_m = np.r_[crowns_m[:, :2], ground_m]

        def look(some: Indices, pixels: Pixels) -> tuple[Floats, Floats]:
            at, is_crown = self._in_pixels(pixels, xy_m[some]), some < len(crowns_m)
            looks = likeness.looks_at(pixels.rgb, at, plant_px)
            is_imaged = pixels.valid[tuple(at[:, ::-1].astype(int).T)]
            return looks[is_crown], looks[~is_crown & is_imaged]

        plants, ground = zip(*self._each_tile(look, view, xy_m, plant_m), strict=True)
        return likeness.Likeness(np.concatenate(plants), np.concatenate(ground))

    def _is_open(self, xy_m: Floats, margin_m: float) -> Mask:
        distance, nearest = self._plants.query(xy_m, k=3)
        return np.asarray((distance > self._crowns_m[nearest, 2] + margin_m).all(axis=1))

    def _each_tile(
        self, look: Callable[[Indices, Pixels], Done], view: View, xy_m: Floats, margin_m: float
    ) -> list[Done]:
        """Several are looked at side by side, while this thread reads the next."""
        with closing(self._tiles(view, xy_m, margin_m)) as tiles:
            threads = min(allowed_cores(), _MOST_THREADS)
            return list(map_ahead(lambda tile: look(*tile), tiles, threads))

    def _tiles(
        self, view: View, xy_m: Floats, margin_m: float
    ) -> Generator[tuple[Indices, Pixels], None, None]:
        """The places of one tile at a time, from the top down, with the picture around them."""
        at, margin = self._in_pixels(view, xy_m), int(margin_m / view.resolution_m) + 2
        tiles = pd.DataFrame(at // _TILE_PX).groupby([1, 0]).indices
        with self._mosaic.row_cache(view, _TILE_PX + 2 * margin):
            for done, some in enumerate(tiles.values()):
                self._context.progress("Looking at the empty sites", done, len(tiles))
                left, top = np.floor(at[some].min(axis=0)).astype(int) - margin
                right, bottom = np.ceil(at[some].max(axis=0)).astype(int) + margin
                yield some, view.read(top, left, bottom - top, right - left)

    def _in_pixels(self, grid: View | Pixels, xy_m: Floats) -> Floats:
        x, y = self._context.ground.points_from_ground(xy_m).T
        return np.column_stack(~grid.transform @ (x, y))
