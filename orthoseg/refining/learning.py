"""Which candidates are a person's plants, and which hold several: logistic regressions, with a
prior that holds them to the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from orthoseg.refining import merged
from orthoseg.refining.pattern import pattern_features
from orthoseg.refining.rivals import find_rivals, winners
from orthoseg.segment.candidates import Candidates
from orthoseg.segment.rescoring import Features, chance

FOLDS = 5
_SET_ASIDE = -2.5
"""The log odds that it costs to be unlike the field's main population."""
_COUNTED = 0.5
"""The least log odds of what the run counted, whatever its score."""
_FIELD_FREEDOM = (1.0, 0.7, 0.7, 0.7)
_BOLDNESS = 0.5
_NO_CHANCE = 0.02
_THRESHOLDS = (0.07, 0.8)
_LEAST_TO_CUT = 0.2
_TRUSTED_PLANTS = 25
"""The checked ground's ratio of plants to chances is drawn towards 1, as if by this many more."""


@dataclass(frozen=True)
class Examples:
    """What the checked ground says. Each array has a value for every candidate."""

    is_usable: Any
    """False for a second tile's view of a plant."""
    is_checked: Any
    held: Any
    """How many of the person's plants it stands for."""
    fold: Any
    """Neighbours share one, so that cross-validation is on other ground."""
    plants: int
    """On the checked ground, whether or not a candidate stands for them."""

    @property
    def is_plant(self) -> Any:
        return self.held > 0


@dataclass(frozen=True)
class Start:
    """What the run made of each candidate."""

    is_counted: Any
    is_other: Any


@dataclass(frozen=True)
class Mistakes:
    false: int
    missed: int

    @property
    def cost(self) -> float:
        """Those that do not cancel out in the count weigh more."""
        return self.false + self.missed + abs(self.false - self.missed) / 2


@dataclass(frozen=True)
class Learned:
    weights: Any
    boldness: float
    chances: Any
    """For each candidate. They are 0 for those with next to none."""
    threshold: float
    parts: Any
    """For each candidate, into how many plants to cut it."""
    before: Mistakes
    after: Mistakes
    """On checked ground that was left out of the fit."""

    @property
    def is_better(self) -> bool:
        return self.after.cost < self.before.cost


def fit(features: Any, truth: Any, start: Any, freedom: Any) -> Any:
    """The likeliest weights, by Newton's method, under a normal prior of deviations `freedom`."""
    scaled, weights = features * freedom, np.zeros(len(freedom))
    for _ in range(50):
        chances = chance(start + scaled @ weights)
        curvature = (scaled.T * chances * (1 - chances)) @ scaled + np.eye(len(freedom))
        step = np.linalg.solve(curvature, scaled.T @ (truth - chances) - weights)
        moved = np.abs(scaled @ step).max(initial=0)
        weights += step / max(1, moved / 4)
        if moved < 1e-3:
            break
    return weights * freedom


