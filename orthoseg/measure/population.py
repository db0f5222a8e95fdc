"""Which detections are clearly not of the field's main population: specks, and weeds off the rows.

Size alone would also take late seedlings, young trees and the small plants of a wild population.
So a small plant is set aside only on a second sign: in a planted field its place, and elsewhere a
low score together with its colour, its rarity or its sheer numbers.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.special import expit

from orthoseg.measure.results import Floats
from orthoseg.measure.row_places import FEWEST_PLANTS, Mask, Places, row_places
from orthoseg.measure.spread import MAD_TO_SD

_FULL_SIZE = 0.3
"""A share of the typical plant's area."""
_LEAST_IN_ROWS = 0.7
"""The share of the guides that stand in rows, in a field that counts as planted."""
_SWARM = 0.7
"""Small, doubtful plants can make up half of a wild population, but hardly this share."""
# In the main population's standard deviations, to which some noise is added.
_ODD_COLOUR, _LOW_SCORE = 4.0, 2.0
_COLOUR_NOISE, _SCORE_NOISE = 0.005, 0.02
# Scores of the bundled model, and how far a sure plant vouches for weak ones, in their widths.
_WEAK, _SURE = 0.42, 0.47
_VOUCHES_WIDTHS = 15

# A suspect's log odds of being crop, for its looks: a constant, then how small, how odd in colour,
# how doubtful and how crowded it is. The field may shift each weight, by about its freedom.
_LOOKS = np.array([1.5, -2.5, -1.0, -1.0, -2.0])
_FREEDOM = np.array([0.75, 0.5, 0.5, 0.5, 0.75])
_WEEDS_ON_ROW = 2.2
"""Against their mean density, since weeds too do best on the ridge or in the seedbed."""
_WEEDY = 0.1
"""With fewer weeds than this beside the rows for each crop plant, few are expected on them."""
# In row spacings.
_BESIDE, _PLACE_NOISE = 0.15, 0.02
_ASTRAY = 0.03
"""The share of a crop that stands anywhere."""


def other_plants(xy_m: Floats, area_m2: Floats, score: Floats, rgb: Floats) -> Mask:
    """True for each detection to set aside. The answer does not depend on their order.

    `xy_m` is (N, 2) and `rgb` (N, 3). A plant with no area or no score was added by a person: it
    is never set aside, and has no say. A colour may be NaN.
    """
    other = np.zeros(len(xy_m), bool)
    known = np.flatnonzero((area_m2 > 0) & np.isfinite(score) & np.isfinite(xy_m).all(1))
    other[known] = _strays(xy_m[known], area_m2[known], score[known])
    if len(known) < FEWEST_PLANTS:
        return other
    known = known[np.lexsort((score[known], area_m2[known], *xy_m[known].T))]
    xy_m, area_m2, score = xy_m[known] - xy_m[known].min(0), area_m2[known], score[known]
    size = area_m2 / _typical_area(area_m2)
    full, rgb = size >= _FULL_SIZE, rgb[known]
    places, is_planted = _rows(xy_m, size)
    if is_planted:
        aside = _weeds(size, score, rgb, places) | _scraps(xy_m, area_m2, full, places)
    else:
        aside = _specks(size, score, _oddness(rgb, full) > 1) & ~places.on_row
    aside |= other[known] & ~places.on_row
    other[known] = aside & ~_young_blocks(xy_m, size, aside & ~places.inside)
    return other


def _strays(xy_m: Floats, area_m2: Floats, score: Floats) -> Mask:
    """Weak detections far from any sure one, as on ground where nothing grows."""
    sure, stray = score >= _SURE, score < _WEAK
    if sure.any():
        distance_m, _ = KDTree(xy_m[sure]).query(xy_m[stray])
        width_m = np.sqrt(np.maximum(area_m2[stray], np.median(area_m2[sure])))
        stray[score < _WEAK] = distance_m > _VOUCHES_WIDTHS * width_m
    return stray


