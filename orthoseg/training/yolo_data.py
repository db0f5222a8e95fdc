"""A recipe's data as Ultralytics reads it: a folder of crops, with a polygon for each label."""

from dataclasses import replace
from math import ceil, sqrt
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from orthoseg.datasets.coco import png_bytes
from orthoseg.datasets.crops import paint
from orthoseg.datasets.records import Label, LabelledImage
from orthoseg.networks.whole_masks import require_outlines
from orthoseg.progress import Progress
from orthoseg.training.sampler import Sampler

_TIMES_COVERED = 3
_FEWEST_CROPS, _MOST_CROPS = 200, 20_000
_GENERATED_CROPS = 2000
_FINE = 4


def zoom_range(sampler: Sampler) -> tuple[float, float]:
    """What is left to Ultralytics, which zooms all sets alike, of the sets' ranges of scale."""
    reach = max((sqrt(pool.scale[1] / pool.scale[0]) for pool in sampler.pools), default=1.0)
    return 1 / reach, reach


def write_crops(sampler: Sampler, folder: Path, progress: Progress) -> Path:
    """Gives the folder of images. Ultralytics would resize a whole image to its crop size.

    They are at the middle of their set's range of scale. Ultralytics varies that, and the colours.
    """
    schedule = sampler.schedule
    pools = [replace(pool, scale=(sqrt(np.prod(pool.scale)),) * 2) for pool in sampler.pools]
    plain = replace(sampler, pools=pools, schedule=replace(schedule, camera_variation=0))
    steps = ceil(_crop_count(plain) / schedule.batch_size)
    steps = min(steps, schedule.steps or steps)
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    for step in range(steps):
        progress("Cutting crops for YOLO", step, steps)
        require_outlines(batch := plain[step], "YOLO")
        for index, crop in enumerate(batch):
            lines = "\n".join(_polygon(label, schedule.crop_px) for label in crop.labels)
            (folder / "labels" / f"{step}-{index}.txt").write_text(lines, "utf-8")
            (folder / "images" / f"{step}-{index}.png").write_bytes(png_bytes(_all_known(crop)))
    return folder / "images"


def _crop_count(sampler: Sampler) -> int:
    """Crops fall at random, so it takes several times the images' area to show nearly all of it."""
    schedule = sampler.schedule
    to_cover = sum(
        1
        if schedule.whole_images
        else max(1, image.width * image.height * (pool.scale[0] / schedule.crop_px) ** 2)
        for pool in sampler.pools
        for image in pool.labels.images
    )
    wanted = _TIMES_COVERED * to_cover + _GENERATED_CROPS * bool(sampler.generated.weight)
    return int(np.clip(wanted, _FEWEST_CROPS, _MOST_CROPS))


def _all_known(crop: LabelledImage) -> LabelledImage:
    """With the ground painted out that may hold unlabelled plants."""
    if crop.complete is None:
        return crop
    known, pixels = crop.complete.copy(), crop.pixels().copy()
    for label in crop.labels:
        paint(known, label)
    pixels[~known] = pixels.mean((0, 1))
    return replace(crop, source=pixels)


def _polygon(label: Label, side_px: int) -> str:
    """Traced at four times the size, since a contour through pixel centres is short in area."""
    from ultralytics.data.converter import merge_multi_segment

    fine = np.kron(np.asarray(label.mask), np.ones((_FINE, _FINE), np.uint8))
    found = cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    rings: list[Any] = [(ring[:, 0] + 0.5) / _FINE + (label.col, label.row) for ring in found]
    points = np.concatenate(merge_multi_segment(rings)) if len(rings) > 1 else rings[0]
    return " ".join([str(label.label), *(f"{value:.5f}" for value in points.ravel() / side_px)])
