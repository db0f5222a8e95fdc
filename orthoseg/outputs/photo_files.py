"""The files that photos give: overlays, COCO results, tables, the report and the summary."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import pandas as pd

from orthoseg.analysis.photos import PhotoResults
from orthoseg.datasets.coco import coco_document
from orthoseg.datasets.records import LabelledImage, LabelSet
from orthoseg.inputs.photo_folder import OVERLAY_ENDING
from orthoseg.json_file import write_json
from orthoseg.outputs.exports import write_csv
from orthoseg.outputs.leaf_files import write_grades
from orthoseg.outputs.publish import OVERLAYS
from orthoseg.outputs.report.overlay import Rgb, overlay
from orthoseg.outputs.report.photos import Gallery, write_photo_report
from orthoseg.outputs.summary import summarise_photos
from orthoseg.outputs.workbook import WORKBOOK_FILE, Sheet, write_workbook
from orthoseg.outputs.written import SUMMARY_FILE
from orthoseg.progress import Progress
from orthoseg.segment.as_label import label_of
from orthoseg.segment.protocol import Instance
from orthoseg.stitch.outline import outlines_of
from orthoseg.survey.columns import ID_COLUMNS
from orthoseg.survey.photos import MANIFEST_FILE, PhotoSurvey
from orthoseg.text import free_name


def write_photo_files(
    survey: PhotoSurvey,
    results: PhotoResults,
    searched: Sequence[str],
    folder: Path,
    started: float,
    progress: Progress,
) -> dict[str, Any]:
    """Fill `folder`, a photo at a time so that many fit in memory. Returns the summary."""
    manifest, tables, overlays = survey.manifest, results.tables, []
    gallery, taken = Gallery(list(manifest.photos)), defaultdict[str, list[str]](list)
    coco = {layer: coco_document(LabelSet(m.classes, ())) for layer, m in manifest.models.items()}
    positions = {layer: tables[layer].groupby("photo").indices for layer in coco}
    for done, name in enumerate(manifest.photos):
        progress("Drawing the photos", done, len(manifest.photos))
        rgb, found = survey.photo(name).rgb, survey.detections(name)
        rows = {layer: tables[layer].iloc[positions[layer].get(name, [])] for layer in coco}
        outlines = {layer: outlines_of(instances) for layer, instances in found.items()}
        picture = overlay(rgb, outlines, rows[manifest.subject]["counted"].to_numpy())
        overlays.append(_save_overlay(picture, name, taken, folder))
        gallery.offer(name, picture)
        for layer, document in coco.items():
            image = _labelled(name, rgb, found[layer], rows[layer])
            _append(document, coco_document(LabelSet(manifest.models[layer].classes, (image,))))
    written = {}
    for layer, document in coco.items():
        (folder / f"{layer}_coco.json").write_text(json.dumps(document), "utf-8")
        table = tables[layer].rename(columns={"x": "x_px", "y": "y_px"})
        written[layer] = table.round({"x_px": 1, "y_px": 1})
    failed = pd.DataFrame(list(manifest.failed.items()), columns=["photo", "error"], dtype=object)
    photos = tables["photos"].assign(overlay=overlays).convert_dtypes()
    written = {"photos": pd.concat([photos, failed]), **written}
    for name, table in written.items():
        write_csv(table, folder / f"{name}.csv")
    if "xlsx" in manifest.analysis.get("formats", ()):
        sheets = (Sheet(name, [table], name) for name, table in written.items())
        write_workbook(sheets, folder / WORKBOOK_FILE)
    if results.leaves:
        write_grades(results.leaves, folder)
    write_photo_report(manifest, results, gallery, folder / "report.html")
    write_json(asdict(manifest), folder / MANIFEST_FILE)
    summary = summarise_photos(manifest, results) | {
        "searched": searched,
        "timings_s": {"total": round(time.perf_counter() - started, 3)},
    }
    return write_json(summary, folder / SUMMARY_FILE)


def _save_overlay(picture: Rgb, name: str, taken: Mapping[str, list[str]], folder: Path) -> str:
    """Returns its path within the folder. `a.jpg` and `a.png` get one each."""
    stem = str(PurePosixPath(name).with_suffix(""))
    alike = taken[stem.casefold()]
    alike.append(free_name(stem, alike, PurePosixPath(name).suffix[1:]))
    path = folder / OVERLAYS / f"{alike[-1]}{OVERLAY_ENDING}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".jpg", picture[..., ::-1])[1].tobytes())
    return path.relative_to(folder).as_posix()


def _labelled(name: str, rgb: Rgb, found: Sequence[Instance], rows: pd.DataFrame) -> LabelledImage:
    """With what counts, under the ids that it has in the tables."""
    labels = []
    records = rows.filter([*ID_COLUMNS.values(), "counted"]).to_dict("records")
    for label, row in zip(map(label_of, found), records, strict=True):
        if row.pop("counted", True):
            ids = {key: int(number) for key, number in row.items() if pd.notna(number)}
            labels.append(replace(label, attributes={**label.attributes, **ids}))
    return LabelledImage(name, rgb.shape[1], rgb.shape[0], b"", tuple(labels))


def _append(document: dict[str, Any], of_one_image: Mapping[str, Any]) -> None:
    image_id, before = len(document["images"]) + 1, len(document["annotations"])
    document["images"].append(of_one_image["images"][0] | {"id": image_id})
    document["annotations"] += [
        entry | {"id": before + entry["id"], "image_id": image_id}
        for entry in of_one_image["annotations"]
    ]
