"""One table over the evaluation sets: a model with no options, and only its counted plants."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import shapely
from geopandas import GeoDataFrame

from benchmarks import scoring
from benchmarks.meadow import write_meadow
from benchmarks.pictures import PIXEL_M, join_pictures, match_centres
from benchmarks.scoring import CITRUS_SCENES, EVALUATION, POTATO_FIELD, counted, survey
from orthoseg.datasets.coco import read_coco
from orthoseg.evaluation import matching
from orthoseg.measure.population import other_plants

_MAIZE_PX = 40
_STREET_TREE_M = 8
_PLOT_M = 4


def _centres(plants: GeoDataFrame) -> np.ndarray:
    return shapely.get_coordinates(plants.centroid.values)


def by_centres(name: str, model: str, scratch: Path) -> str:
    _, labels = join_pictures(read_coco(EVALUATION / name / "val.json").images, scratch)
    found = counted(survey(scratch, model=model))
    tally = match_centres(_centres(found), np.concatenate(labels), _MAIZE_PX * PIXEL_M)
    error = tally.predicted / tally.true - 1
    return f"centre F1 {tally.f1:.3f}, count {error:+.1%} ({tally.predicted} for {tally.true})"


def stand_count(model: str, scratch: Path) -> str:
    images = read_coco(EVALUATION / "stand-count" / "val.json").images
    frames, labels = join_pictures(images, scratch)
    found, tallies = counted(survey(scratch, model=model)), []
    for frame, true in zip(frames, labels, strict=True):
        own = found[shapely.intersects_xy(shapely.box(*frame), _centres(found))]
        tallies.append(matching.match_boxes(own.bounds.values, true).tally)
    return scoring.summarise(tallies)


def citrus(model: str, _: Path) -> str:
    return scoring.citrus(CITRUS_SCENES, model=model)


def potato_field(model: str, _: Path) -> str:
    found = survey(POTATO_FIELD, model=model)
    errors = np.abs(_small_plots(found))
    return (
        f"{scoring.potatoes(counted(found))} counted for 175, of {len(found)} detected; "
        f"{len(errors)} small plots are {errors.mean():.0%} off, and at most {errors.max():.0%}"
    )


def _small_plots(found: GeoDataFrame) -> list[float]:
    """The count's errors where other plants are set aside in each 4 m square on its own."""
    labels = geopandas.read_file(POTATO_FIELD.with_name("plants.gpkg")).to_crs(found.crs)
    true, xy = _centres(labels[labels["class"] == "potato"]), _centres(found)
    described = (
        found[names].to_numpy(float)
        for names in ("area_m2", "score", ["red_mean", "green_mean", "blue_mean"])
    )
    columns, errors = (xy, *described), []
    xs, ys = map(np.linspace, xy.min(0), xy.max(0) - _PLOT_M, (3, 9))
    for x, y in product(xs, ys):
        plot = shapely.box(x, y, x + _PLOT_M, y + _PLOT_M)
        own = shapely.intersects_xy(plot, xy)
        count = np.count_nonzero(~other_plants(*(column[own] for column in columns)))
        errors.append(count / shapely.intersects_xy(plot, true).sum() - 1)
    return errors


def street_trees(model: str, _: Path) -> str:
    tallies = []
    for mosaic in sorted((EVALUATION / "street-trees").glob("*-2020.tif")):
        found = counted(survey(mosaic, model=model))
        true = geopandas.read_file(mosaic.with_suffix(".geojson")).to_crs(found.crs)
        tallies.append(match_centres(_centres(found), true.bounds.values, _STREET_TREE_M))
    return f"centre {scoring.summarise(tallies)}"


def lettuce_trial(model: str, scratch: Path) -> str:
    mosaic = EVALUATION / "lettuce-trial" / "mosaic.tif"
    plots = geopandas.read_file(mosaic.with_name("plots.gpkg"))
    counts = []
    for factor in (0.5, 1, 2, 4):
        path = mosaic if factor == 1 else scoring.resampled(mosaic, scratch, factor)
        found = counted(survey(path, model=model))
        inside = found.centroid.intersects(plots.to_crs(found.crs).union_all())
        counts.append(f"{len(found)} ({inside.sum()})")
    return f"{', '.join(counts)} at 0.5, 1, 2 and 4 times the pixels (in the plots, which hold 92)"


def no_plants(model: str, scratch: Path) -> str:
    images, rates = read_coco(EVALUATION / "no-plants" / "val.json").images, []
    for place in ("pasture", "farm"):
        own = [image for image in images if str(image.group).startswith(place)]
        join_pictures(own, scratch)
        megapixels = sum(image.width * image.height for image in own) / 1e6
        automatic, native = (
            len(counted(survey(scratch, model=model, **options))) / megapixels
            for options in ({}, {"resolution": "native"})
        )
        rates.append(f"{place} {automatic:.1f} ({native:.1f})")
    return f"{', '.join(rates)} a megapixel (at native resolution)"


def meadow(model: str, scratch: Path) -> str:
    true = write_meadow(scratch, 1, 1536, 200, unseen=True).bounds.values
    found = survey(scratch, model=model)
    every, kept = (match_centres(_centres(each), true) for each in (found, counted(found)))
    return (
        f"centre F1 {kept.f1:.3f}; {every.matched - kept.matched} of the {every.matched} rosettes "
        "found are set aside"
    )


def seedling_rows(model: str, _: Path) -> str:
    found = counted(survey(EVALUATION / "seedling-rows" / "mosaic.tif", model=model))
    return f"{len(found)} for about 150"


SETS: dict[str, Callable[[str, Path], str]] = {
    **{name: partial(by_centres, name) for name in ("maize", "dock", "conifers")},
    "citrus": citrus,
    "stand-count": stand_count,
    "street-trees": street_trees,
    "potato-field": potato_field,
    "lettuce-trial": lettuce_trial,
    "seedling-rows": seedling_rows,
    "no-plants": no_plants,
    "meadow": meadow,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="plants")
    parser.add_argument("--only", choices=SETS, nargs="+", default=list(SETS))
    asked = parser.parse_args()
    print("| Set | Result | Seconds |\n|---|---|---|")
    for name in asked.only:
        with TemporaryDirectory() as folder:
            started = time.perf_counter()
            result = SETS[name](asked.model, Path(folder, "mosaic.tif"))
        print(f"| `{name}` | {result} | {time.perf_counter() - started:.0f} |", flush=True)


if __name__ == "__main__":
    main()
