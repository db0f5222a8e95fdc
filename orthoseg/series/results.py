"""What a batch's surveys found, as its tables and its report."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from geopandas import GeoDataFrame

from orthoseg.errors import OrthosegError
from orthoseg.inputs.lgci_scale import SCALE_FILE
from orthoseg.measure.doubts import in_words
from orthoseg.mosaic.reader import Mosaic
from orthoseg.mosaic.reference import MosaicRef
from orthoseg.mosaic.view import Pixels
from orthoseg.notices import notify
from orthoseg.outputs.batch_files import flight_row, group_table, plot_table, write_batch_tables
from orthoseg.outputs.heading import Heading
from orthoseg.outputs.publication import Publication
from orthoseg.outputs.publish import WORK_FOLDER, staging_folder
from orthoseg.outputs.report.batch import (
    PICTURE_ASPECT,
    share_a_scale,
    write_batch_report,
)
from orthoseg.outputs.report.flights import Surveyed
from orthoseg.outputs.report.sheet import Sheet
from orthoseg.outputs.report.tracks import Section
from orthoseg.outputs.written import SUMMARY_FILE
from orthoseg.series.flights import Flight
from orthoseg.series.ledger import digest
from orthoseg.survey.record import SURVEY_FILE, Survey
from orthoseg.text import free_name, some

REPORT_FILE, SURVEYS_FILE, PLOTS_FILE = "report.html", "surveys.csv", "plots.csv"
_PICTURE_PX = 700
_MODELS = ("model", "leaf_model", "lesion_model")
_STANDING = {"survival_percent": "standing_percent"}
"""A survey's survival is the share of its sites that hold a plant. A batch's is from the tracks."""
_RECORD_FILE = ".batch_written.json"


def failed(flight: Flight, error: str) -> Surveyed:
    return Surveyed({"site": flight.site, "date": flight.day, "error": error})


def gather(
    flight: Flight, folder: Path, pictures: Path | None, alignment: Mapping[str, Any]
) -> Surveyed:
    """A finished survey. `pictures` is the file that keeps its pictures, if it gets any."""
    survey = Survey(folder / SURVEY_FILE)
    summary = json.loads((folder / SUMMARY_FILE).read_text(encoding="utf-8"))
    plots = survey.features("plots", "polygons") if "plots" in summary else None
    lines = filter(None, [summary["model"].get("note"), *summary["warnings"]])
    warnings = [line for line in lines if line not in summary.get("file_warnings", ())]
    if not flight.mosaic.exists():
        warnings.append(f"{flight.mosaic.name} is no longer there, so its survey was kept.")
    shown = _pictures(survey.manifest.mosaic.at(flight.mosaic), plots, pictures) if pictures else []
    figures = _figures(flight, folder, summary, alignment) | _foliage(folder, summary)
    groups = survey.table("group_means") if "groups" in summary else None
    if plots is not None and "survival_percent" in survey.derived_columns("plots"):
        own = {"standing_percent": free_name("standing_percent", plots.columns, "input")}
        plots = plots.rename(columns=own | _STANDING)
        groups = None if groups is None else groups.replace({"trait": _STANDING})
    has_workbook = "xlsx" in survey.manifest.analysis.get("formats", ())
    return Surveyed(
        figures, warnings, plots, survey.crs, shown, survey.subject, groups, has_workbook
    )


def _foliage(folder: Path, summary: Mapping[str, Any]) -> dict[str, Any]:
    """Flights whose `lgci_scale` is the same have scores that compare."""
    figures = {}
    if leaves := summary.get("leaves"):
        figures = {"leaf_count": leaves["count"], "leaf_area_m2": leaves["leaf_area_m2"]}
        if leaves["scored"] and (folder / SCALE_FILE).is_file():
            scale = json.loads((folder / SCALE_FILE).read_text(encoding="utf-8"))
            figures |= {"lgci": leaves["mean_lgci"], "lgci_scale": f"scale-{digest(scale)[:6]}"}
    if severity := summary.get("severity"):
        whole = severity[summary["model"]["subject"]]
        figures |= {name: whole[name] for name in ("lesion_count", "diseased_percent")}
    return figures


def warn_of_lgci_scales(results: Sequence[Surveyed]) -> None:
    if not share_a_scale(results):
        notify(
            "batch.lgci_scales",
            "The flights' LGCI are on different scales, and do not compare. Give the latest "
            f"flight's {SCALE_FILE} as --lgci-scale: the network will not run again.",
        )


def warn_of_weights(results: Sequence[Surveyed]) -> None:
    """Where one site, or one model's name, has counts by several sets of weights."""
    done = [result.figures for result in results if not result.figures["error"]]
    table = pd.DataFrame(done, columns=["site", "date", "model", "model_weights"])
    kinds = [table.groupby(by)["model_weights"].transform("nunique") for by in ("site", "model")]
    sets = []
    for names, its in table[np.maximum(*kinds) > 1].groupby(["model", "model_weights"], sort=False):
        titles = (f"{row.site} {row.date or ''}".strip() for row in its.itertuples())
        sets.append(f"{' '.join(names)} ({some(titles, 3)})")
    if sets:
        notify(
            "batch.weights",
            f"The flights were counted by different weights of the model: {'; '.join(sets)}. Part "
            "of a difference between them may be the model's. With one model, --overwrite counts "
            "them all again, and keeps a backup of edited surveys.",
        )


