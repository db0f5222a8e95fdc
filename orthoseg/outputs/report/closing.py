"""A report's closing section, for the operator: what it was made with, and what to do next."""

from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

from orthoseg.analysis.results import Results
from orthoseg.measure.results import Leaves
from orthoseg.measure.selection import OTHER_PLANT
from orthoseg.options.surveys import RunOptions
from orthoseg.outputs.heading import Heading
from orthoseg.outputs.report.numbers import LENGTH, fixed, quantity
from orthoseg.outputs.report.survey_maps import SurveyMaps
from orthoseg.survey.manifest import ModelRecord

_EXCLUDED = {
    OTHER_PLANT: "other plants (--count-all counts them)",
    "rows": "outside the rows",
    "size": "below the minimum size",
    "score": "below the minimum score",
    "class": "of other classes",
    "boundary": "outside the boundary",
    "off the mosaic": "off the mosaic",
    "no shape": "without a shape",
    "refined": "rejected after learning from corrections",
    "outlined": "points on plants that already have an outline",
}


def method_facts(models: Mapping[str, ModelRecord], options: Mapping[str, Any]) -> dict[str, Any]:
    """What a report was made with. Files go by name only, since reports are handed on."""
    titles = {"leaves": "Leaf model", "lesions": "Lesion model", next(iter(models)): "Model"}
    typed = []
    for name, value in options.items():
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else file_name(value)
        if value is not False and name != "title":
            typed.append((f"--{RunOptions.typed(name)}", "" if value is True else text))
    named = [(titles[n], file_name(m.name), m.fingerprint, m.note) for n, m in models.items()]
    return {"models": named, "options": typed}


def file_name(value: object) -> str:
    # A survey made on one system may be analysed on another, and this class reads both.
    path = PureWindowsPath(str(value))
    return path.name if path.root else str(value)


def survey_facts(maps: SurveyMaps) -> list[tuple[str, str]]:
    results = maps.results
    run, stand = results.manifest.settings, results.stand
    pixels = {
        "in the mosaic": results.manifest.mosaic.native_resolution_m,
        "as the model saw it": run.resolution_m,
        "on this page": maps.photo_pixel_m,
    }
    facts = {
        "Mosaic": file_name(results.manifest.mosaic.path),
        "Coordinates": results.crs.name,
        "Pixels": ", ".join(f"{quantity(m, LENGTH)} {where}" for where, m in pixels.items() if m),
        "Tiles": run.tile_size_px and f"{run.tile_size_px} px, with a halo of {run.halo_px} px",
        "Found but not counted": ", ".join(
            f"{count:,} {_EXCLUDED.get(rule, f'by {rule}')}"
            for rule, count in results.excluded.items()
            if count
        ),
        "Rows": stand and f"{fixed(stand.bearing_deg)}° from north",
        "Empty places not called missing": stand
        and ", ".join(f"{why} ({count:,})" for why, count in stand.not_missing.items() if count),
    }
    return [(title, str(text)) for title, text in facts.items() if text]


def survey_advice(results: Results, heading: Heading) -> Iterator[str]:
    yield (
        f"To correct the {results.subject}, use orthoseg review. Or edit them in survey.qgs, which "
        "also has a print layout, and run orthoseg analyze."
    )
    if results.verification:
        yield f"The random sample: {results.verification.advice}"
    elif not results.count_check:
        yield "For a count with a 95% interval, check random patches with orthoseg verify."
    if results.stand and not (results.stand_rate or results.doubts or results.options.spacing):
        yield "For the emergence rate, give the sown distance with --spacing."
    if results.weeds and not results.options.boundary:
        yield "Verges and hedges on the mosaic count as weeds. Leave them out with --boundary."
    if results.weeds and results.options.weed_level is None:
        yield "For a map of where to spray, give --weed-level."
    yield from leaf_advice(results.leaves)
    unset = {
        "--title": results.options.title,
        "--flight-date": heading.flown,
        "--logo": heading.logo,
    }
    if flags := [flag for flag, value in unset.items() if not value]:
        yield f"To complete this page's heading, give orthoseg analyze {', '.join(flags)}."


def leaf_advice(leaves: Leaves | None) -> Iterator[str]:
    if leaves and leaves.scale and not leaves.scale_is_saved:
        yield "To score other leaves on this scale, give lgci_scale.json as --lgci-scale."
