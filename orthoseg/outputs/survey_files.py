"""A survey's results, into its own layers and into the files beside it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from orthoseg.analysis.results import Results
from orthoseg.inputs.saved_fit import FIT_FILE, fit_record
from orthoseg.json_file import write_json
from orthoseg.mosaic.joined import JOINED_FILE
from orthoseg.mosaic.reader import Mosaic
from orthoseg.outputs.indices import MAP_FILES, write_index_maps
from orthoseg.outputs.leaf_files import write_grades
from orthoseg.outputs.overview import write_overview
from orthoseg.outputs.qgis.project import write_project
from orthoseg.outputs.qgis.styles import add_styles
from orthoseg.outputs.rasters import WEED_MAPS, keep_maps, write_maps, write_weed_maps
from orthoseg.outputs.report.survey import write_report
from orthoseg.outputs.summary import summarise
from orthoseg.outputs.survey_exports import write_exports
from orthoseg.outputs.vigour import weak_points
from orthoseg.outputs.written import SUMMARY_FILE
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.columns import columns_from
from orthoseg.survey.missing import save_missing
from orthoseg.survey.record import Survey


def write_layers(survey: Survey, results: Results) -> None:
    updates, stand = results.updates, results.stand
    for layer, chunks in updates.traits.items():
        for traits in chunks:
            survey.set_columns(layer, traits, keep=survey.derived_columns(layer))
    for layer, values in updates.columns.items():
        survey.set_columns(layer, values, keep=columns_from("traits", "plants"))
    if updates.classes is not None:
        with gpkg.connect(survey.path) as database:
            gpkg.update_columns(database, survey.subject, updates.classes.to_frame("class"))
    survey.add_editing_layers()
    survey.put("rows", stand.rows if stand else None, "LineString")
    survey.put("gaps", stand.gaps if stand else None, "LineString")
    save_missing(survey, stand.missing if stand else None, updates.site_looks)
    survey.put("weak_plants", weak if len(weak := weak_points(results)) else None, "Point")
    survey.put("hotspots", results.hotspots, "Polygon")
    survey.put("suggested_patches", results.patches, "Polygon")
    survey.put("group_means", results.groups.table if results.groups else None)
    survey.save(**updates.manifest)


def write_files(
    survey: Survey,
    results: Results,
    mosaic: Mosaic | None,
    home: Path,
    started: float,
    name_for: Callable[[str], str],
) -> dict[str, Any]:
    """Into the survey's staging folder, which will become `home`. Returns the summary."""
    folder = survey.path.parent
    write_maps(results.maps, results.crs, folder, results.weight_name)
    if mosaic:
        write_index_maps(mosaic, results.footprint, folder)
        _write_weeds(survey, results, folder)
    else:
        keep_maps([*MAP_FILES.values(), *WEED_MAPS], home, folder, name_for)
    write_exports(survey, results, folder)
    if results.dry_weight and results.options.harvest:
        write_json(fit_record(results.dry_weight.models), folder / FIT_FILE)
    if results.leaves:
        write_grades(results.leaves, folder)
    reporting = time.perf_counter()
    write_report(results, mosaic, folder / "report.html")
    write_overview(mosaic, folder)
    timings = {**survey.manifest.timings_s, "report": round(time.perf_counter() - reporting, 3)}
    add_styles(survey.path)
    if mosaic and mosaic.joined:
        (folder / JOINED_FILE).write_text(mosaic.joined.vrt(home.resolve()), encoding="utf-8")
    write_project(folder, results, mosaic, home, name_for)
    summary = summarise(results) | {
        "timings_s": timings | {"analysis": round(time.perf_counter() - started, 3)},
    }
    return write_json(summary, folder / SUMMARY_FILE)


def _write_weeds(survey: Survey, results: Results, folder: Path) -> None:
    weeds = results.weeds
    survey.put("spray_zones", weeds.zones if weeds else None, "Polygon")
    if weeds:
        write_weed_maps(weeds.maps, results.crs, folder)
