"""A person's corrections, as examples among the candidates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from orthoseg.inputs.tables import cell_text
from orthoseg.refining.learning import FOLDS, Examples
from orthoseg.refining.pool import Pool
from orthoseg.refining.rivals import find_rivals
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.counting import Rules
from orthoseg.survey.sample_plants import outlines_near

_NEAREST = 12
_BESIDE = 0.1
"""How far off an outline a plant that is merged in it may seem to lie, in its widths."""
_FILTERS = ("size", "rows")
"""What these options leave out says nothing of what a plant is."""


@dataclass(frozen=True)
class Corrections:
    examples: Examples
    unseen: int
    """Plants on the checked ground for which there is no candidate."""
    classes: pd.Series
    """The person's class, by candidate."""
    clicks: pd.DataFrame
    """The points on no outline that have a candidate: `x`, `y`, `class` and its `index`."""


def read_corrections(pool: Pool, rules: Rules, classes: tuple[str, ...]) -> Corrections:
    """`classes` are those of the model that was run."""
    plants, parts = _judged(pool, rules), shapely.get_parts(pool.checked)
    is_true = plants["counted"] | (plants["excluded_by"] == "class")
    ignored = plants["index"][plants["excluded_by"].isin(_FILTERS) & (plants["index"] >= 0)]
    plants = plants[is_true].copy()
    plants["index"] = _with_candidates(pool, plants)
    plants["area"] = _part_at(parts, plants[["x", "y"]].to_numpy())
    checked, seen = plants[plants["area"] >= 0], plants[plants["index"] >= 0]

    is_known = pool.is_checked & pool.is_usable
    is_known[is_known] = shapely.intersects_xy(rules.footprint, *pool.xy[is_known].T)
    # A plant at the edge goes by the person's centre, which may not be its candidate's.
    is_known[seen["index"]] = seen["area"] >= 0
    is_known[ignored] = False
    held = np.bincount(seen["index"], minlength=len(is_known))
    known, fold = np.flatnonzero(is_known), np.zeros(len(is_known), int)
    in_order = known[np.lexsort((pool.xy[known, 1], _part_at(parts, pool.xy[known])))]
    fold[in_order] = np.arange(len(known)) * FOLDS // max(len(known), 1)
    return Corrections(
        Examples(pool.is_usable, is_known, held * is_known, fold, len(checked)),
        int((checked["index"] < 0).sum()),
        _classes(seen, classes),
        seen.loc[seen["added"] & (held[seen["index"]] == 1), ["x", "y", "class", "index"]],
    )


def _judged(pool: Pool, rules: Rules) -> pd.DataFrame:
    """The plants on checked ground, and all that a person touched."""
    survey, claims = pool.survey, pool.claims[pool.claims["fid"] >= 0]
    near = outlines_near(survey, shapely.get_parts(pool.checked)).index
    fids = sorted({*near, *pool.drawn.index, *claims["fid"][~claims["is_free"]]})
    outlines = gpkg.read_layer_by_id(survey.path, "plants", fids=fids)
    plants, _ = rules.judge([outlines], pool.points, survey.manifest.model.classes)
    own = claims.set_index("fid").reindex(plants["fid"].mask(plants["added"], -1))
    plants["index"] = own["index"].fillna(-1).to_numpy(int)
    typed = pool.points.reindex(columns=["class"])["class"].fillna("").map(cell_text) != ""
    plants["is_named"] = own["named"].notna().to_numpy()
    plants["is_blank"] = False
    plants.loc[plants["added"], "is_blank"] = ~typed.to_numpy()
    return plants


def _part_at(parts: Any, xy: Any) -> Any:
    point, part = shapely.STRtree(parts).query(shapely.points(xy), "intersects")
    at = np.full(len(xy), -1)
    at[point] = part
    return at


