"""Turns a decoder's complaints into errors, where it would otherwise make up grey pixels."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import rasterio
from rasterio.errors import RasterioIOError

_COMPLAINT = re.compile(r"(Corrupt JPEG data|Premature end of JPEG).*")
_reading = threading.local()


def _listen(record: logging.LogRecord) -> bool:
    heard = getattr(_reading, "complaints", None)
    if heard is None or not (complaint := _COMPLAINT.search(record.getMessage())):
        return True
    heard.append(complaint[0])
    return False


# GDAL has a setting for JPEG files. Of JPEG blocks in a TIFF it only warns, to rasterio's log.
for _name in ("rasterio._env", "rasterio._err"):
    logging.getLogger(_name).addFilter(_listen)


@contextmanager
def strict_decoding() -> Iterator[None]:
    """Raises `RasterioIOError` if what this thread reads within it is damaged."""
    complaints = _reading.complaints = list[str]()
    try:
        with rasterio.Env(GDAL_ERROR_ON_LIBJPEG_WARNING=True):
            yield
    finally:
        _reading.complaints = None
    if complaints:
        raise RasterioIOError(complaints[0])
