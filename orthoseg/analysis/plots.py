"""The plots of a survey: their results, beside the user's own columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from orthoseg.analysis import canopy
from orthoseg.analysis.context import Context
from orthoseg.analysis.heights import plot_heights
from orthoseg.analysis.plants import PlantTable
from orthoseg.analysis.reliability import Reliability, plot_reasons
from orthoseg.analysis.stand import Sites, Sowing
from orthoseg.inputs.field_book import join_field_book
from orthoseg.inputs.plot_keys import plot_key_column
from orthoseg.inputs.survey_inputs import sown_counts
from orthoseg.inputs.tables import Table
from orthoseg.measure import zones
from orthoseg.measure.doubts import CLOSED, doubt_columns, exceeds_sown
from orthoseg.measure.indices import INDICES
from orthoseg.measure.plots import class_columns, plot_results
from orthoseg.measure.results import Floats
from orthoseg.measure.sites import MISSING, SEEN
from orthoseg.measure.vegetation import Mask
from orthoseg.measure.weight_totals import Weighed
from orthoseg.notices import notify
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.survey.counting import within
from orthoseg.survey.stored_inputs import stored_table
from orthoseg.text import free_name, some

_WHOLE_SHARE = 0.95
_NEED_A_SOUND_COUNT = (
    "dry_weight_low_g",
    "dry_weight_high_g",
    "missing_plants",
    "emergence_percent",
    "survival_percent",
)


@dataclass(frozen=True)
class PlotEvidence:
    """What plots are judged by besides the plants."""

    weighed: Sequence[Weighed]
    sites: Sites | None
    reliability: Reliability
    foliage: pd.DataFrame
    """The totals of each plot's leaves and lesions. Without those it has no columns."""


@dataclass(frozen=True)
class PlotResults:
    plots: GeoDataFrame
    by_class: pd.DataFrame | None
    """One row per plot and class, where there are several classes."""
    plot_ids: pd.Series
    """Of each plant."""
    closed: Mask
    """Whether each plot's canopy has closed."""
    sowing: Sowing | None
    """From a `sown` column."""


def analyze_plots(
    context: Context,
    plots: GeoDataFrame,
    table: PlantTable,
    footprint: shapely.Geometry,
    evidence: PlotEvidence,
) -> PlotResults:
    survey, options, ground = context.survey, context.options, context.ground
    plants, shapes = table.plants, plots.geometry.to_numpy()
    own = plots.drop(columns=survey.derived_columns("plots"), errors="ignore")
    attributes = Table.from_frame("The plots", own)
    book = pd.DataFrame(index=attributes.cells.index)
    if options.field_book:
        book = join_field_book(attributes, stored_table(survey, "field_book"), options.plot_key)
    ids = _plot_ids(own, attributes, options.plot_key)
    share, area_m2 = zones.share_within(shapes, footprint), shapely.area(ground.to_ground(shapes))
    share[share < 1e-6] = 0
    imaged = share > 0
    _note_coverage(ids, share, shapes)

    owner = zones.owners(shapes, plants[["x", "y"]].to_numpy())
    counted = plants["counted"]

    def results_of(chosen: pd.Series) -> pd.DataFrame:
        return plot_results(
            plants, owner, table.overlaps, share * area_m2, evidence.weighed, chosen
        )

    results = results_of(counted).assign(plot_area_m2=area_m2, imaged_percent=100 * share)
    measured, hedged = _from_pixels(context, plots, footprint)
    for at, name in enumerate(measured, results.columns.get_loc("cover_percent") + 1):
        results.insert(at, name, measured[name].where(imaged))
    sown = sown_counts(Table.from_frame(attributes.name, attributes.cells.join(book)))
    # Seeds on ground that was not imaged cannot be seen to have come up.
    seen = np.full(len(shapes), np.nan) if sown is None else sown
    seen = np.where((seen > 0) & (share >= _WHOLE_SHARE), seen, np.nan)
    is_planted = evidence.sites.is_planted if evidence.sites else bool(options.planted)
    _add_stand(results, shapes, evidence.sites, None if sown is None else seen, options, is_planted)
    sowing = _sowing(results, shapes, footprint, seen, is_planted)
    outlined = (results if counted.all() else results_of(counted | True))["cover_percent"]
    why = plot_reasons(evidence.reliability, ids, shapes, owner, results, outlined, hedged, seen)
    doubts = doubt_columns(why).where(results["count"].notna(), axis=0)
    unsure = doubts["count_doubt"].notna()
    results = _withhold(results, unsure).join(doubts)
    results = results.join(evidence.foliage.where(pd.Series(imaged), axis=0))

    by_class = None
    names = [name for name in table.classes if name in set(plants.loc[counted, "class"].unique())]
    if len(table.classes) > 1 and names:
        tables = {n: _withhold(results_of(counted & (plants["class"] == n)), unsure) for n in names}
        results = results.join(class_columns(tables))
        labelled = [each.assign(plot_id=ids, **{"class": name}) for name, each in tables.items()]
        by_class = pd.concat(labelled).sort_index(kind="stable")
        by_class = by_class[["plot_id", "class", *by_class.columns[:-2]]]
    if "plot_id" not in own or not ids.equals(_nullable(own["plot_id"])):
        results.insert(0, "plot_id", ids)
    taken = [*results, *own, *book]
    book = book.rename(columns=lambda n: free_name(n, taken, "book") if n.lower() in results else n)
    values = pd.concat([book.reset_index(drop=True), results], axis=1).set_axis(plots.index)
    context.updates.columns["plots"] = values

    frame = own.rename(columns=survey.displaced("plots", list(values))).join(values)
    ending = ["plot_id", *results.columns.drop("plot_id", errors="ignore"), "geometry"]
    frame = frame[[*frame.columns.drop(ending), *ending]].reset_index(drop=True)
    plot_ids = ids.reindex(owner).reset_index(drop=True)
    return PlotResults(frame, by_class, plot_ids, why[CLOSED].to_numpy(bool), sowing)


