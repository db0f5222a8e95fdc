"""Refine a survey from its checked ground, or undo that."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from orthoseg.errors import OrthosegError
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.refining import changes, history
from orthoseg.refining.changes import Verdict
from orthoseg.refining.classes import LearnedClasses, learn_classes
from orthoseg.refining.examples import Corrections, read_corrections
from orthoseg.refining.learning import Learned, Start, learn_plants
from orthoseg.refining.pool import Pool, read_pool
from orthoseg.segment.rescoring import Features, Rule
from orthoseg.survey.candidates import REFINED
from orthoseg.survey.counting import Rules
from orthoseg.survey.edits import editing
from orthoseg.survey.manifest import ModelRecord
from orthoseg.survey.record import Survey, write_manifest

_FEWEST_OF_A_CLASS = 3
_CLICK_REACH = 0.3
"""How far beside its outline a click may lie, in widths of the plant."""


@dataclass(frozen=True)
class Refinement:
    """What the corrections teach, always starting from the model that was run."""

    pool: Pool
    model: ModelRecord
    features: Features
    corrections: Corrections
    plants: Learned | None
    """None with no checked ground."""
    classes: LearnedClasses | None
    """None without examples of two classes."""

    @property
    def gains_plants(self) -> bool:
        return self.plants is not None and self.plants.is_better

    @property
    def gains_classes(self) -> bool:
        return self.classes is not None and self.classes.right_after > self.classes.right_before

    @property
    def trained_ground_wkt(self) -> str | None:
        """The model's, and the checked ground."""
        learned_on, crs = [shapely.from_wkt(self.model.trained_ground_wkt)], self.pool.survey.crs
        if crs.geodetic_crs is not None:
            learned_on += [*GeoSeries([self.pool.checked], crs=crs).to_crs(4326)]
        return None if (ground := shapely.union_all(learned_on)).is_empty else str(ground.wkt)

    def rule(self, plants: Learned | None) -> Rule:
        """With no `plants`, the model's own decisions stand."""
        rule = Rule(self.features, (), self.model.score_threshold or 0, self.model.classes)
        if plants:
            weights, threshold = tuple(plants.weights.tolist()), plants.threshold
            rule = replace(rule, weights=weights, threshold=threshold, boldness=plants.boldness)
        if self.classes and self.gains_classes:
            rows = tuple(map(tuple, self.classes.weights.tolist()))
            rule = replace(rule, classes=self.classes.classes, class_weights=rows)
        return rule

    def for_other_flights(self) -> Rule:
        """It may gain even where this survey does not, since it stands in for `other plant`."""
        candidates, examples = self.pool.candidates, self.corrections.examples
        plants = self.plants and learn_plants(candidates, self.features, None, examples)
        return self.rule(plants if plants and plants.is_better else None)


@dataclass(frozen=True)
class Changed:
    """Numbers of plants."""

    brought_back: int = 0
    dropped: int = 0
    reclassified: int = 0
    outlined: int = 0
    split: int = 0
    """Outlines that were cut into several plants."""


def learn(survey: Survey) -> Refinement:
    pool = read_pool(survey)
    model, at_run = survey.manifest.model, pool.claims.set_index("plant_id")
    if history.steps(survey):
        first = history.before(survey, 1)
        model, at_run = first.model, first.claims
    corrections = read_corrections(pool, Rules.of(survey), model.classes)
    names = corrections.classes.groupby(corrections.classes).filter(
        lambda n: len(n) >= _FEWEST_OF_A_CLASS
    )
    if pool.checked.is_empty and names.nunique() < 2:
        raise OrthosegError(
            "No ground is marked as checked. Correct the plants in a few patches and draw those in "
            "the layer checked_areas, or do both in orthoseg review."
        )
    if not pool.is_usable.any():
        raise OrthosegError(
            "The model saw nothing like a plant in this mosaic. Teach one with orthoseg train."
        )
    features = Features.around(pool.candidates, len(model.classes), model.score_threshold)
    plants = classes = None
    if corrections.examples.is_checked.any():
        kinds = at_run["set_aside"].isna(), at_run["set_aside"] == OTHER_PLANT
        run = Start(*(pool.where(pool.claims["plant_id"].isin(at_run.index[k])) for k in kinds))
        plants = learn_plants(pool.candidates, features, run, corrections.examples)
    if names.nunique() > 1:
        classes = learn_classes(
            pool.candidates[names.index], features, model.classes, names.to_numpy()
        )
    return Refinement(pool, model, features, corrections, plants, classes)


