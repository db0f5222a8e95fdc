"""Generated fields whose pixels hold plant numbers, and per-tile segmenters that read them."""

import cv2
import numpy as np
import rasterio
from affine import Affine
from scipy import ndimage

from orthoseg import Instance

UTM = "EPSG:32633"
CENTIMETRE = Affine(0.01, 0, 500_000, 0, -0.01, 5_000_000)


def _plant(rng, width, parts):
    """A lobed, slanted plant, maybe with a hole and a leaf that stands apart."""
    y, x = np.mgrid[:width, :width].astype(np.float32) / np.float32(width / 2) - 1 + 1 / width
    radius, angle = np.hypot(x, y), np.arctan2(y, x) + np.float32(rng.uniform(0, 7))
    depth = rng.choice([0, 0.12, 0.3]) if width >= 20 else 0
    mask = radius <= 1 - depth * (1 + np.cos(int(rng.integers(2, 8)) * angle))
    if width >= 20 and rng.random() < 0.3:
        mask &= radius > 0.2
    if parts and width >= 30 and rng.random() < 0.3:
        mask[:, width * 3 // 4 : width * 3 // 4 + min(width // 10, 40)] = False
    return mask


def id_field(seed, shape, widths, *, parts=True, centres=()):
    """Plant numbers, 0 for soil. Each plant grows on the ground left free, so many touch."""
    rng = np.random.default_rng(seed)
    margin = max(widths)
    canvas = np.ones((shape[0] + 2 * margin, shape[1] + 2 * margin), np.int32)
    ids = canvas[margin:-margin, margin:-margin]
    ids[:] = 0
    count = 0
    for index, width in enumerate(widths):
        centre = centres[index] if index < len(centres) else rng.integers(0, shape)
        if ids[tuple(centre)]:
            continue
        top, left = np.array(centre) + margin - width // 2
        ground = canvas[top : top + width, left : left + width]
        drawn = _plant(rng, int(width), parts)
        free = drawn & (ground == 0)
        # Neighbours may not cut a plant into crumbs.
        pieces = ndimage.label(drawn)[1] if parts else 1
        if free.sum() >= 0.6 * drawn.sum() and ndimage.label(free)[1] == pieces:
            count += 1
            ground[free] = count
    return ids.copy()


def spread(seed, count, smallest, largest):
    """Widths spread evenly in logarithm, largest first."""
    logs = np.random.default_rng(seed).uniform(np.log(smallest), np.log(largest), count)
    return sorted(np.exp(logs).round().astype(int).tolist(), reverse=True)


def by_number(ids):
    """The perfect segmenter: one instance for each number in view."""
    return [
        Instance(ids[box] == number, box[0].start, box[1].start)
        for number, box in enumerate(ndimage.find_objects(ids), start=1)
        if box
    ]


def by_component(ids):
    """As perfect, but unable to tell that two arms join outside its view."""
    return [
        Instance(part.mask, whole.row + part.row, whole.col + part.col)
        for whole in by_number(ids)
        for part in by_number(ndimage.label(whole.mask)[0])
    ]


def jittered(instance, rng):
    """Moved, grown or shrunk by a pixel."""
    mask = np.pad(instance.mask, 1).view(np.uint8)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    change = rng.integers(3)
    shift = rng.integers(-1, 2, 2) if change == 0 else (0, 0)
    if change:
        changed = (cv2.dilate, cv2.erode)[change - 1](mask, cross)
        mask = changed if changed.any() else mask
    return Instance(mask > 0, instance.row - 1 + int(shift[0]), instance.col - 1 + int(shift[1]))


def to_colours(ids):
    """(H, W, 3) pixels that spell out the numbers. No colour is black or white."""
    return np.dstack([ids % 256, ids // 256, np.full_like(ids, 90)]).astype(np.uint8)


class Perfect:
    """A plug-in for mosaics made by `to_colours`."""

    classes = ("plant",)

    def __init__(self):
        self.calls = 0

    def segment(self, images):
        self.calls += len(images)
        return [by_number(image[..., 0] + 256 * image[..., 1].astype(int)) for image in images]


def write_raster(path, pixels, *, crs=UTM, transform=CENTIMETRE, driver="GTiff", **profile):
    """Write (H, W, bands) pixels."""
    height, width, count = pixels.shape
    profile |= {"crs": crs, "transform": transform, "count": count, "dtype": pixels.dtype}
    with rasterio.open(path, "w", driver, width, height, **profile) as dataset:
        dataset.write(pixels.transpose(2, 0, 1))
    return path
