"""A drawn orchard with known plants, for the tests of labels and of scores."""

import cv2
import geopandas
import numpy as np
import rasterio
import shapely
from rasterio.transform import from_origin

from orthoseg import Instance

CRS, WEST, NORTH, PIXEL_M, RADIUS_PX = 32632, 300_000.0, 5_000_000.0, 0.02, 8


def orchard_pixels(rows=12, cols=12):
    """Green discs 40 px apart on noisy soil, and their centres as x and y."""
    rng = np.random.default_rng(0)
    pixels = rng.normal((150, 110, 90), 6, (rows * 40, cols * 40, 3)).astype(np.uint8)
    centres = np.array([(20 + 40 * c, 20 + 40 * r) for r in range(rows) for c in range(cols)])
    centres += rng.integers(-4, 5, centres.shape)
    for x, y in centres.tolist():
        cv2.circle(pixels, (x, y), RADIUS_PX, rng.normal((50, 140, 40), 8).tolist(), -1)
    return pixels, centres + 0.5


def write_orchard(path, rows=12, cols=12, blank_from_col=None):
    """Returns the plants' centres as points."""
    pixels, centres = orchard_pixels(rows, cols)
    if blank_from_col:
        pixels[:, blank_from_col:] = 0
    profile = {"driver": "GTiff", "count": 3, "dtype": "uint8", "crs": CRS, "nodata": 0}
    profile["transform"] = from_origin(WEST, NORTH, PIXEL_M, PIXEL_M)
    with rasterio.open(path, "w", width=cols * 40, height=rows * 40, **profile) as raster:
        raster.write(pixels.transpose(2, 0, 1))
    return shapely.points(centres * [PIXEL_M, -PIXEL_M] + [WEST, NORTH])


def crowns(points):
    return shapely.buffer(points, RADIUS_PX * PIXEL_M)


def ground_box(x0, y0, x1, y1):
    """From pixels."""
    return shapely.box(
        *np.ravel(np.array([[x0, y1], [x1, y0]]) * [PIXEL_M, -PIXEL_M] + [WEST, NORTH])
    )


def save_layer(path, shapes, crs=CRS, layer=None, **columns):
    frame = geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=CRS)
    frame.to_crs(crs).to_file(path, layer=layer)
    return path


def is_green(pixels):
    return pixels[..., 1].astype(int) > pixels[..., 0].astype(int) + 30


class GreenDiscs:
    classes = ("plant",)

    def segment(self, images):
        found = []
        for image in images:
            _, ids, stats, _ = cv2.connectedComponentsWithStats(is_green(image).view(np.uint8))
            boxes = enumerate(stats[1:, :4].tolist(), 1)
            found.append(
                [Instance(ids[y : y + h, x : x + w] == n, y, x) for n, (x, y, w, h) in boxes]
            )
        return found
