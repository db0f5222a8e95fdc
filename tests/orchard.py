"""A generated orchard on grass, with a road and a hole, surveyed by a model that misses trees."""

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import geometry_mask

import orthoseg
from orthoseg.segment.candidates import CANDIDATE
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.candidates import save_candidates
from orthoseg.survey.manifest import Manifest, ModelRecord, MosaicRecord, SearchRecord
from orthoseg.survey.new_layers import OutlineBatch, create_survey
from tests.surveyed_field import CRS, ORIGIN, box, point

PIXEL_M, SHAPE = 0.25, (288, 320)
TRANSFORM = Affine(PIXEL_M, 0, ORIGIN[0], 0, -PIXEL_M, ORIGIN[1] + 72)
# Sites are (row, column), both from 1, in 12 rows of 20.
DEAD, EMPTY_ROW = {(1, 4), (2, 7), (2, 8), (7, 3), (9, 6)}, 4
MISSED, SAPLING, MERGED, SMALL, IN_HOLE = (6, 5), (8, 8), (10, 4), (3, 10), (11, 8)
ROAD = shapely.LineString([point(80, 33), point(62, 54), point(58, 73)]).buffer(2)
"""It crosses too few rows to show in the pattern of the trees."""


def site(row, column):
    return point(4 * column - 2, 6 * row - 3)


SITES = [(row, column) for row in range(1, 13) for column in range(1, 21)]
PLANTED = [at for at in SITES if site(*at).distance(ROAD) > 1]
MISSING = DEAD | {at for at in PLANTED if at[0] == EMPTY_ROW}


def survey_orchard(folder, **options):
    """Write `folder/mosaic.tif`, and analyse `folder/survey`."""
    radii = {SAPLING: 0.6, SMALL: 0.7}
    trees = {at: site(*at).buffer(radii.get(at, 1.5)) for at in PLANTED if at not in MISSING}
    imaged = box(0, 0, 80, 72) - site(*IN_HOLE).buffer(2)
    _paint(folder / "mosaic.tif", list(trees.values()), imaged)
    for at in (MISSED, SAPLING, IN_HOLE):
        del trees[at]
    for aside in (-1, 1):
        trees[MERGED] |= trees.pop((MERGED[0], MERGED[1] + aside))
    trees[MERGED] = trees[MERGED].convex_hull
    (home := folder / "survey").mkdir()
    manifest = Manifest(
        MosaicRecord(str(folder / "mosaic.tif")),
        ModelRecord("drawn", classes=("tree",), score_threshold=0.4),
        SearchRecord(PIXEL_M, transform=TRANSFORM[:6]),
    )
    batch = OutlineBatch(np.array([*trees.values()]), ["tree"] * len(trees), [0.9] * len(trees))
    survey = create_survey(home / "survey.gpkg", CRS, [batch], lambda: imaged, manifest)
    # One weak detection is of the sapling, and one of nothing but grass.
    weak = np.zeros(2, CANDIDATE)
    weak["centre"] = [~TRANSFORM @ site(*at).coords[0] for at in (SAPLING, (7, 3))]
    weak["area"], weak["score"] = 1.1 / PIXEL_M**2, 0.25
    with gpkg.connect(survey.path) as database:
        save_candidates(database, [weak])
    return orthoseg.analyze(home, **options)


def _paint(path, trees, imaged):
    rng = np.random.default_rng(0)
    rgb = np.add([110, 150, 60], cv2.blur(rng.normal(0, 40, (*SHAPE, 1)), (5, 5))[..., None])
    rgb[geometry_mask([ROAD], SHAPE, TRANSFORM, invert=True)] = 190, 170, 140
    crowns = geometry_mask(trees, SHAPE, TRANSFORM, invert=True)
    rgb[crowns] = np.add([35, 70, 30], rng.normal(0, 10, (crowns.sum(), 1)))
    alpha = 255 * geometry_mask([imaged], SHAPE, TRANSFORM, invert=True)
    bands = np.dstack([rgb.clip(1, 254), alpha]).astype(np.uint8).transpose(2, 0, 1)
    size = {"count": 4, "height": SHAPE[0], "width": SHAPE[1], "dtype": "uint8"}
    with rasterio.open(path, "w", crs=CRS, transform=TRANSFORM, **size) as file:
        file.write(bands)
