"""Close-ups with outlines, from which a reader can judge the detection."""

import numpy as np
import shapely
from numpy.typing import NDArray
from pandas import DataFrame

from orthoseg import palette
from orthoseg.analysis.results import Results
from orthoseg.mosaic.reader import Mosaic
from orthoseg.outputs.report.marks import Mark
from orthoseg.outputs.report.plant_map import PlantMap
from orthoseg.outputs.report.sheet import BARE_GROUND, SHARED_PHOTO, Map, Picture, Sheet

CLOSEUPS = 6
PLANTS_ACROSS = 9
_CANDIDATES, _PICTURE_PX = 200, 560


def closeups(plants: PlantMap) -> list[Map]:
    """The most doubtful places, and others chosen by chance so that none is there for its looks."""
    results, ground, mosaic = plants.results, plants.maps.ground, plants.maps.mosaic
    side_m = _side_m(results, mosaic)
    half = side_m / 2 / np.linalg.norm(ground.metres_per_unit(), axis=0)
    corners = np.reshape(results.footprint.bounds, (2, 2))
    middle = corners.mean(axis=0)
    inner = np.minimum(corners[0] + half, middle), np.maximum(corners[1] - half, middle)

    doubtful = results.patches[results.patches["doubtful"] > 0].sort_values("rank")
    centres = shapely.get_coordinates(shapely.centroid(np.asarray(doubtful.geometry[:2])))
    candidates = [("Hardest to count", centre) for centre in centres]
    candidates += [("At random", centre) for centre in _random_places(results)]
    chosen: list[tuple[str, NDArray[np.float64]]] = []
    for title, wanted in candidates:
        centre = np.clip(wanted, *inner)
        if all((np.abs(centre - other) > 1.5 * half).any() for _, other in chosen):
            chosen.append((title, centre))
        if len(chosen) == CLOSEUPS:
            break

    # Where the page's own photo will do, a close-up costs neither a read nor any room.
    photo, pixel_m = plants.maps.photo, plants.maps.photo_pixel_m
    is_sharp = mosaic and pixel_m and pixel_m < 1.5 * max(mosaic.pixel_m, side_m / _PICTURE_PX)
    maps = []
    for title, centre in sorted(chosen, key=lambda pair: pair[0]):
        sheet = Sheet(ground, [*(centre - half), *(centre + half)], aspects=(1, 1))
        backdrop: Mark | Picture = Mark("M0 0H1000V1000H0z", fill=BARE_GROUND)
        if photo and is_sharp:
            backdrop = sheet.photograph(photo, SHARED_PHOTO)
        elif mosaic:
            backdrop = sheet.photograph(mosaic.picture(sheet.bounds, max_size_px=_PICTURE_PX))
        outlines = [*_parts(results, sheet), *plants.outlines(sheet, 4)]
        maps.append(Map(sheet, title, [backdrop, *outlines]))
    return maps


def _parts(results: Results, sheet: Sheet) -> list[Mark | Picture]:
    looks = {}
    if results.leaves and results.subject == "plants":
        looks["leaves"] = Mark("", palette.PLOT, 2.5, legend="leaf")
    if results.severity:
        looks["lesions"] = Mark("", palette.GAP, 3, legend="lesion")
    return [
        sheet.draw(results.outlines(sheet.bounds, layer).geometry, look)
        for layer, look in looks.items()
    ]


def _side_m(results: Results, mosaic: Mosaic | None) -> float:
    plants = results.plants
    lengths = (plants[plants["counted"]] if results.count else plants)["length_m"].dropna()
    field_m = float(np.sqrt(results.surveyed_area_m2))
    pixel_m = mosaic.pixel_m if mosaic else field_m / 2000
    plant_m = float(lengths.quantile(0.7)) if len(lengths) else 50 * pixel_m
    if len(leafy := _leafy(results)):
        plant_m = float(leafy["length_m"].quantile(0.7)) / 2.5  # Near enough to show the leaves.
    # In a small field, closer views leave room for more of them.
    side_m = min(PLANTS_ACROSS * plant_m, max(field_m / 3.5, PLANTS_ACROSS / 2 * plant_m))
    return max(side_m, 120 * pixel_m) if side_m < field_m else field_m


def _leafy(results: Results) -> DataFrame:
    plants = results.plants
    has_leaves = plants["leaf_count"].fillna(0) > 0 if "leaf_count" in plants else False
    return plants[plants["counted"] & has_leaves]


def _random_places(results: Results) -> NDArray[np.float64]:
    """Counted plants, with leaves if any has; else any ground, to show what may be missed."""
    random = np.random.default_rng(0)
    if results.count:
        chosen = _leafy(results).index
        chosen = chosen if len(chosen) else results.plants["counted"]
        xy = results.plants.loc[chosen, ["x", "y"]].to_numpy(float)
        return xy[random.choice(len(xy), min(len(xy), _CANDIDATES), replace=False)]
    low, high = np.reshape(results.footprint.bounds, (2, 2))
    xy = random.uniform(low, high, (_CANDIDATES, 2))
    return xy[shapely.contains_xy(results.footprint, *xy.T)]
