"""From a survey's plants and stored inputs to its `Results`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from orthoseg.analysis.context import Context
from orthoseg.analysis.foliage import measure_foliage
from orthoseg.analysis.groups import analyze_groups
from orthoseg.analysis.heights import add_plant_heights
from orthoseg.analysis.plants import fill_classes, read_plants
from orthoseg.analysis.plots import PlotEvidence, analyze_plots
from orthoseg.analysis.quadrats import analyze_quadrats
from orthoseg.analysis.reliability import judge_survey
from orthoseg.analysis.results import Results
from orthoseg.analysis.stand import describe_sites, find_plant_sites, sowing_by_spacing, stand_rate
from orthoseg.analysis.traits import warn_of_lost_colours
from orthoseg.analysis.vigour import add_vigour
from orthoseg.analysis.weeds import map_weeds
from orthoseg.analysis.weights import weigh_plants
from orthoseg.inputs.survey_inputs import chosen_classes
from orthoseg.measure.hotspots import find_hotspots
from orthoseg.measure.maps import default_cell_size_m, make_maps
from orthoseg.measure.patches import suggest_patches
from orthoseg.measure.pattern import describe_pattern
from orthoseg.measure.results import Floats, Maps, Pattern, Stand
from orthoseg.measure.weight_totals import with_true_count, without_intervals
from orthoseg.mosaic.reader import Mosaic
from orthoseg.notices import Notice, collecting, notify
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.progress import Progress, silent
from orthoseg.survey.columns import derived_among
from orthoseg.survey.counting import Rules, within
from orthoseg.survey.record import Survey
from orthoseg.survey.verification import checked_ground
from orthoseg.survey.verification import read as read_verification


def analyze_survey(
    survey: Survey,
    options: AnalysisOptions,
    mosaic: Mosaic | None,
    name: str,
    progress: Progress = silent,
) -> Results:
    """Work everything out afresh from the outlines. The survey is only read."""
    with collecting() as notices:
        notices += [Notice("detection.earlier", text) for text in survey.manifest.warnings]
        rules = Rules.of(survey, options)
        results = _analyze(Context(survey, options, mosaic, rules.ground, progress), rules, name)
    return replace(results, notices=tuple(notices))


def _analyze(context: Context, rules: Rules, name: str) -> Results:
    survey, options, ground = context.survey, context.options, context.ground
    footprint = rules.footprint
    plots = survey.features("plots", "polygons") if options.plots else None
    plot_shapes = np.empty(0, object) if plots is None else plots.geometry.to_numpy()

    table = read_plants(context, plot_shapes)
    plants, has_plants = table.plants, survey.subject == "plants"
    classes = chosen_classes(options, table.classes)
    fill_classes(context, table, classes)
    plants["excluded_by"] = rules.excluded_by(plants, classes)
    sown_ground = within(footprint, shapely.union_all(plot_shapes) if len(plot_shapes) else None)
    sites = find_plant_sites(context, plants, rules.imaged, sown_ground) if has_plants else None
    counted = plants["counted"] = plants["excluded_by"].isna()
    xy, count = plants.loc[counted, ["x", "y"]].to_numpy(), int(counted.sum())
    add_plant_heights(context, plants)
    foliage = measure_foliage(context, plants)
    warn_of_lost_colours(context)

    quadrats, check = analyze_quadrats(context, rules, plants) if options.quadrats else (None, None)
    verification = read_verification(survey, rules)
    verified = verification.count if verification else None
    if verification and (verification.stale or verification.lost or verification.skipped):
        notify("sample.unused", verification.advice)
    true_count = verified or (check.corrected_count if check else None)
    checked = checked_ground(survey)
    reliability = judge_survey(context, plants, footprint, checked, true_count)
    in_doubt = bool(reliability.reasons)
    weighed, dry_weight = weigh_plants(context, table)
    if dry_weight and true_count and count:
        dry_weight = with_true_count(dry_weight, weighed, true_count, count)
    if dry_weight and in_doubt:
        dry_weight = without_intervals(dry_weight)
    sowing, plot_classes, closed = None, None, np.zeros(0, bool)
    if plots is not None:
        evidence = PlotEvidence(weighed, sites, reliability, foliage.by_plot(plot_shapes))
        results = analyze_plots(context, plots, table, footprint, evidence)
        plots, plot_classes, plants["plot_id"] = results.plots, results.by_class, results.plot_ids
        sowing, closed = results.sowing, results.closed
    stand = describe_sites(context, sites, plots, reliability.reasons)
    sowing = sowing or sowing_by_spacing(context, sites, stand, plants)
    if has_plants:
        add_vigour(context, plants, rules.imaged, plots, reliability.reasons, closed)
        outlined = plants[~plants["added"]].set_index("fid")
        context.updates.columns["plants"] = outlined[derived_among(list(plants), "plants")]

    maps, hotspots = _map(context, plants[counted], footprint, stand)
    on_ground = ground.to_ground(footprint)
    by_class = plants.loc[counted, "class"].value_counts()
    return Results(
        name=name,
        crs=survey.crs,
        manifest=survey.manifest,
        options=options,
        updates=context.updates,
        plants=plants.drop(columns=["fid", "on"]),
        outlines=survey.outlines,
        footprint=footprint,
        count=count,
        count_by_class={name: int(by_class.get(name, 0)) for name in classes or table.classes},
        excluded={rule: int(n) for rule, n in plants["excluded_by"].value_counts().items()},
        surveyed_area_m2=on_ground.area,
        canopy_area_m2=float(plants.loc[counted, "area_m2"].sum()),
        maps=maps,
        hotspots=hotspots,
        patches=suggest_patches(
            plants, survey.manifest.model.score_threshold, footprint, checked, ground
        ),
        pattern=_pattern(ground.points_to_ground(xy), on_ground, stand) if has_plants else None,
        stand=stand,
        stand_rate=stand_rate(sowing, verification, in_doubt=in_doubt),
        verification=verification,
        plots=plots,
        plots_by_class=plot_classes,
        groups=analyze_groups(plots, options.group_by),
        weeds=map_weeds(context, rules, plants, reliability.reasons, in_rows=stand is not None),
        quadrats=quadrats,
        count_check=check,
        dry_weight=dry_weight,
        leaves=foliage.finish(plots),
        severity=foliage.severity,
        doubts=reliability.reasons,
    )


def _map(
    context: Context, counted: pd.DataFrame, footprint: shapely.Geometry, stand: Stand | None
) -> tuple[Maps, GeoDataFrame]:
    """The maps and the hotspots."""
    context.progress("Mapping", 0, 1)
    ground, period_m = context.ground, stand.period_m if stand else 0.0
    natural_m = default_cell_size_m(footprint, ground, len(counted), period_m)
    maps = tested = make_maps(
        counted, footprint, ground, context.options.cell_size_m or natural_m, period_m
    )
    if maps.cell_size_m < natural_m:
        # Cells that hold under a few plants would turn chance pairs into hotspots.
        tested = make_maps(counted, footprint, ground, natural_m, period_m)
    return maps, find_hotspots(tested, context.survey.crs)


def _pattern(xy_m: Floats, window_m: shapely.Geometry, stand: Stand | None) -> Pattern | None:
    """Rows are close along and far across, which the nearest neighbour may take for anything."""
    pattern = describe_pattern(xy_m, window_m)
    is_planted = stand is not None and stand.plants_in_rows >= len(xy_m) / 2
    return replace(pattern, verdict="in rows") if pattern and is_planted else pattern