def _typical_area(area: Floats) -> float:
    """Half of the canopy is in larger plants. A few trees beside a field do not decide."""
    ordered = np.sort(area)
    capped = np.minimum(ordered, 2 * ordered[-max(FEWEST_PLANTS // 2, len(area) // 20)])
    total = np.cumsum(capped)
    return float(capped[np.searchsorted(total, total[-1] / 2)])


def _rows(xy_m: Floats, size: Floats) -> tuple[Places, bool]:
    """And whether the field is planted. A small plot may have too few full-size plants to tell."""
    tried = []
    for least in (_FULL_SIZE, _FULL_SIZE / 2):
        share = np.where(size >= least, size.clip(max=1), 0)
        tried.append(places := row_places(xy_m, np.sqrt(share)))
        if np.average(places.on_row, weights=share) >= _LEAST_IN_ROWS:
            return places, True
        if not ((size < least) & (size >= least / 2)).any():
            break
    return tried[0], False


def _young_blocks(xy_m: Floats, size: Floats, among: Mask) -> Mask:
    """Plants in rows of their own, on ground of their own: weeds between rows line up too."""
    places = row_places(xy_m[among], np.ones(among.sum()))
    young = among.copy()
    young[among] = places.on_row
    if young.any():
        distance_m, _ = KDTree(xy_m[size >= _FULL_SIZE]).query(xy_m[young])
        young &= np.median(distance_m / places.spacing_m[places.on_row]) > 1
    return young


def _oddness(rgb: Floats, main: Mask) -> Floats:
    """Over 1 for an odd colour. By the shares of red and of green, which shade changes little."""
    shares = rgb[:, :2] / (rgb.sum(1, keepdims=True) + 1)
    usual = shares[main & np.isfinite(shares).all(1)]
    if not len(usual):
        return np.zeros(len(rgb))
    middle = np.median(usual, 0)
    spread = MAD_TO_SD * np.median(np.abs(usual - middle), 0) + _COLOUR_NOISE
    return np.nan_to_num(np.linalg.norm((shares - middle) / spread, axis=1) / _ODD_COLOUR)


def _specks(size: Floats, score: Floats, odd_colour: Mask) -> Mask:
    """With no rows to go by. A wild population's smallest plants also have its lowest scores."""
    doubtful = score < np.quantile(score[size >= _FULL_SIZE], 0.25)
    suspect = doubtful & (size < _FULL_SIZE)
    far_smaller = size < np.quantile(size[~doubtful], 0.05) / 4
    return np.asarray(suspect & (odd_colour | far_smaller | (suspect.mean() > _SWARM)))


def _weeds(size: Floats, score: Floats, rgb: Floats, places: Places) -> Mask:
    """Off the rows, what is smaller than the crop or unlike it. On them, what weeds explain.

    The crop keeps to its rows and weeds do not. So how well the plants of any one look line up
    tells how many of them are crop.
    """
    inside, on_row = places.inside, places.on_row
    crop = on_row & (size >= min(_FULL_SIZE, np.quantile(size[on_row], 0.9)))
    middle = np.median(score[crop])
    spread = MAD_TO_SD * np.median(np.abs(score[crop] - middle)) + _SCORE_NOISE
    small, odd = np.log(_FULL_SIZE / size), _oddness(rgb, crop)
    low = (middle - score) / spread / _LOW_SCORE
    suspect = (small > 0) | (odd > 1) | (low > 1)
    crowded = (1 - places.room) * small.clip(0, 1)
    looks = np.c_[np.ones(len(size)), small.clip(-1), odd.clip(0, 2), low.clip(0, 2), crowded]
    odds = _crop_odds(looks[inside], _place_odds(places, suspect, crop.sum())[inside])
    # Beyond the rows, or where they are unclear, a plant's place says less against it.
    weed = size < _FULL_SIZE / 2
    weed[inside] = suspect[inside] & ((odds < 0) | ~on_row[inside])
    return weed


def _place_odds(places: Places, suspect: Mask, crop_count: int) -> Floats:
    """The log of how much likelier each plant's offset is for the crop than for a weed."""
    is_near = np.abs(places.offset) < places.half_width + _BESIDE
    beside = np.count_nonzero(suspect & is_near & ~places.on_row) + 0.1
    weeds = _WEEDS_ON_ROW * beside / (beside + _WEEDY * crop_count)
    spread = np.hypot(places.scatter, _PLACE_NOISE)
    crop = np.exp(-((places.offset / spread) ** 2) / 2) / (spread * np.sqrt(2 * np.pi))
    return np.log(np.where(places.on_row, (crop + _ASTRAY) / weeds, _ASTRAY))


def _crop_odds(looks: Floats, by_place: Floats) -> Floats:
    """Log odds, with the weights on `looks` that best explain where the plants stand."""

    def misfit(shift: Floats) -> tuple[float, Floats]:
        by_looks = looks @ (_LOOKS + _FREEDOM * shift)
        fit = np.logaddexp(0, by_looks + by_place) - np.logaddexp(0, by_looks)
        slope = (expit(by_looks + by_place) - expit(by_looks)) @ looks
        return shift @ shift / 2 - fit.sum(), shift - _FREEDOM * slope

    shift = minimize(misfit, np.zeros(len(_LOOKS)), jac=True, method="L-BFGS-B").x
    return np.asarray(looks @ (_LOOKS + _FREEDOM * shift) + by_place)


def _scraps(xy_m: Floats, area_m2: Floats, full: Mask, places: Places) -> Mask:
    """What is small, and at the rim of a plant where its row has no room, is one of its leaves."""
    scrap = ~full & (places.room < 0.5)
    distance_m, nearest = KDTree(xy_m[full]).query(xy_m[scrap])
    scrap[scrap.copy()] = distance_m < 1.5 * np.sqrt(area_m2[full][nearest] / np.pi)
    return scrap