def apply(refinement: Refinement) -> Changed:
    """Nothing is written unless a plant changes."""
    pool, survey = refinement.pool, refinement.pool.survey
    if not (refinement.gains_plants or refinement.gains_classes):
        return Changed()
    verdict, claims = _verdict(refinement), pool.claims
    is_open = claims["is_free"] & (claims["index"] >= 0)
    was = now = claims[is_open]
    spares = np.empty(0, int)
    pieces = GeoDataFrame({"candidate": spares, "fid": spares}, geometry=[], crs=survey.crs)
    if refinement.plants and refinement.gains_plants:
        staying = ~is_open & claims["set_aside"].isna()
        chosen = changes.choose(pool, verdict.scores, verdict.threshold, staying)
        stands, pieces = changes.recut(pool, was[chosen[was["index"]]], refinement.plants.parts)
        now = _rescored(survey, was, verdict, stands)
        spares = np.flatnonzero(chosen & pool.is_spare)
    if refinement.gains_classes:
        now = now.assign(**{"class": verdict.names(was["index"])})

    standing = pd.concat([claims[~is_open], now])
    keep_off = [*standing["fid"][standing["set_aside"].isna()], *pool.drawn.index, *pieces["fid"]]
    clicked = _under_clicks(pool, refinement.corrections.clicks, keep_off)
    new = changes.new_plants(pool, verdict, np.setdiff1d(spares, clicked["candidate"]), keep_off)
    pieces, is_cut = verdict.counting(pieces), was["fid"].isin(pieces["fid"])
    changed = _changed(was[~is_cut], now[~is_cut], len(new))
    changed = replace(changed, outlined=len(clicked), split=int(is_cut.sum()))
    if changed != Changed():
        with editing(survey) as edit:
            history.push(edit.database, survey.manifest.model, verdict)
            changes.update(edit.database, now)
            changes.insert(survey, edit.database, pd.concat([new, clicked, pieces]))
            write_manifest(edit.database, model=_refined_model(refinement, verdict))
    return changed


def _rescored(
    survey: Survey, claims: pd.DataFrame, verdict: Verdict, stands: pd.Series
) -> pd.DataFrame:
    """`stands` has a value for the chosen claims. It is false for those that pieces replace."""
    scores = verdict.scores[claims["index"]].astype(float)
    counts = stands.reindex(claims.index, fill_value=False).to_numpy(bool)
    counts_all = bool(survey.manifest.analysis.get("count_all"))
    stays_other = (claims["set_aside"] == OTHER_PLANT) & (not counts_all)
    stays_other &= ~claims.index.isin(stands.index)
    return claims.assign(
        # One that lost to a rival or was cut must not come back by its score alone.
        score=np.where(counts | (scores < verdict.threshold), scores, 0).round(6),
        set_aside=stays_other.map({True: OTHER_PLANT, False: REFINED}).mask(counts),
    )


def _refined_model(refinement: Refinement, verdict: Verdict) -> ModelRecord:
    model = refinement.pool.survey.manifest.model
    if refinement.gains_plants:
        note = "The count was refined from the ground that you checked."
        model = replace(model, score_threshold=verdict.threshold, note=note)
    return replace(model, classes=verdict.classes, trained_ground_wkt=refinement.trained_ground_wkt)


def _verdict(refinement: Refinement) -> Verdict:
    """What was not learned this time stays as it is."""
    pool, plants = refinement.pool, refinement.plants
    verdict = history.verdict_in_force(pool)
    if plants and refinement.gains_plants:
        verdict = replace(verdict, scores=plants.chances, threshold=plants.threshold)
    if refinement.gains_classes:
        rule = refinement.rule(None)
        verdict = replace(verdict, labels=rule.labels(pool.candidates), classes=rule.classes)
    return verdict


def _under_clicks(pool: Pool, clicks: pd.DataFrame, keep_off: Any) -> GeoDataFrame:
    """Outlines for the points that have none. They are set aside, and count through their points,
    so that deleting a point still takes its plant away."""
    clicks = clicks[pool.is_spare[clicks["index"]]].set_index("index")
    new = changes.new_outlines(pool, clicks.index.to_numpy(), keep_off)
    clicks, shapes = clicks.loc[new["candidate"]], new.geometry.to_numpy()
    points, pixel = (
        shapely.points(clicks[["x", "y"]].to_numpy()),
        abs(pool.transform.determinant) ** 0.5,
    )
    gap = shapely.distance(shapes, points)
    # A click between thin leaves is joined to them.
    bridges = shapely.buffer(shapely.shortest_line(shapes, points), pixel, cap_style="square")
    new.geometry = np.where(gap > 0, shapely.union(shapes, bridges), shapes)
    new = new.assign(score=np.nan, set_aside=REFINED, **{"class": clicks["class"].to_numpy()})
    return new[gap <= _CLICK_REACH * shapely.area(shapes) ** 0.5]


def _changed(was: pd.DataFrame, now: pd.DataFrame, added: int, removed: int = 0) -> Changed:
    counted, counts = was["set_aside"].isna(), now["set_aside"].isna()
    return Changed(
        added + int((counts & ~counted).sum()),
        removed + int((counted & ~counts).sum()),
        int((counts & (was["class"] != now["class"])).sum()),
    )


def undo(survey: Survey) -> Changed:
    """Go back by one refinement. What a person has touched or checked since then stays."""
    if not (step := history.steps(survey)):
        raise OrthosegError("This survey has not been refined, so there is nothing to undo.")
    pool, before = read_pool(survey), history.before(survey, step)
    claims, is_new = pool.claims, ~pool.claims["plant_id"].isin(before.claims.index)
    was = claims[claims["is_free"] & ~is_new]
    now = was.assign(**{n: before.claims[n].loc[was["plant_id"]].to_numpy() for n in changes.STATE})
    is_under_click = claims["is_untouched"] & claims["score"].isna()
    gone = changes.removable(pool, is_new & (claims["is_free"] | is_under_click))
    with editing(survey) as edit:
        changes.update(edit.database, now)
        changes.withdraw(edit.database, gone)
        history.pop(edit.database, step)
        write_manifest(edit.database, model=before.model)
    return _changed(was, now, 0, int(gone["set_aside"].isna().sum()))
