"""A survey's rows, its missing plants, and the share of its sites that hold a plant."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import shapely

from orthoseg.analysis.context import Context
from orthoseg.analysis.sites import judge_sites
from orthoseg.measure import zones
from orthoseg.measure.doubts import SWINGS, exceeds_sown, in_words
from orthoseg.measure.gaps import describe_stand, number_sites
from orthoseg.measure.results import Floats, Stand, StandRate
from orthoseg.measure.rows import Block, find_rows
from orthoseg.measure.sites import FILLED, MISSING, SEEN, Planting, find_sites
from orthoseg.notices import notify
from orthoseg.survey.counting import by_person, within
from orthoseg.survey.verification import Verification

_CROWDED = 1.5
"""Rows with this many plants to a site were not sown at that spacing, or are full of weeds."""
_PLANTED_FROM_M = 1.0
"""Plants this far apart in their rows were set out, not sown."""


@dataclass(frozen=True)
class Sowing:
    """How many `sites` were sown on some `ground`."""

    ground: Callable[[], shapely.Geometry]
    """It is slow to draw, and only a verified count needs it."""
    sites: float
    percent: float | None
    """Filled by the counted plants. None if those are far more than were sown."""
    is_planted: bool
    spacing_inferred: bool = False


@dataclass(frozen=True)
class Sites:
    """The rows' sites, filled or not."""

    planting: Planting
    numbered: pd.DataFrame
    """From `number_sites`. The empty ones have `x` and `y`."""
    sown_ground: shapely.Geometry
    is_planted: bool
    """As against sown. Such a planting is so regular that its spacing need not be given."""

    def xy(self, state: str) -> Floats:
        return self.numbered.loc[self.numbered["state"] == state, ["x", "y"]].to_numpy()


def trace_rows(context: Context, plants: pd.DataFrame) -> list[Block]:
    """Find rows among the plants that count so far, give them `row_id`, and apply `--in-rows`."""
    kept = np.flatnonzero(plants["excluded_by"].isna())
    xy_m = context.ground.points_to_ground(plants[["x", "y"]].to_numpy()[kept])
    if not (blocks := find_rows(xy_m, plants["area_m2"].to_numpy()[kept])):
        return []
    blocks = [block.of_plants(kept) for block in blocks]
    row_id = np.zeros(len(plants), int)
    for number, row in enumerate((row for block in blocks for row in block.rows), 1):
        row_id[row.plants] = number
    plants["row_id"] = pd.Series(row_id, plants.index, dtype="Int64").mask(row_id == 0)
    if context.options.in_rows:
        astray = plants["excluded_by"].isna() & (row_id == 0) & ~by_person(plants)
        plants.loc[astray, "excluded_by"] = "rows"
    return blocks


def find_plant_sites(
    context: Context, plants: pd.DataFrame, imaged: shapely.Geometry, sown_ground: shapely.Geometry
) -> Sites | None:
    """The plants gain `row_id` and `position`. None if they stand in no rows."""
    options = context.options
    if not (blocks := trace_rows(context, plants)):
        if options.in_rows or options.spacing:
            notify("rows.none", "No rows were found, so --in-rows and --spacing have no effect.")
        return None
    planting = find_sites(blocks, context.ground.to_ground(imaged), options.spacing_m)
    judge_sites(context, plants, planting.empty, imaged, sown_ground)
    numbered = number_sites(planting)
    filled = numbered[numbered["state"] == FILLED].set_index("plant")
    plants[["row_id", "position"]] = filled[["row_id", "position"]].astype("Int64")
    is_planted = (
        planting.spacing_m >= _PLANTED_FROM_M if options.planted is None else options.planted
    )
    return Sites(planting, numbered, sown_ground, is_planted)


