"""A small generated survey, made without a network, for the tests of what derives from it."""

import numpy as np
import rasterio
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from rasterio.features import geometry_mask

from orthoseg.commands.analyze import analyze_staged
from orthoseg.inputs.survey_inputs import read_inputs
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.notices import collecting
from orthoseg.options.analysis import AnalysisOptions
from orthoseg.outputs.publish import publish
from orthoseg.survey.manifest import Manifest, ModelRecord, MosaicRecord, SearchRecord
from orthoseg.survey.new_layers import OutlineBatch, create_survey

CRS = 32633
ORIGIN = np.array([500_000.0, 5_000_000.0])
TRANSFORM = Affine(0.02, 0, ORIGIN[0], 0, -0.02, ORIGIN[1] + 6)
SHAPE = (300, 400)
MISSING = (19, 20, 52, 75)
CROP, WEEDS = 6 * 16 - len(MISSING), 10


def box(left, bottom, right, top):
    """In metres from the south-west corner of the field, which is 8 m by 6 m."""
    return shapely.box(*(ORIGIN + np.array([left, bottom])), *(ORIGIN + np.array([right, top])))


def point(x, y):
    return shapely.Point(ORIGIN + np.array([x, y]))


def plants():
    """Six rows of 16 sites, 50 cm apart, and small weeds between the rows."""
    crop = [
        point(0.25 + site % 16 / 2, 0.5 + site // 16).buffer(0.1 + site % 5 / 100)
        for site in range(96)
        if site not in MISSING
    ]
    weeds = [point(0.4 + 0.77 * n, 0.95 + n % 5).buffer(0.03) for n in range(WEEDS)]
    scores = [0.9] * CROP + [0.45] * WEEDS
    return OutlineBatch(np.array(crop + weeds), ["crop"] * CROP + ["weed"] * WEEDS, scores)


def write_raster(path, bands, **profile):
    size = {"count": len(bands), "height": SHAPE[0], "width": SHAPE[1], "dtype": bands.dtype}
    with rasterio.open(
        path, "w", **{"crs": CRS, "transform": TRANSFORM, **size, **profile}
    ) as file:
        file.write(bands)
    return path


def write_features(path, shapes, crs=CRS, layer=None, **columns):
    GeoDataFrame(columns, geometry=list(shapes), crs=CRS).to_crs(crs).to_file(path, layer=layer)
    return path


def make_survey(folder, batch=None, model=(), paint=np.s_[:0], **options):
    """Write `folder/mosaic.tif` and the survey `folder/survey`, as a run would.

    The pixels `paint` are green too.
    """
    batch, home, staging = batch or plants(), folder / "survey", folder / "staging"
    leaves = geometry_mask(plants().outlines, SHAPE, TRANSFORM, invert=True)
    leaves[paint] = True
    rgb = np.where(
        leaves, np.reshape([50, 140, 40], (3, 1, 1)), np.reshape([140, 110, 90], (3, 1, 1))
    )
    path = write_raster(folder / "mosaic.tif", rgb.astype(np.uint8))
    model = {"name": "drawn", "classes": ("crop", "weed"), "score_threshold": 0.4, **dict(model)}
    manifest = Manifest(MosaicRecord(str(path)), ModelRecord(**model), SearchRecord(0.02))
    staging.mkdir()
    with open_mosaic(path) as mosaic, collecting() as notices:
        chosen = AnalysisOptions.of(options)
        inputs = read_inputs(chosen, mosaic.crs, mosaic.extent, classes=model["classes"])
        file = staging / "survey.gpkg"
        survey = create_survey(file, mosaic.crs, [batch], lambda: mosaic.extent, manifest)
        result = analyze_staged(survey, inputs, mosaic, home, notices)
    publish(staging, home)
    return home, result.summary
