"""A firm's logo, as a small picture that a survey can keep and a page can hold."""

import warnings
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageOps

from orthoseg.errors import OrthosegError

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF")
_SIZE_PX = (900, 300)
"""Enough for 300 dots to the inch at the size that it is printed."""
_MAX_PIXELS = 50_000_000
_MAX_SVG_BYTES = 1_000_000
_DARK = "#1d211c"


def read_logo(file: str | Path) -> str:
    """As a data URL: a PNG, or an SVG, which can run no script where it is shown as an image."""
    if not (path := Path(file)).is_file():
        raise OrthosegError(f"There is no file {path}. Check the path after --logo.")
    if path.suffix.lower() == ".svg":
        kind, data = "svg+xml", _svg(path)
    else:
        _trimmed(_picture(path), path.name).save(png := BytesIO(), "PNG")
        kind, data = "png", png.getvalue()
    return f"data:image/{kind};base64,{b64encode(data).decode('ascii')}"


def _svg(path: Path) -> bytes:
    if path.stat().st_size > _MAX_SVG_BYTES:
        raise OrthosegError(f"{path.name} is over 1 MB, the limit for an SVG logo. Save it as PNG.")
    try:
        tag = ElementTree.fromstring(data := path.read_bytes()).tag
    except (ElementTree.ParseError, LookupError, ValueError):
        tag = ""
    if tag != "{http://www.w3.org/2000/svg}svg":
        raise OrthosegError(f"{path.name} is not a whole SVG drawing. Save the logo as PNG.")
    return data


def _picture(path: Path) -> Image.Image:
    too_large = f"{path.name} is too large for a logo. Save it about 1,000 pixels wide."
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as stored:
            if stored.width * stored.height > _MAX_PIXELS:
                raise OrthosegError(too_large)
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return image.convert("RGBA")
    except Image.DecompressionBombError as error:
        raise OrthosegError(too_large) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise OrthosegError(
            f"{path.name} cannot be read as a picture. Save the logo as PNG, JPEG or SVG."
        ) from error


def _trimmed(image: Image.Image, name: str) -> Image.Image:
    """Without clear margins, and on a dark ground if it would not show on white paper."""
    if not (drawn := image.getbbox()):
        raise OrthosegError(f"{name} is wholly transparent. Export the logo again.")
    image = image.crop(drawn)
    image.thumbnail(_SIZE_PX)
    on_paper = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    if np.asarray(on_paper).min() < 230:
        return image
    image = ImageOps.expand(image, max(2, image.height // 6))
    return Image.alpha_composite(Image.new("RGBA", image.size, _DARK), image)