def describe_sites(
    context: Context, sites: Sites | None, plots: pd.DataFrame | None, reasons: tuple[str, ...]
) -> Stand | None:
    """With `reasons` against the count there are no gaps or totals, since false plants hide some.

    If only the threshold is in doubt, the sites that were looked at and are empty are still listed.
    """
    if sites is None:
        return None
    state = sites.numbered["state"].copy()
    missing = np.flatnonzero(state == MISSING)
    doubt = pd.Series(in_words(reasons), range(len(missing)), object)
    if plots is not None:
        plot = zones.owners(plots["geometry"].to_numpy(), sites.xy(MISSING))
        doubt = doubt.fillna(plots["count_doubt"].iloc[plot].reset_index(drop=True))
    is_withheld = (doubt.notna() & (doubt != SWINGS)).to_numpy()
    state.iloc[missing[is_withheld]] = None
    numbered, is_inferred = sites.numbered.assign(state=state), context.options.spacing is None
    stand = describe_stand(
        sites.planting, numbered, context.ground, sites.sown_ground, spacing_inferred=is_inferred
    )
    if plots is not None:
        stand.missing["plot_id"] = plots["plot_id"].array[plot[~is_withheld]]
    if reasons:
        rows = stand.rows.assign(missing=pd.Series(pd.NA, stand.rows.index, dtype="Int64"))
        stand = replace(stand, rows=rows, gaps=stand.gaps.iloc[:0], missing_plants=None)
        if len(stand.missing):
            text = (
                f"Layer missing_plants lists {len(stand.missing):,} sites that look empty. As the "
                "count is unreliable there may be more, and no total is given."
            )
            notify("sites.incomplete", text)
    return replace(stand, sites=stand.sites + int(is_withheld.sum()))


def sowing_by_spacing(
    context: Context, sites: Sites | None, stand: Stand | None, plants: pd.DataFrame
) -> Sowing | None:
    if sites is None or stand is None:
        return None
    is_plantation = sites.is_planted and stand.plants_in_rows >= plants["counted"].sum() / 2
    if stand.spacing_inferred and not is_plantation:
        return None

    def ground() -> shapely.Geometry:
        """That of the rows, since a verified count takes in the plants that stand in none."""
        lines = context.ground.to_ground(stand.rows.geometry.to_numpy())
        width_m = max(block.row_spacing_m for block in sites.planting.blocks)
        strips = shapely.buffer(lines, 0.6 * width_m, cap_style="square", join_style="mitre")
        return within(sites.sown_ground, context.ground.from_ground(shapely.union_all(strips)))

    in_rows = plants[plants["counted"] & plants["row_id"].notna()]
    present = int(shapely.intersects_xy(sites.sown_ground, in_rows["x"], in_rows["y"]).sum())
    if present > _CROWDED * stand.sites:
        return Sowing(ground, stand.sites, None, sites.is_planted)
    present += len(sites.xy(SEEN))
    percent = 100 * present / max(present + len(sites.xy(MISSING)), 1)
    return Sowing(ground, stand.sites, percent, sites.is_planted, stand.spacing_inferred)


def stand_rate(
    sowing: Sowing | None, verification: Verification | None, *, in_doubt: bool
) -> StandRate | None:
    """By the verified count where there is one. It is never over 100."""
    if sowing is None or not sowing.sites:
        return None
    word: Literal["survival", "emergence"] = "survival" if sowing.is_planted else "emergence"
    percents = None if sowing.percent is None else [sowing.percent, np.nan, np.nan]
    if verification and verification.count and (verified := verification.count_on(sowing.ground())):
        counts = verified.estimate, verified.low, verified.high
        is_possible = not exceeds_sown(verified.low, sowing.sites)
        percents = [min(100 * n / sowing.sites, 100.0) for n in counts] if is_possible else None
    elif in_doubt:
        return None
    if percents is None:
        notify(
            "emergence.impossible",
            f"Far more plants are counted than were sown, so no {word} is given. Check "
            "--spacing or the column sown, and whether weeds are counted.",
        )
        return None
    estimate, low, high = map(float, percents)
    return StandRate(estimate, low, high, word, sowing.spacing_inferred)
