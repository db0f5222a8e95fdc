"""Verifying a count: draw random patches, tick them, and read the estimate. No analysis runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from scipy.special import bdtrc

from orthoseg.errors import OrthosegError
from orthoseg.measure import zones
from orthoseg.measure.results import Floats, VerifiedCount
from orthoseg.measure.sample_count import FEWEST_PATCHES, Evidence, estimate_count
from orthoseg.measure.sampling import chances
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.progress import Progress, silent
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey import sample
from orthoseg.survey.counting import Rules, class_names
from orthoseg.survey.record import Survey
from orthoseg.survey.sample import Design
from orthoseg.survey.sample_plants import counted_plants, new_design, outlines_near, what_counts
from orthoseg.text import some

USUAL_PATCHES, MOST_PATCHES = 30, 5000
_BY_CHANCE = 0.005


@dataclass(frozen=True)
class Patch:
    number: int
    shape: shapely.Geometry
    checked: bool
    plants: int
    """Counted in it now."""


@dataclass(frozen=True)
class Verification:
    patches: tuple[Patch, ...] = ()
    """In the order in which to check them."""
    count: VerifiedCount | None = None
    count_on: Callable[[shapely.Geometry], VerifiedCount | None] = lambda ground: None
    """The count on a part of the surveyed ground, if enough checked patches lie there."""
    lost: tuple[int, ...] = ()
    """The numbers of patches that were deleted from the layer, or moved."""
    stale: str | None = None
    """Why the sample says nothing about the count as it is now defined."""

    @property
    def checked(self) -> int:
        return sum(patch.checked for patch in self.patches)

    @property
    def next(self) -> Patch | None:
        return next((patch for patch in self.patches if not patch.checked), None)

    @property
    def skipped(self) -> list[int]:
        last = max((patch.number for patch in self.patches if patch.checked), default=0)
        return [patch.number for patch in self.patches if not patch.checked and patch.number < last]

    @property
    def advice(self) -> str:
        if self.stale:
            return f"{self.stale} Undo that, or verify again to draw a new sample."
        if self.lost:
            return (
                f"Patches were deleted or moved: {some(self.lost)}. Verify again to put them back."
            )
        if self.skipped:
            return (
                f"Check the skipped patches: {some(self.skipped)}. The later ones count only then, "
                "since leaving out hard patches would bias the count."
            )
        if self.next:
            left = len(self.patches) - self.checked
            return f"Correct and tick patch {self.next.number}; {left:,} still to check."
        more = self.count.more_patches if self.count else {}
        goals = [f"{n:,} more for ±{goal}%" for goal, n in more.items() if n]
        return f"All {self.checked:,} patches are checked." + (
            f" It would take about {', and '.join(goals)}." if goals else ""
        )


def draw(
    survey: Survey,
    patches: int | None = None,
    *,
    anew: bool = False,
    seed: int | None = None,
    progress: Progress = silent,
) -> Verification:
    """Draw a sample, or extend it to `patches` in all. Patches that the layer lost come back."""
    if patches is not None and not FEWEST_PATCHES <= patches <= MOST_PATCHES:
        raise OrthosegError(f"A sample has {FEWEST_PATCHES} to {MOST_PATCHES:,} patches.")
    rules, design = Rules.of(survey), sample.load_design(survey)
    if design is None or anew or _stale(design, rules):
        design = new_design(survey, rules, seed, progress)
        sample.retire_layer(survey)
    ranks, known = np.flatnonzero(_shares(design, rules.footprint)), max(design.rounds, default=0)
    wanted = patches or (FEWEST_PATCHES if known else USUAL_PATCHES)
    if (last := int(ranks[:wanted][-1]) + 1) > known:
        design = replace(design, rounds=[*design.rounds, last])
        sample.save_design(survey, design)
    ranks = ranks[ranks < design.rounds[-1]]
    sample.write_patches(survey, ranks, design.shapes(ranks), known)
    return _verify(survey, design, rules)


def read(survey: Survey, rules: Rules | None = None) -> Verification | None:
    """None if no sample was drawn. `rules` are by default those of the last analysis."""
    if (design := sample.load_design(survey)) is None:
        return None
    rules = rules or Rules.of(survey)
    if stale := _stale(design, rules):
        return Verification(stale=stale)
    return _verify(survey, design, rules)


def tick(survey: Survey, number: int, checked: bool = True) -> None:
    """Say that every plant in a patch is now right, or take that back."""
    design = sample.load_design(survey)
    if design is None or not 1 <= number <= design.rounds[-1]:
        raise OrthosegError(f"The sample has no patch {number}.")
    ticks, shapes = sample.read_ticks(survey), design.shapes(np.array([number - 1]))
    if (fid := sample.find_patches(ticks, shapes)["fid"].item()) < 0:
        raise OrthosegError(f"Patch {number} was deleted or moved. Verify again to put it back.")
    with gpkg.connect(survey.path) as database:
        gpkg.update_columns(database, sample.LAYER, pd.DataFrame({"checked": checked}, [fid]))


def checked_ground(survey: Survey) -> shapely.Geometry:
    """The checked areas and the ticked patches. Only a person may change the plants there."""
    areas = survey.features("checked_areas", "polygons").union_all()
    ticks = sample.read_ticks(survey)
    return shapely.union(areas, ticks[ticks["checked"]].union_all())


def _shares(design: Design, ground: shapely.Geometry) -> Floats:
    """Of each square of the frame, the part on `ground`. It is 0 only for one that lies off it."""
    if ground.equals_exact(design.footprint, 0):
        return np.maximum(design.frame.share, 1e-9)
    share = zones.share_within(design.grid.squares(design.frame.cells), ground)
    return share * (share > 1e-9)


def _stale(design: Design, rules: Rules) -> str | None:
    """A sample serves any part of the ground and of the classes that it was drawn for, no more."""
    if changed := [name for name, now in what_counts(rules).items() if now != design.rules[name]]:
        flags = ", ".join(f"--{AnalysisOptions.typed(name)}" for name in changed)
        return f"What counts as a plant has changed since the sample was drawn ({flags})."
    if drawn_for := design.rules["classes"]:
        now = class_names(rules.options.classes, drawn_for)
        if not now or not set(now) <= set(drawn_for):
            return f"The sample was drawn for {some(drawn_for)} only, and more is counted now."
    if rules.footprint.equals_exact(design.footprint, 0):
        return None
    if shapely.difference(rules.footprint, design.footprint).area > 1e-6 * rules.footprint.area:
        return "The survey has gained ground since the sample was drawn."
    frame, drawn = design.frame, design.rounds[-1]
    off = (1 - _shares(design, rules.footprint) / np.maximum(frame.share, 1e-9)).clip(0, 1)
    chance = chances(frame.weight, frame.key, drawn) @ off / max(off.sum(), 1e-9)
    cut = round(off[:drawn].sum())
    if cut and bdtrc(cut - 1, round(off.sum()), min(chance, 1)) < _BY_CHANCE:
        return "The boundary was redrawn round patches of the sample, so the rest are not random."
    return None


def _verify(survey: Survey, design: Design, rules: Rules) -> Verification:
    shares = _shares(design, rules.footprint)
    ranks = np.flatnonzero(shares[: design.rounds[-1]])
    shapes = design.shapes(ranks)
    found = sample.find_patches(sample.read_ticks(survey), shapes)
    checked, lost = found["checked"].to_numpy(), ranks[found["fid"] < 0] + 1
    plants, classes = counted_plants(survey, rules, [outlines_near(survey, shapes)], design.classes)
    plants = plants[plants["counted"]]
    counts = _tally(design, plants, classes, design.frame.cells[ranks]).sum(axis=1)
    patches = tuple(
        Patch(int(rank) + 1, shape, bool(ticked), int(count))
        for rank, shape, ticked, count in zip(ranks, shapes, checked, counts, strict=True)
    )
    used = int(np.cumprod(checked).sum())
    ends = np.searchsorted(ranks, design.rounds)
    if checked[used:].any():
        # The patches before a skipped one are easy ones, too. Only whole rounds are random.
        used = int(ends[ends <= used].max(initial=0))
    end = int(ranks[:used].max(initial=-1)) + 1

    def count_on(ground: shapely.Geometry) -> VerifiedCount | None:
        share = shares if ground is rules.footprint else _shares(design, ground)
        if np.count_nonzero(share[:end]) < np.clip(np.count_nonzero(share), 1, FEWEST_PATCHES):
            return None
        return _estimate(design, plants, classes, ground, share, end, used in ends)

    return Verification(patches, count_on(rules.footprint), count_on, tuple(lost.tolist()))


def _tally(
    design: Design, plants: pd.DataFrame, classes: list[str], cells: zones.Indices
) -> Floats:
    is_of = plants["class"].to_numpy(object)[:, None] == np.array(classes, object)
    return design.grid.total(plants[["x", "y"]].to_numpy(), is_of.astype(float), cells)


def _estimate(
    design: Design,
    plants: pd.DataFrame,
    classes: list[str],
    ground: shapely.Geometry,
    share: Floats,
    end: int,
    is_finished: bool,
) -> VerifiedCount:
    """Of the `classes` on `ground`, from the frame's patches before rank `end`."""
    frame, ranks = design.frame, np.flatnonzero(share)
    column = pd.Index(classes).get_indexer(design.classes)[design.class_index]
    kept = column >= 0
    if not ground.equals_exact(design.footprint, 0):
        shapely.prepare(ground)
        kept &= shapely.intersects_xy(ground, *design.xy.T)
        plants = plants[shapely.intersects_xy(ground, plants["x"], plants["y"])]
    cells, xy, clues = frame.cells[ranks], design.xy[kept], design.clues[kept]
    model = design.grid.total(xy, np.eye(len(classes))[column[kept]] * clues[:, :1], cells)
    others = design.grid.total(xy, clues[:, 1:], cells)
    evidence = Evidence(frame.weight[ranks], frame.key[ranks], share[ranks], model, others)
    person = _tally(design, plants, classes, cells[ranks < end])
    return estimate_count(evidence, person, classes, is_finished=is_finished)