def _with_candidates(pool: Pool, plants: pd.DataFrame) -> Any:
    """The `index` of each plant, also of those that a person clicked or drew, or -1.

    One that lies on another's outline shares that candidate: the model saw the two as one.
    """
    index, xy = plants["index"].to_numpy(copy=True), plants[["x", "y"]].to_numpy()

    def share(reach: float) -> None:
        lacking, taken = np.flatnonzero(index < 0), np.unique(index[index >= 0])
        if len(lacking) and len(taken):
            ranks = range(1, min(3, len(taken)) + 1)
            hosts = taken[KDTree(pool.xy[taken]).query(xy[lacking], ranks)[1]]
            shapes = pool.outlines(hosts.ravel()).reshape(hosts.shape)
            gaps = shapely.distance(shapes, shapely.points(xy[lacking])[:, None])
            gaps = np.nan_to_num(gaps / shapely.area(shapes) ** 0.5, nan=np.inf)
            nearest = hosts[np.arange(len(hosts)), gaps.argmin(1)]
            index[lacking] = np.where(gaps.min(1) <= reach, nearest, -1)

    share(0)
    index[index < 0] = _likeliest(pool, plants[index < 0], index[index >= 0])
    share(_BESIDE)
    return index


def _likeliest(pool: Pool, plants: pd.DataFrame, taken: Any) -> Any:
    """The candidate for each clicked or drawn plant, or -1: near, sure, and of the usual size."""
    candidates, chosen = pool.candidates, np.full(len(plants), -1)
    usable = np.flatnonzero(pool.is_usable)
    if not len(plants) or not len(usable):
        return chosen
    tree, ranks = KDTree(candidates["centre"][usable]), range(1, min(_NEAREST, len(usable)) + 1)
    distance, near = tree.query(pool.in_pixels(plants[["x", "y"]].to_numpy()), list(ranks))
    near = usable[near]
    frames, log_area = candidates["frame"][near], np.log(candidates["area"][near])
    off_centre = distance / np.sqrt((frames[..., 2:] - frames[..., :2]).prod(-1))
    wanted = np.log(plants["area_m2"].to_numpy() / pool.survey.manifest.settings.resolution_m**2)
    usual = np.log(np.median(candidates["area"][taken])) if len(taken) else np.nan
    misfit = np.nan_to_num(log_area - np.where(np.isnan(wanted), usual, wanted)[:, None]) ** 2
    merit = 3 * np.log(candidates["score"][near].clip(0.01)) - 13 * off_centre**2 - 0.7 * misfit
    merit[off_centre > 0.4] = -np.inf

    involved = np.unique(np.r_[near.ravel(), taken])
    rivals, near = find_rivals(candidates[involved]), np.searchsorted(involved, near)
    is_taken = np.isin(involved, taken)
    is_taken |= rivals @ is_taken
    for row in np.argsort(-merit.max(1), kind="stable"):
        free = np.where(is_taken[near[row]], -np.inf, merit[row])
        if np.isfinite(free.max()):
            best = near[row, free.argmax()]
            chosen[row], is_taken[best] = involved[best], True
            is_taken[rivals.indices[rivals.indptr[best] : rivals.indptr[best + 1]]] = True
    return chosen


def _classes(plants: pd.DataFrame, known: tuple[str, ...]) -> pd.Series:
    """A class counts as the person's where they gave it, or left it on ground that they checked.

    A model with one class says only "plant". That is a class of its own beside, say, "weed", but
    is none where a person is still sorting the plants into species.
    """
    plants = plants[~plants["is_blank"] & (plants["is_named"] | (plants["area"] >= 0))]
    if len(known) == 1:
        is_own = plants["class"] != known[0]
        sorted_out = plants["area"].isin(plants["area"][is_own & (plants["area"] >= 0)])
        left = sorted_out & ~is_own
        is_a_class = (
            plants["class"][is_own].nunique() < 2 or left.sum() > (sorted_out & is_own).sum()
        )
        plants = plants[is_own | (left & is_a_class)]
    return plants.drop_duplicates("index").set_index("index")["class"]