def _nullable(column: pd.Series) -> pd.Series:
    return column.convert_dtypes().reset_index(drop=True)


def _plot_ids(own: GeoDataFrame, attributes: Table, key: str | None) -> pd.Series:
    """The plots' own names if they have a column of them, or else their numbers."""
    column = plot_key_column(attributes, key)
    return pd.Series(own.index, dtype="Int64") if column is None else _nullable(own[column])


def _note_coverage(ids: pd.Series, share: Floats, shapes: zones.Shapes) -> None:
    reports = {
        "Plots outside the surveyed area, which have no values": ids[share == 0],
        "Plots only partly imaged, whose counts and weights are of that part": ids[
            (share > 0) & (share < _WHOLE_SHARE)
        ],
        "Plots that overlap, where a plant goes to the nearest": ids.iloc[
            zones.overlapping(shapes)
        ],
    }
    for what, which in reports.items():
        if len(which):
            notify("plots.coverage", f"{what}: {some(which)}.")


def _add_stand(
    results: pd.DataFrame,
    shapes: zones.Shapes,
    sites: Sites | None,
    sown: Floats | None,
    options: AnalysisOptions,
    is_planted: bool,
) -> None:
    """The missing plants, and the share of sites that hold a plant: by `sown`, else by the gaps."""
    count = results["count"].astype(float)
    by_gaps = by_sown = count * np.nan
    if sites is not None:
        missing, seen = (
            np.bincount(zones.owners(shapes, sites.xy(state)) + 1, minlength=len(shapes) + 1)[1:]
            for state in (MISSING, SEEN)
        )
        results["missing_plants"] = pd.Series(missing, dtype="Int64").where(count.notna())
        by_gaps = 100 * (count + seen) / (count + seen + missing)
    if sown is not None:
        by_sown = 100 * np.minimum(count, sown) / sown
    if sown is not None or (sites and options.spacing):
        results["emergence_percent"] = by_sown.fillna(by_gaps) if options.spacing else by_sown
    if is_planted and (sites or sown is not None):
        results["survival_percent"] = by_sown.fillna(by_gaps)


def _sowing(
    results: pd.DataFrame,
    shapes: zones.Shapes,
    footprint: shapely.Geometry,
    sown: Floats,
    is_planted: bool,
) -> Sowing | None:
    """Of the plots whose `sown` is known, together."""
    if not (known := np.isfinite(sown)).any():
        return None
    count, sites = results["count"].astype(float)[known], float(sown[known].sum())
    # One plot's surplus makes up for no other's gaps.
    came_up = np.minimum(count, sown[known]).sum()
    percent = None if exceeds_sown(count.sum(), sites) else 100 * came_up / sites
    return Sowing(
        lambda: within(footprint, shapely.union_all(shapes[known])), sites, percent, is_planted
    )


def _withhold(results: pd.DataFrame, in_doubt: pd.Series) -> pd.DataFrame:
    names = results.columns.intersection(_NEED_A_SOUND_COUNT)
    return results.assign(**{name: results[name].mask(in_doubt) for name in names})


def _from_pixels(
    context: Context, plots: GeoDataFrame, footprint: shapely.Geometry
) -> tuple[pd.DataFrame, Mask]:
    """Green cover, indices and heights, and which plots have grown into hedges.

    What needs a file that has moved is as it last was.
    """
    earlier = pd.DataFrame(plots).filter(context.survey.derived_columns("plots"))
    earlier = earlier.reset_index(drop=True)
    shapes = plots.geometry.to_numpy().copy()
    shapely.prepare(footprint)
    cut = ~shapely.contains_properly(footprint, shapes)
    shapes[cut] = shapely.intersection(shapes[cut], footprint)
    if context.mosaic is None:
        green = earlier.filter([canopy.GREEN_COVER, *INDICES]).astype(float)
        hedged = plots.index.isin(context.survey.manifest.hedged_plots or ())
    else:
        green, hedged = canopy.measure_plots(context.mosaic, shapes, context.progress)
        context.updates.manifest["hedged_plots"] = tuple(plots.index[hedged].tolist())
    return green.join(plot_heights(context, shapes, earlier)), hedged
