"""A raster's stored values: in one window, or in patches from all over it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from orthoseg.errors import OrthosegError
from orthoseg.mosaic.damage import strict_decoding
from orthoseg.mosaic.local import offline

MASK = 0
"""In place of a band's number."""
# Exporters' usual float fill values (-9999, -10000, -32767, -3e38) all lie below this.
_LOWEST_REAL_VALUE = -999.0
_HIGHEST_REAL_VALUE = 1e30
_PATCH_PX = 64
_READING = {
    # GDAL would thin a JPEG TIFF by decoding it smaller. In 3.10 that never frees a block's bytes,
    # so the whole file ends up in memory, and each read takes longer than the last.
    "GTIFF_IMPLICIT_JPEG_OVR": False,
    # A VRT's own threads would neither see this thread's settings nor tell it of damage.
    "VRT_NUM_THREADS": 1,
}


def read_stored(
    dataset: DatasetReader, name: str, bands: Sequence[int], window: Window, shape: tuple[int, int]
) -> Any:
    """(bands, H, W) values, or the (H, W) mask."""
    try:
        # These hold for one thread, which need not be the one that opened the raster.
        with strict_decoding(), offline(**_READING):
            if bands[0] == MASK:
                return dataset.read_masks(1, window=window, out_shape=shape)
            return dataset.read(list(bands), window=window, out_shape=(len(bands), *shape))
    except RasterioIOError as error:
        (top, bottom), (left, right) = window.toranges()
        raise OrthosegError(
            f"{name} cannot be read in rows {top:.0f}-{bottom:.0f}, columns "
            f"{left:.0f}-{right:.0f} ({error.__cause__ or error}). The file is damaged or "
            "incomplete: copy or export it again."
        ) from error


def is_real(values: Any) -> Any:
    return (values > _LOWEST_REAL_VALUE) & (values < _HIGHEST_REAL_VALUE)


def sample_windows(shape: tuple[int, int], count: int) -> list[Window]:
    """`count` by `count` squares, from corner to corner and from the top down."""
    height, width = shape
    size = max(1, min(_PATCH_PX, height // count, width // count))
    return [
        Window(col, row, size, size)
        for row in np.linspace(0, height - size, count).astype(int)
        for col in np.linspace(0, width - size, count).astype(int)
    ]


def patches(dataset: DatasetReader, name: str, bands: Sequence[int], count: int) -> Iterator[Any]:
    for window in sample_windows(dataset.shape, count):
        yield read_stored(dataset, name, bands, window, (window.height, window.width))
