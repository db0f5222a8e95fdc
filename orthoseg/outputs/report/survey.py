"""A survey's report: one page for a client, that works offline and prints well."""

from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from orthoseg import palette
from orthoseg.analysis.results import Results
from orthoseg.measure.doubts import CLOSED
from orthoseg.measure.indices import TITLES, leading_index
from orthoseg.mosaic.reader import Mosaic
from orthoseg.outputs.heading import survey_heading
from orthoseg.outputs.report import survey_charts as charts
from orthoseg.outputs.report import tables
from orthoseg.outputs.report.answer import answer, topics, why_in_doubt
from orthoseg.outputs.report.closeups import closeups
from orthoseg.outputs.report.closing import method_facts, survey_advice, survey_facts
from orthoseg.outputs.report.foliage import leaf_section, severity_table
from orthoseg.outputs.report.groups import ranking
from orthoseg.outputs.report.marks import Mark
from orthoseg.outputs.report.missing import missing_section
from orthoseg.outputs.report.numbers import AREA, LENGTH, singular
from orthoseg.outputs.report.page import write_page
from orthoseg.outputs.report.plant_map import PlantMap
from orthoseg.outputs.report.sheet import Map, photo_url
from orthoseg.outputs.report.survey_maps import SurveyMaps
from orthoseg.outputs.report.vigour import vigour_section

_FEWEST_TO_MAP = 10
"""Plants. Fewer have no density or spread of sizes to speak of."""


def write_report(results: Results, mosaic: Mosaic | None, path: Path) -> None:
    """Write the page. Without the mosaic, its maps lie on plain ground."""
    maps, heading = SurveyMaps(results, mosaic), survey_heading(results, mosaic)
    plant_map, vigour = PlantMap(maps), vigour_section(maps, path.parent)
    main_map, main_caption = plant_map.draw()
    counted = results.plants[results.plants["counted"]]
    # In a closed canopy an outline is no plant, and its size and place mean nothing.
    describes_plants = results.count >= _FEWEST_TO_MAP and CLOSED not in results.doubts
    sections = {
        "groups": results.groups and ranking(results.groups, results.weight_name),
        "lesions": [(each, severity_table(each)) for each in results.severity],
        "weight": results.dry_weight and _weight(maps),
        "leaves": results.leaves and leaf_section(results.leaves),
        "plots": results.plots is not None and _plots(maps),
        "missing": missing_section(maps),
        "weeds": _weeds(maps),
        "vigour": (vigour.weak or vigour.ndvi_map) and vigour,
        "density": describes_plants and _density(maps),
        "sizes": describes_plants and results.subject == "plants" and _sizes(counted),
    }
    write_page(
        "survey.html",
        path,
        results=results,
        today=date.today(),
        heading=heading,
        answer=answer(results),
        doubt=why_in_doubt(results.doubts),
        is_closed=CLOSED in results.doubts,
        things=results.subject,
        thing=singular(results.subject),
        photo=maps.photo and photo_url(maps.photo),
        main_map=main_map,
        main_caption=main_caption,
        added=int(counted["added"].sum()),
        class_table=tables.class_table(results),
        sections={name: sections[name] for name in (*topics(results), "sizes") if sections[name]},
        ranked=vigour.ranked,
        closeups=closeups(plant_map),
        check_map=maps.checks(),
        quadrat_chart=results.count_check and charts.quadrat_chart(results.quadrats),
        ripley_chart=describes_plants and results.pattern and charts.ripley_chart(results.pattern),
        facts=survey_facts(maps),
        advice=list(survey_advice(results, heading)),
        **method_facts(results.models, results.options.stored()),
    )


def _weight(maps: SurveyMaps) -> dict[str, Any]:
    results, grids = maps.results, maps.results.maps
    models = results.dry_weight.models if results.dry_weight else ()
    drawn, title = None, results.weight_name.capitalize()
    if grids.yield_g_per_m2 is not None:
        drawn = maps.grid(title, grids, grids.yield_g_per_m2, "g per m²", palette.YIELD)
    return {"map": drawn, "fits": [(m, charts.regression_chart(m)) for m in models if m.fit]}


def _plots(maps: SurveyMaps) -> dict[str, Any]:
    """The first map is by green cover where most counts are in doubt, else by weight or density."""
    results = maps.results
    plots: Any = results.plots
    things, weight = results.subject, results.weight_name
    in_doubt, by_pixels = tables.unreliable_counts(plots), tables.mostly_unreliable(plots)
    if by_pixels and tables.has_values(plots, "green_cover_percent"):
        first = maps.plots("green_cover_percent", "Green cover", "% of the plot", palette.COVER)
    elif tables.has_values(plots, "dry_weight_g"):
        first = maps.plots("dry_weight_g", weight.capitalize(), "g per plot", palette.YIELD)
    else:
        first = maps.plots("density_per_m2", "Density", f"{things} per m²", palette.DENSITY)
    titles = {"lgci": "LGCI"} | {n: TITLES[n] for n in [leading_index(plots.columns)] if n}
    others = [
        maps.plots(name, title, title, palette.VIGOUR)
        for name, title in titles.items()
        # VARI adds little to a sound count, and much where there is none.
        if tables.has_values(plots, name) and (name != "vari" or by_pixels)
    ]
    table = tables.plot_table(plots, things, weight)
    return {"maps": [first, *others], "table": table, "has_unreliable": in_doubt.any()}


def _weeds(maps: SurveyMaps) -> list[Map]:
    if not (weeds := maps.results.weeds):
        return []
    grids = weeds.maps
    cover = maps.grid("Weed cover", grids, grids.cover_percent, "% of the ground", palette.WEEDS)
    drawn = [cover]
    if weeds.plants:
        drawn.append(maps.density("Weed density", grids, "weeds", palette.WEEDS))
    if len(weeds.zones) and maps.results.options.weed_level is not None:
        look = Mark("", palette.SPRAY, 2, fill=palette.SPRAY, opacity=0.45, shape="area")
        zones = maps.sheet.draw(weeds.zones.geometry, replace(look, legend="spray here"))
        drawn.insert(0, maps.over_photo("Where to spray", [zones]))
    return drawn


def _density(maps: SurveyMaps) -> list[Map]:
    grids = maps.results.maps
    density = maps.density("Density", grids, maps.results.subject, palette.DENSITY)
    cover = maps.grid("Canopy cover", grids, grids.cover_percent, "% of the ground", palette.COVER)
    return [drawn for drawn in (density, maps.hotspots(), cover) if drawn]


def _sizes(counted: Any) -> dict[str, Any] | None:
    drawn = [
        charts.size_histogram("Length", counted["length_m"], LENGTH),
        charts.size_histogram("Area", counted["area_m2"], AREA),
    ]
    return {"charts": drawn, "table": tables.size_table(counted)} if all(drawn) else None
