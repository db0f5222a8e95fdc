"""An image file's size as it is shown, read without decoding it."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from orthoseg.datasets.records import LabelledImage
from orthoseg.errors import OrthosegError


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, after the quarter turn that a camera may have recorded."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            # Asked for EXIF that its header lacks, a PNG would be decoded in full.
            exif = image.getexif() if "exif" in image.info else Image.Exif()
            turned = exif.get(ExifTags.Base.Orientation, 1) > 4
            return (image.height, image.width) if turned else image.size
    except UnidentifiedImageError:
        raise OrthosegError(f"{path} is not a readable image: export it again.") from None
    except Image.DecompressionBombError:
        raise OrthosegError(
            f"{path} is too large for labels in pixels: label it in QGIS, or cut it into tiles."
        ) from None


def checked(image: LabelledImage) -> LabelledImage:
    """The image, once sure that it has the size that its labels were drawn on."""
    if not isinstance(image.source, Path):
        return image
    width, height = image_size(image.source)
    if (width, height) == (image.width, image.height):
        return image
    with Image.open(image.source) as stored:
        if stored.size == (image.width, image.height):  # The labelling tool ignored the turn.
            return replace(image, source=np.array(stored.convert("RGB")))
    raise OrthosegError(
        f"{image.source} is {width} x {height} px, but was labelled at {image.width} x "
        f"{image.height} px: give the images that were labelled."
    )
