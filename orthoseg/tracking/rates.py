"""Tracks as tables: each plant's measures and growth, and survival by plot and site."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from orthoseg.measure.indices import INDICES
from orthoseg.measure.zones import Indices
from orthoseg.tracking.fates import Seen, Status, Tracks

MEASURES = ["area_m2", "length_m", "width_m", "height_m", "dry_weight_g", *INDICES]
GROWTH = {
    "area_m2": "area_growth_m2_per_day",
    "height_m": "height_growth_m_per_day",
    "dry_weight_g": "weight_growth_g_per_day",
}
RELATIVE_GROWTH = "relative_growth_per_day"
RATES = [*GROWTH.values(), RELATIVE_GROWTH]
_MOSTLY_ITS_OWN = 0.8


def measures_by_date(
    tracks: Tracks, plants: Sequence[pd.DataFrame], days: Sequence[int]
) -> Iterator[pd.DataFrame]:
    """For each flight, every track's `MEASURES` and its `RATES` since they were last measured.

    A plant that `is_cut` by the edge of a mosaic has not shrunk, and has no rates there.
    """
    last = {name: np.full((2, len(tracks.xy)), np.nan) for name in GROWTH}
    for at, day in enumerate(days):
        table = plants[at].reindex(index=tracks.plant[:, at], columns=[*MEASURES, "is_cut"])
        table, share = table.reset_index(drop=True).astype(float), tracks.share[:, at]
        is_cut = table.pop("is_cut") == 1
        table[["area_m2", "dry_weight_g"]] *= share[:, None]
        table.loc[share < _MOSTLY_ITS_OWN, ["length_m", "width_m"]] = np.nan
        for name, rate in GROWTH.items():
            now, (then, when) = table[name].mask(is_cut).to_numpy(), last[name]
            table[rate] = (now - then) / (day - when)
            if name == "area_m2":
                with np.errstate(divide="ignore", invalid="ignore"):
                    relative = np.log(now / then) / (day - when)
            known = np.isfinite(now)
            then[known], when[known] = now[known], day
        table[RELATIVE_GROWTH] = np.where(np.isfinite(relative), relative, np.nan)
        yield table


class Tally:
    """The figures of groups of tracks, such as plots. Give it the flights in order."""

    def __init__(self, status: NDArray[np.int8], group: Indices, groups: int) -> None:
        """`group` is -1 for a track that is in none."""
        self._status, self._group, self._groups = status, group, groups
        self._surviving = np.ones(groups)

    def _count(self, chosen: NDArray[np.bool_]) -> pd.Series:
        return pd.Series(np.bincount(self._group[chosen] + 1, minlength=self._groups + 1)[1:])

    def add(self, at: int, measures: pd.DataFrame) -> pd.DataFrame:
        """Survival is Kaplan and Meier's, so that plants which were not imaged do not bias it."""
        status = self._status[:, at]
        earlier = self._status[:, :at]
        was_alive = (earlier <= Status.NEW).any(axis=1) & ~(earlier == Status.GONE).any(axis=1)
        gone = self._count(was_alive & (status == Status.GONE))
        mortality = gone / (gone + self._count(was_alive & (status == Status.PRESENT)))
        self._surviving *= 1 - mortality.fillna(0).to_numpy()
        ever = self._count(np.ones(len(status), bool))
        unseen, not_yet = (self._count(status == s) for s in (Status.NOT_IMAGED, Status.NOT_YET))
        table = pd.DataFrame(
            {
                "tracked_plants": self._count(status <= Status.NEW),
                "new_plants": self._count(status == Status.NEW),
                "gone_plants": gone,
                "emerged_percent": 100 * (1 - not_yet / (ever - unseen)),
                "survival_percent": np.where(ever > not_yet, 100 * self._surviving, np.nan),
                "mortality_percent": 100 * mortality,
            }
        )
        table = table.join(measures[RATES].groupby(self._group).mean())
        return table.astype(float).mask((unseen == ever) & (ever > 0), axis=0)


def names_of(kind: type[Seen] | type[Status], codes: NDArray[np.int8]) -> NDArray[np.object_]:
    return np.array([each.name.lower().replace("_", " ") for each in kind], object)[codes]