def _figures(
    flight: Flight, folder: Path, summary: Mapping[str, Any], alignment: Mapping[str, Any]
) -> dict[str, Any]:
    hectares = summary["surveyed_area_m2"] / 1e4
    corrected = summary.get("quadrats", {}).get("corrected_count") or {}
    verified = summary.get("verified_count") or {}
    weights = summary.get("yield_kg", {})
    weight = weights.get("by_regression") or weights.get("by_mean_weight") or {}
    return {
        "site": flight.site,
        "date": flight.day,
        "count": summary["count"],
        "verified_count": verified.get("estimate"),
        "verified_count_low": verified.get("low"),
        "verified_count_high": verified.get("high"),
        "count_reliable": summary["count_reliable"],
        "count_doubt": in_words(summary.get("count_doubts", ())),
        "corrected_count": corrected.get("estimate"),
        "corrected_count_low": corrected.get("low"),
        "corrected_count_high": corrected.get("high"),
        "surveyed_area_m2": summary["surveyed_area_m2"],
        "plants_per_ha": summary["density_per_m2"] * 1e4,
        "cover_percent": 100 * summary["canopy_area_m2"] / summary["surveyed_area_m2"],
        "emergence_percent": summary["emergence_percent"],
        "standing_percent": (summary.get("stand_percent") or {}).get("estimate"),
        "missing_plants": (summary.get("rows") or {}).get("missing_plants"),
        "weight_kind": summary.get("harvest", {}).get("weight", "dry weight") if weight else None,
        "dry_weight_kg": weight.get("estimate"),
        "dry_weight_low_kg": weight.get("low"),
        "dry_weight_high_kg": weight.get("high"),
        "dry_weight_kg_per_ha": weight["estimate"] / hectares if weight else None,
        "resolution_m": summary["settings"]["resolution_m"],
        **alignment,
        "model": summary["model"]["name"],
        "model_weights": "+".join(
            summary[key]["fingerprint"][:8] for key in _MODELS if key in summary
        ),
        "survey": folder.name,
        "error": None,
    }


def _pictures(reference: MosaicRef, plots: GeoDataFrame | None, kept: Path) -> list[Pixels]:
    """Kept between runs, because an overview can mean decoding the whole mosaic."""
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(kept) as file:
        arrays = list(file.values())
        return [
            Pixels(rgb, valid, Affine(*numbers))
            for rgb, valid, numbers in zip(arrays[::3], arrays[1::3], arrays[2::3], strict=True)
        ]
    try:
        with reference.open() as mosaic:
            pictures = [mosaic.picture(bounds, _PICTURE_PX) for bounds in _views(mosaic, plots)]
    except OrthosegError:
        return []
    kept.parent.mkdir(exist_ok=True)
    np.savez_compressed(kept, *(a for p in pictures for a in (p.rgb, p.valid, p.transform[:6])))
    return pictures


def _views(mosaic: Mosaic, plots: GeoDataFrame | None) -> list[Sequence[float]]:
    """All imaged plots, then the one in their middle, where a small drift shows."""
    imaged = None if plots is None else plots.geometry[plots["count"].notna()]
    if imaged is None or imaged.empty:
        return [mosaic.bounds]
    shapes, whole = imaged.to_numpy(), shapely.box(*imaged.total_bounds)
    # The first of those about as near, so that drift does not change the plot from date to date.
    distances = shapely.distance(shapely.centroid(shapes), whole.centroid)
    middle = shapes[np.argmax(distances <= 1.2 * distances.min() + 1e-3 * whole.length)]
    grown = (shapely.affinity.scale(whole, 1.1, 1.1), shapely.affinity.scale(middle, 1.4, 1.4))
    aspects = PICTURE_ASPECT, PICTURE_ASPECT
    return [Sheet(mosaic.ground, shape.bounds, aspects).bounds for shape in grown]


def _survey_table(flights: Sequence[Flight], results: Sequence[Surveyed]) -> pd.DataFrame:
    """One row per flight: its figures or its error, and the manifest's other cells."""
    table = pd.DataFrame([flight_row(result.figures) for result in results])
    table["error"] = table.pop("error")
    table.insert(2, "mosaic", [str(flight.mosaic) for flight in flights])
    for name, cells in pd.DataFrame([flight.columns for flight in flights]).items():
        table[free_name(str(name), table.columns, "input")] = cells
    return table


def write_results(
    publication: Publication,
    flights: Sequence[Flight],
    results: Sequence[Surveyed],
    tracked: Mapping[str, Section],
    notes: Sequence[str],
    heading: Heading,
) -> None:
    staging = publication.staging
    write_batch_report(heading, results, notes, staging / REPORT_FILE, tracked)
    tables = {
        "surveys": _survey_table(flights, results),
        "groups": group_table([(result.figures, result.groups) for result in results]),
        "plots": plot_table([(result.figures, result.plots) for result in results]),
    }
    write_batch_tables(tables, staging, as_workbook=any(result.has_workbook for result in results))
    publication.publish()


@contextmanager
def publishing(home: Path, inputs: Sequence[Path]) -> Iterator[Publication]:
    with staging_folder(home / WORK_FOLDER) as staging:
        earlier = REPORT_FILE, SURVEYS_FILE, PLOTS_FILE
        yield Publication(staging, home, inputs, record=_RECORD_FILE, unrecorded=earlier)
