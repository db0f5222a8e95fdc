"""Look again at the spots where a model found no plant: how much of each still looks like one."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from affine import Affine
from numpy.typing import NDArray

from orthoseg.excess_green import is_foliage
from orthoseg.measure.results import Floats
from orthoseg.tracking.scenes import Pattern, Picture

Samples = NDArray[np.uint8]
"""(N, POINTS, 4): red, green, blue and validity, at points all over each of N discs."""
Sample = Callable[[Floats, Floats], Samples]
"""Of the discs with these centres and radii."""
POINTS = 24
_SUNFLOWER = np.sqrt((np.arange(POINTS) + 0.5) / POINTS) * np.exp(2.39996j * np.arange(POINTS))
_CORE = 0.7
"""Of a plant's radius. Its rim may be a neighbour's by now."""
_BLOCK_PX = 512
_RADIUS_PX = 4
_EXAMPLES, _FEWEST_PLANTS = 300, 15
_CLEARER = 0.05
"""By so much must likeness to the flight's plants part them from the ground better than green."""
_GROUND_SPREADS = 4.5
LEAST_SPREAD = np.array([0.008, 0.008, 0.08])
"""Of the ground's shares of red and of green, and of its log brightness."""


def sample_discs(picture: Picture, xy: Floats, radius_m: Floats) -> Samples:
    """Block by block, so that many spots cost no more than one pass over the mosaic."""
    samples = np.zeros((len(xy), POINTS, 4), np.uint8)
    if not len(xy):
        return samples
    step_m = max(picture.pixel_m, float(np.median(radius_m)) / _RADIUS_PX)
    centres = (xy[:, 0] - 1j * xy[:, 1]) / step_m
    radii = np.minimum(radius_m / step_m, _BLOCK_PX / 2)
    blocks = pd.DataFrame({"row": centres.imag // _BLOCK_PX, "col": centres.real // _BLOCK_PX})
    for some in blocks.groupby(["row", "col"]).indices.values():
        points = centres[some, None] + radii[some, None] * _SUNFLOWER
        col, row = np.floor(points.real).astype(int), np.floor(points.imag).astype(int)
        left, top = col.min(), row.min()
        to_ground = Affine.scale(step_m, -step_m) @ Affine.translation(left, top)
        rgb, valid = picture.read(to_ground, int(max(np.ptp(col), np.ptp(row))) + 1)
        samples[some] = np.dstack([rgb[row - top, col - left], valid[row - top, col - left]])
    return samples


def plant_cover(
    sample: Sample, plants: Pattern, xy: Floats, radius_m: Floats, is_well_found: bool
) -> Floats:
    """(N, 2) shares of each spot: what a green plant would show as, and what any other would.

    Those are foliage, and also all that is unlike the ground. The flight's own `plants` say when
    foliage will not do: once they have ripened, where they stand on grass, or in a haze that dulls
    their green. NaN without pixels.
    """
    on_plants, sizes = (
        each[:: len(each) // _EXAMPLES + 1] for each in (plants.xy, plants.radius_m)
    )
    beside = (on_plants, sizes) if len(sizes) >= _FEWEST_PLANTS else (xy, radius_m)
    off_plants, off_sizes = _ground_beside(plants, *(each[:_EXAMPLES] for each in beside))
    samples = sample(np.r_[xy, on_plants, off_plants], _CORE * np.r_[radius_m, sizes, off_sizes])
    spots, plant, ground = np.split(samples, [len(xy), len(xy) + len(on_plants)])
    is_leaf = is_foliage(spots[..., :3])
    green = _share(spots, is_leaf)
    plant, ground = (each[each[..., 3] > 0] for each in (plant, ground))
    if len(ground) < 2 * POINTS:
        return np.c_[green, green]
    is_green = is_foliage(ground[None, :, :3])[0]
    is_grassy = is_green.mean() > 0.3
    is_unlike = _unlike(ground if is_grassy else ground[~is_green])
    is_odd = is_unlike(spots)
    unlike = _share(spots, is_odd)
    either = np.maximum(green, unlike)
    stand_out = len(plant) and is_unlike(plant).mean() > 0.6
    if is_grassy and stand_out and is_well_found:
        return np.c_[unlike, unlike]
    green_share = is_foliage(plant[None, :, :3]).mean() if len(plant) else 1.0
    if stand_out and green_share < 0.5:
        return np.c_[either, either]
    is_leaf |= is_yellow(spots) & is_odd
    if len(plant) >= _FEWEST_PLANTS * POINTS:
        is_like = _like(plant, ground)
        by_likeness = is_like(plant).mean() - is_like(ground).mean()
        if by_likeness > green_share - is_green.mean() + _CLEARER:
            is_leaf |= is_like(spots)
    leafy = _share(spots, is_leaf)
    return np.c_[leafy, np.maximum(leafy, unlike)]


def _share(samples: Samples, chosen: NDArray[np.bool_]) -> Floats:
    valid = samples[..., 3] > 0
    seen = valid.sum(axis=1)
    return np.where(seen > 0.6 * POINTS, (chosen & valid).sum(axis=1) / seen.clip(1), np.nan)


def _ground_beside(plants: Pattern, xy: Floats, radius_m: Floats) -> tuple[Floats, Floats]:
    angles = 2.39996 * np.arange(len(xy))
    steps = 2.2 * radius_m[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    places, sizes = np.r_[xy + steps, xy - steps], np.tile(radius_m, 2) / 2
    if not len(plants.xy):
        return places, sizes
    distance, nearest = plants.tree.query(places)
    clear = distance > 1.2 * plants.radius_m[nearest] + sizes / 2
    return places[clear], sizes[clear]


def looks(pixels: Samples) -> Floats:
    """The shares of red and of green, and the log brightness."""
    total = pixels[..., :3].sum(axis=-1, keepdims=True, dtype=np.float32) + 10
    return np.concatenate([pixels[..., :2] / total, np.log(total)], axis=-1)


def is_yellow(pixels: Samples) -> NDArray[np.bool_]:
    """Too golden for foliage, but not brown."""
    red, green, blue = np.moveaxis(pixels[..., :3], -1, 0)
    return np.asarray((green > 0.75 * red) & (blue < 0.5 * green))


def _like(plant: Samples, ground: Samples) -> Callable[[Samples], NDArray[np.bool_]]:
    """Whether a colour is nearer to the plants' than to the ground's: Fisher's discriminant."""
    on, off = looks(plant), looks(ground)
    scatter = np.cov(on.T) + np.cov(off.T) + np.diag(LEAST_SPREAD**2)
    way = np.linalg.solve(scatter, on.mean(axis=0) - off.mean(axis=0))
    middle = (on.mean(axis=0) + off.mean(axis=0)) / 2
    return lambda pixels: (looks(pixels) - middle) @ way > 0


def _unlike(ground: Samples) -> Callable[[Samples], NDArray[np.bool_]]:
    """Whether a colour lies far out among those of the ground."""

    def spreads(values: Floats, usual: Floats) -> Floats:
        whitening = np.linalg.inv(np.linalg.cholesky(np.cov(usual.T) + np.diag(LEAST_SPREAD**2)))
        return np.asarray(np.linalg.norm((values - usual.mean(axis=0)) @ whitening.T, axis=-1))

    # Plants that the model missed are among these.
    usual = looks(ground)
    for _ in range(2):
        usual = usual[(far := spreads(usual, usual)) <= np.quantile(far, 0.95)]
    return lambda pixels: spreads(looks(pixels), usual) > _GROUND_SPREADS
