"""Missing plants in the citrus scenes: python -m benchmarks.missing [FOLDER]

Each scene is surveyed as it is, and again with 30 of its labelled trees painted out. With a FOLDER
the surveys are kept there, and a later call only analyses them again.
"""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import geopandas
import numpy as np
import rasterio
import shapely
from scipy.spatial import KDTree

import orthoseg
from benchmarks.scoring import CITRUS_SCENES, EVALUATION

PAINTED = 30
ON_TREE_M, FOUND_M, ROAD_WIDTH_M = 1.5, 2.0, 3.0
# Model-labelled middle lines of the roads and tracks that show bare wheel marks, as column, row.
ROADS = {
    4: ["530 591, 575 565, 624 548"],
    7: [
        "474 0, 480 45, 520 100, 565 135, 585 185, 635 280, 655 370, 650 510, 620 595, 555 690, "
        "465 767",
        "565 135, 610 95, 725 40",
    ],
    9: ["520 0, 657 55", "425 0, 320 130, 215 255, 110 395"],
    14: [
        "889 155, 715 255, 585 400, 485 495, 430 570, 415 650, 425 846",
        "270 120, 480 125, 590 100",
    ],
    16: [
        "265 0, 268 55, 225 145, 187 215, 185 380, 150 420, 0 420",
        "640 0, 760 85, 830 180, 925 235",
    ],
}


def missing_xy(mosaic: Path, home: Path) -> np.ndarray:
    """There are none where the count is in too much doubt."""
    if home.exists():
        orthoseg.analyze(home)
    else:
        orthoseg.run(mosaic, home)
    layer = geopandas.read_file(home / "survey.gpkg", layer="missing_plants")
    return shapely.get_coordinates(layer.geometry)


def trees_to_paint(boxes: np.ndarray, bounds: tuple[float, ...]) -> list[int]:
    """At random among the grown trees 8 m inside the scene, and no two neighbours.

    A crown that overlaps others by over a fifth cannot be painted out without them.
    """
    centres, chosen = (boxes[:, :2] + boxes[:, 2:]) / 2, list[int]()
    inside = shapely.contains_xy(shapely.box(*bounds).buffer(-8), *centres.T)
    is_grown = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 2
    crowns = shapely.buffer(shapely.points(centres), (boxes[:, 2:] - boxes[:, :2]).mean(axis=1) / 2)
    for tree in np.random.default_rng(0).permutation(np.flatnonzero(inside & is_grown)):
        is_separate = (
            shapely.area(shapely.intersection(crowns[tree], crowns)).sum()
            <= 1.2 * crowns[tree].area
        )
        if is_separate and (np.linalg.norm(centres[chosen] - centres[tree], axis=1) > 8).all():
            chosen.append(tree)
    return chosen[:PAINTED]


def paint_out(mosaic: Path, boxes: np.ndarray, trees: list[int], path: Path) -> None:
    """Cover each tree with the nearest patch of ordinary ground, with a soft edge."""
    with rasterio.open(mosaic) as source:
        pixels, profile, to_pixels = source.read(), source.profile, ~source.transform
    corners = np.c_[
        np.transpose(to_pixels @ boxes.T[[0, 3]]), np.transpose(to_pixels @ boxes.T[[2, 1]])
    ]
    is_open, original = np.ones(pixels.shape[1:], np.uint8), pixels.copy()
    for left, top, right, bottom in np.rint(corners).astype(int).tolist():
        cv2.rectangle(is_open, (left, top), (right, bottom), 0, -1)
    room = cv2.distanceTransform(np.pad(is_open, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    colour = cv2.blur(np.dstack(original[:3]), (25, 25)).astype(float)
    oddness = np.linalg.norm(colour - np.median(colour[room > 10], axis=0), axis=2)
    room *= oddness < np.median(oddness[room > 10])  # Not a road, a rock or a shadow.
    row, col = np.indices(is_open.shape)
    for left, top, right, bottom in corners[trees]:
        x, y, across, down = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        out = np.hypot((col - x) / across, (row - y) / down) * 2
        spots = np.argwhere(room >= min(0.6 * max(across, down), 0.9 * room.max()))
        donor = spots[np.linalg.norm(spots - [y, x], axis=1).argmin()]
        patch = np.roll(original, np.rint([y, x] - donor).astype(int), axis=(1, 2))
        opacity = ((1.4 - out) / 0.4).clip(0, 1)
        pixels = np.rint(pixels * (1 - opacity) + patch * opacity).astype(np.uint8)
    with rasterio.open(path, "w", **profile) as painted:
        painted.write(pixels)


def is_within_row(centres: np.ndarray, tree: int) -> bool:
    """It has a labelled neighbour within 6 m on each side, in a line."""
    offsets = (centres - centres[tree]) @ [1, 1j]
    near = offsets[(np.abs(offsets) > 0) & (np.abs(offsets) < 6)]
    return bool((np.cos(np.angle(near[:, None] / near)) < -0.9).any())


def measure(scene: int, folder: Path) -> Counter[str]:
    mosaic = EVALUATION / "citrus" / f"scene{scene}.tif"
    with rasterio.open(mosaic) as source:
        boxes = geopandas.read_file(mosaic.with_suffix(".gpkg")).to_crs(source.crs).bounds.values
        trees, to_map = trees_to_paint(boxes, source.bounds), source.transform.to_shapely()
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    lines = shapely.multilinestrings([shapely.from_wkt(f"LINESTRING({r})") for r in ROADS[scene]])
    roads = shapely.affinity.affine_transform(lines, to_map).buffer(ROAD_WIDTH_M / 2)
    sites = missing_xy(mosaic, folder / f"scene{scene}")
    if not (painted := folder / f"painted{scene}.tif").exists():
        paint_out(mosaic, boxes, trees, painted)
    after = missing_xy(painted, folder / f"painted{scene}")
    found = KDTree(after).query(centres[trees])[0] <= FOUND_M
    within = np.array([is_within_row(centres, tree) for tree in trees])
    return Counter(
        sites=len(sites),
        at_tree=int(np.sum(KDTree(centres).query(sites)[0] <= ON_TREE_M)),
        on_road=int(shapely.intersects_xy(roads, *sites.T).sum()),
        painted=len(trees),
        found=int(found.sum()),
        within=int(within.sum()),
        found_within=int(found[within].sum()),
    )


def describe(n: Counter[str]) -> str:
    return (
        f"{n['sites']} missing sites, {n['at_tree']} ({n['at_tree'] / max(n['sites'], 1):.1%}) at "
        f"a tree, {n['on_road']} on a road. Painted out: {n['found']} of {n['painted']} found; of "
        f"those between two labelled neighbours, {n['found_within']} of {n['within']}"
    )


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    total = Counter[str]()
    for scene in CITRUS_SCENES:
        total += (figures := measure(scene, folder))
        print(f"scene{scene}: {describe(figures)}", flush=True)
    print(f"all: {describe(total)}")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary))