def learn_plants(
    candidates: Candidates, describer: Features, run: Start | None, examples: Examples
) -> Learned:
    """With no `run`, it is for other flights. Such a model sees one tile at a time, so it neither
    uses the planting pattern nor cuts outlines."""
    features, freedom, start = (
        describer.of(candidates),
        describer.freedom,
        describer.start(candidates),
    )
    was_counted = run.is_counted if run else candidates["is_found"] & examples.is_usable
    if run:
        features, freedom = np.c_[features, run.is_other], np.r_[freedom, _FIELD_FREEDOM[0]]
        start = np.where(was_counted, start.clip(_COUNTED), start + _SET_ASIDE * run.is_other)
    known = examples.is_checked
    weights = fit(features[known], examples.is_plant[known], start[known], freedom)
    chances = chance(start + features @ np.float32(weights))

    live = np.flatnonzero(((chances > _NO_CHANCE) & examples.is_usable) | known)
    features, start, chances, known = features[live], start[live], chances[live], known[live]
    is_plant, fold = examples.is_plant[live], examples.fold[live]
    rivals = find_rivals(candidates[live])
    if run:
        likely = chances * winners(rivals, chances * (chances > 0.25))
        places = candidates["centre"][live].astype(float), np.sqrt(candidates["area"][live])
        features = np.c_[features, pattern_features(*places, likely)]
        freedom = np.r_[freedom, _FIELD_FREEDOM[1:]]
        weights = fit(features[known], is_plant[known], start[known], freedom)

    odds = start + features @ np.float32(weights)
    unseen = odds.copy()
    for left_out in range(FOLDS):
        rest, own = known & (fold != left_out), known & (fold == left_out)
        without = fit(features[rest], is_plant[rest], start[rest], freedom)
        unseen[own] = start[own] + features[own] @ without
    # The prior leaves the odds too timid where plants are easily told from the rest.
    (bolder,) = fit(unseen[known, None], is_plant[known], unseen[known], np.array([_BOLDNESS]))
    boldness = max(1 + float(bolder), 0.5)
    chances, unseen = chance(boldness * odds), chance(boldness * unseen) * known
    held, can_cut = examples.held[live], candidates["is_found"][live] & bool(run)
    further, unseen_further = _further_plants(candidates[live], can_cut, held, fold)

    # A second plant in an outline is one more candidate, which competes like any other.
    offers = (chances * winners(rivals, chances))[:, None] * np.c_[np.ones(len(live)), further]
    before = _mistakes(was_counted[live] & known, 0, held, rivals, examples.plants)
    likely = winners(rivals, unseen * (unseen >= 0.5))
    noise = _mistakes(likely, (unseen_further >= 0.5).sum(1), held, rivals, examples.plants)
    counted = int((was_counted & ~examples.is_checked).sum())
    threshold = _threshold(offers, known, examples.plants, counted, noise)
    chosen = winners(rivals, unseen * (unseen >= threshold))
    least = max(threshold, _LEAST_TO_CUT)
    cuts = (unseen[:, None] * unseen_further >= least).sum(1)
    after = _mistakes(chosen, cuts, held, rivals, examples.plants)
    every, parts = np.zeros(len(candidates), np.float32), np.ones(len(candidates), int)
    every[live], parts[live] = chances, 1 + (offers[:, 1:] >= least).sum(1)
    return Learned(weights, boldness, every, threshold, parts, before, after)


def _further_plants(candidates: Candidates, can_cut: Any, held: Any, fold: Any) -> tuple[Any, Any]:
    """The chances of more plants than one in each; and the same with its own fold left out."""
    known, is_merged = can_cut & (held > 0), held > 1
    if np.count_nonzero(known & is_merged) < merged.FEWEST_EXAMPLES:
        return (np.zeros((len(candidates), merged.MOST_PARTS - 1)),) * 2
    sizes = merged.Sizes.of(candidates, known)

    def learned(rows: Any) -> Any:
        features = sizes.features[rows]
        change = fit(features, is_merged[rows], features @ merged.PRIOR, merged.FREEDOM)
        return sizes.further_plants(merged.PRIOR + change) * can_cut[:, None]

    unseen = sum(learned(known & (fold != n)) * (fold == n)[:, None] for n in range(FOLDS))
    return learned(known), unseen


def _threshold(offers: Any, is_checked: Any, plants: int, counted: int, noise: Mistakes) -> float:
    """It lets as many `offers` pass as their chances promise plants, those with no candidate too.

    That count is steadier than one from the best threshold on a hundred plants. It is drawn back
    to what the run `counted` on the unchecked ground, as far as `noise` explains the difference.
    """
    ratio = (plants + _TRUSTED_PLANTS) / (offers[is_checked].sum() + _TRUSTED_PLANTS)
    rest = offers[~is_checked]
    promised = ratio * rest.sum()
    # Mistakes fall by chance on the checked ground, and on the rest.
    rate = (noise.false + noise.missed) / max(plants, 1)
    error = (rate * promised * (1 + promised / max(plants, 1))) ** 0.5
    if change := promised - counted:
        # A change within one standard error is not made, and one of two is made nearly whole.
        promised = counted + change * max(0, 1 - (error / change) ** 4)
    rest[:, 1:] *= rest[:, 1:] >= _LEAST_TO_CUT
    ranked = np.r_[1.0, np.sort(rest[rest > 0])[::-1], 0.0]
    count = min(round(promised), len(ranked) - 2)
    return float(np.clip(ranked[count : count + 2].mean(), *_THRESHOLDS))


def _mistakes(chosen: Any, cuts: Any, held: Any, rivals: csr_array, plants: int) -> Mistakes:
    """`cuts` are the further plants of each that is `chosen`.

    Another outline of a plant is no mistake.
    """
    is_plant, cuts = held > 0, cuts * chosen
    waiting, right = is_plant & ~chosen, int((np.minimum(1 + cuts, held) * chosen).sum())
    for index in np.flatnonzero(chosen & ~is_plant):
        near = rivals.indices[rivals.indptr[index] : rivals.indptr[index + 1]]
        if len(same := near[waiting[near]]):
            waiting[same[0]], right = False, right + 1
    return Mistakes(int(chosen.sum() + cuts.sum()) - right, max(plants - right, 0))
