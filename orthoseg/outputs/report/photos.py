"""The report on photos."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from orthoseg.analysis.photos import PhotoResults
from orthoseg.outputs.heading import Heading
from orthoseg.outputs.report import marks, tables
from orthoseg.outputs.report.answer import count_clause, why_in_doubt
from orthoseg.outputs.report.closing import file_name, leaf_advice, method_facts
from orthoseg.outputs.report.foliage import PIXELS, area_column, leaf_section, severity_table
from orthoseg.outputs.report.numbers import AREA, LENGTH, Units, counted
from orthoseg.outputs.report.overlay import Rgb, resized
from orthoseg.outputs.report.page import write_page
from orthoseg.survey.photos import PhotoManifest
from orthoseg.units import sized

_PICTURED = 12
_PICTURE_PX = 700
_COLUMNS = {
    "lgci": ("LGCI", 3),
    "lesion_count": ("Lesions", 0),
    "diseased_percent": ("Diseased, of the photo (%)", 1),
    "plants_diseased_percent": ("Of its plants (%)", 1),
    "leaves_diseased_percent": ("Of its leaves (%)", 1),
}


class Gallery:
    """Keeps the overlays of a dozen photos, evenly spread, so that none is there for its looks."""

    def __init__(self, names: Sequence[str]) -> None:
        self._chosen = {names[at] for at in np.linspace(0, len(names) - 1, _PICTURED).astype(int)}
        self.urls: dict[str, str] = {}

    def offer(self, name: str, picture: Rgb) -> None:
        if name in self._chosen:
            self.urls[name] = marks.jpeg(resized(picture, _PICTURE_PX)[0])


def write_photo_report(
    manifest: PhotoManifest, results: PhotoResults, gallery: Gallery, path: Path
) -> None:
    length, area = (LENGTH, AREA) if manifest.pixel_size_m else PIXELS
    where = f"in {counted(len(manifest.photos), 'photos')}"
    doubt = why_in_doubt(results.doubts or ())
    write_page(
        "photos.html",
        path,
        manifest=manifest,
        results=results,
        heading=Heading.of(manifest.analysis, manifest.logo, file_name(manifest.source)),
        answer=f"{count_clause(results.count, manifest.subject, where, in_doubt=bool(doubt))}.",
        doubt=doubt,
        facts=[],
        advice=[
            "The folder overlays has every photo with its outlines.",
            *leaf_advice(results.leaves),
        ],
        today=date.today(),
        things=manifest.subject,
        gallery=gallery.urls,
        foliage=results.leaves and leaf_section(results.leaves, length, area),
        severity=[(each, severity_table(each)) for each in results.severity],
        photo_table=_photo_table(results.tables["photos"].convert_dtypes(), area),
        **method_facts(manifest.models, manifest.scale_options | manifest.analysis),
    )


def _photo_table(photos: pd.DataFrame, area: Units) -> tables.Table:
    shown = photos.iloc[: tables.MAX_ROWS]
    columns = [tables.text_column("Photo", shown["photo"])]
    if (canopy := sized(shown, "canopy_area_m2")) in shown:
        columns += tables.count_columns("Plants", shown)
        columns.append(area_column("Plant area", shown[canopy], area))
    if "leaf_count" in shown:
        columns.append(tables.number_column("Leaves", shown["leaf_count"], 0))
        columns.append(area_column("Leaf area", shown[sized(shown, "leaf_area_m2")], area))
    columns += [
        tables.number_column(title, shown[name], places)
        for name, (title, places) in _COLUMNS.items()
        if tables.has_values(shown, name)
    ]
    return tables.Table(columns, len(photos) - len(shown))
