"""The automatic resolution: real fields as if flown higher and lower, and what the choice costs."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import shapely

import orthoseg
from benchmarks.pictures import PIXEL_M, Boxes, join_pictures, match_centres
from benchmarks.scoring import EVALUATION, POTATO_FIELD, counted, resampled, survey
from orthoseg.datasets.coco import read_coco
from orthoseg.detect.resolution import choose_view
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.options.detection import DetectionOptions
from orthoseg.segment.loading import load_model

LETTUCE = EVALUATION / "lettuce-trial"
_LETTUCE_PX = 22
_WIDTHS_PX = (14, 20, 28, 56, 80)
_FIELDS = {"citrus": 38, "conifers": 74, "dock": 130, "maize": 40}
"""With the width of a typical label, in pixels."""
_MAIZE_PICTURES = 5


def _field(name: str, scratch: Path) -> tuple[Path, Boxes]:
    if name == "citrus":
        mosaic = EVALUATION / name / "scene7.tif"
        return mosaic, geopandas.read_file(mosaic.with_suffix(".gpkg")).bounds.values
    images = read_coco(EVALUATION / name / "val.json").images
    images = images[:_MAIZE_PICTURES] if name == "maize" else images
    return scratch, np.concatenate(join_pictures(images, scratch)[1])


def fields(folder: Path, resolution: str) -> None:
    print(f"Centre F1 and count, with plants of {_WIDTHS_PX} px")
    for name, typical_px in _FIELDS.items():
        (mosaic, labels), cells = _field(name, folder / "joined.tif"), []
        for width_px in _WIDTHS_PX:
            path = resampled(mosaic, folder / "a.tif", width_px / typical_px)
            centres = counted(survey(path, resolution=resolution)).centroid.values
            tally = match_centres(shapely.get_coordinates(centres), labels, typical_px * PIXEL_M)
            cells.append(f"{tally.f1:.2f}, {tally.predicted / tally.true - 1:+.0%}")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def lettuces(folder: Path) -> None:
    for width_px in (8, 14, 60, 130, 300, 1000):
        path = resampled(LETTUCE / "mosaic.tif", folder / "a.tif", width_px / _LETTUCE_PX)
        result = orthoseg.run(path, folder / str(width_px), plots=LETTUCE / "plots.gpkg")
        plots = geopandas.read_file(result.folder / "survey.gpkg", layer="plots")
        wrong = (plots["count"] - plots["true_count"]).abs().sum()
        seen_px = _LETTUCE_PX * 0.01 / result.summary["settings"]["resolution_m"]
        print(f"{width_px} px lettuces, seen at {seen_px:.0f} px: {wrong} of 92 wrong", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--native", action="store_true", help="only the fields, with no choice")
    is_native = parser.parse_args().native
    with TemporaryDirectory() as folder:
        fields(Path(folder), "native" if is_native else "auto")
        if is_native:
            return
        lettuces(Path(folder))
    with open_mosaic(POTATO_FIELD) as mosaic:
        model, started = load_model("plants"), time.perf_counter()
        choose_view(mosaic, model, DetectionOptions(), None)
        print(f"The choice for potato-field took {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
