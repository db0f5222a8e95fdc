"""Open any georeferenced raster as RGB with validity and a ground scale."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader

from orthoseg.errors import OrthosegError
from orthoseg.ground import GroundFrame
from orthoseg.mosaic.bands import Asked
from orthoseg.mosaic.file_sets import band_files, folder_mosaic
from orthoseg.mosaic.fingerprint import fingerprint
from orthoseg.mosaic.georeference import locate
from orthoseg.mosaic.joined import Joined
from orthoseg.mosaic.local import open_raster
from orthoseg.mosaic.overview import LARGEST_DIRECT_PICTURE_PX
from orthoseg.mosaic.source import Source
from orthoseg.mosaic.spectrum import Values
from orthoseg.mosaic.storage import Blocks, Storage
from orthoseg.mosaic.striped import cache_bytes
from orthoseg.mosaic.view import Pixels, View

MAX_PIXELS = 10**12
MAX_SIDE_PX = 5_000_000
MAX_BLOCK_MB = 400
# Pixels this nearly square are used as they are. Web Mercator's are 0.7% off at the equator.
_SQUARE_TOLERANCE = 0.015
_PLAUSIBLE_PIXEL_M = (1e-5, 2e3)
_MB = 2**20
_BACKDROP_PX = 1500


class Mosaic:
    """An open orthomosaic. Use it from one thread at a time."""

    def __init__(
        self,
        path: Path,
        dataset: DatasetReader,
        crs: CRS,
        transform: Affine,
        storage: Storage,
        bands: Asked,
        joined: Joined | None,
    ) -> None:
        self.path = path
        """As it was named: a raster, a folder, or one of several band files."""
        self.joined = joined and replace(joined, crs=crs)
        """Where it is made of tiles or band files."""
        self.files = list(storage.files)
        """All its rasters, with their masks and world files and, for a VRT, sources."""
        self.crs = crs
        self.transform = transform
        self.height, self.width = dataset.shape
        corners = [(0, 0), (self.width, 0), (self.width, self.height), (0, self.height)]
        self.extent = shapely.Polygon([transform @ corner for corner in corners])
        """The raster's rectangle in its CRS, valid or not."""
        self.bounds: tuple[float, float, float, float] = self.extent.bounds
        self.ground = GroundFrame.around(crs, self.bounds)
        # Columns: the ground vectors of a step to the next column, and to the next row.
        self._pixel_m = self.ground.metres_per_unit() @ np.reshape(transform[:6], (2, 3))[:, :2]
        across_m, down_m = np.linalg.norm(self._pixel_m, axis=0)
        shear = abs(self._pixel_m[:, 0] @ self._pixel_m[:, 1]) / (across_m * down_m)
        self._is_square = max(shear, abs(across_m / down_m - 1)) <= _SQUARE_TOLERANCE
        self.pixel_m = float(
            math.sqrt(across_m * down_m) if self._is_square else min(across_m, down_m)
        )
        if not _PLAUSIBLE_PIXEL_M[0] <= self.pixel_m <= _PLAUSIBLE_PIXEL_M[1]:
            raise OrthosegError(
                f"In {self.ground.crs.name}, the pixels of {self.path.name} would be "
                f"{self.pixel_m:.2g} m wide: degrees and metres are probably mixed up. "
                "Name its true CRS with --crs."
            )
        calibration = joined.calibration if joined else None
        self.source = Source(dataset, path, storage, bands, self.pixel_m, calibration)
        self._backdrops: dict[tuple[float, ...], Pixels] = {}

    @cached_property
    def fingerprint(self) -> str:
        """The same for any copy of its files, and another where pixels or position differ."""
        return fingerprint(self.files)

    def identity(self) -> dict[str, Any]:
        """Plain values that change whenever the pixels may have."""
        source = self.source
        return {
            "files": [(path.name, stamp) for path, stamp in source.storage.files.items()],
            "bands": str(source.bands),
            # An .aux.xml may set these, and it is not among the files.
            "values": repr((source.bands.alpha, source.nodata, source.stretch)),
        }

    def view(self, resolution_m: float | None = None) -> View:
        """The mosaic in square ground pixels, along the raster's own rows.

        At native resolution (None), square pixels are not resampled.
        """
        resolution_m = resolution_m or self.pixel_m
        scale = resolution_m / self.pixel_m
        # A resolution typed as the file states it differs from the ground's by the map's scale.
        if abs(scale - 1) < 0.005:
            scale, resolution_m = 1.0, self.pixel_m
        if self._is_square:
            scale = round(scale) if abs(scale / max(1, round(scale)) - 1) < 0.002 else scale
            resolution_m = scale * self.pixel_m
            is_mirrored = np.linalg.det(self._pixel_m) > 0
            linear = Affine.scale(scale, -scale if is_mirrored else scale)
        else:
            east, north = self._pixel_m[:, 0] / np.linalg.norm(self._pixel_m[:, 0]) * resolution_m
            (a, b), (d, e) = np.linalg.solve(self._pixel_m, [[east, north], [north, -east]])
            linear = Affine(a, b, 0, d, e, 0)
        corners = np.array([~linear @ (x, y) for x in (0, self.width) for y in (0, self.height)])
        width, height = np.maximum(1, np.ceil(np.ptp(corners, axis=0) - 0.5))
        to_source = linear @ Affine.translation(*corners.min(axis=0))
        _check_size(int(height), int(width), f"At {resolution_m:.3g} m, {self.path.name}")
        transform = self.transform @ to_source
        return View(int(width), int(height), transform, resolution_m, self.source, to_source)

    def glance(self, resolution_m: float, apart_m: float) -> View:
        """A `view` that spares the file if the overview's pixels are at most `apart_m` apart.

        It is no finer than what it is made from.
        """
        overview = self.source.overview
        if overview and (step_m := overview.step * self.pixel_m) <= apart_m:
            return replace(self.view(max(step_m, resolution_m)), overview=overview)
        return self.view(max(self.pixel_m, resolution_m))

    def scaled(self, scale: float) -> View:
        """In pixels that are `scale` times as wide as its own."""
        return self.view(scale * self.pixel_m)

    def picture(self, bounds: Sequence[float] | None = None, max_size_px: int = 1600) -> Pixels:
        """(left, bottom, right, top) in the mosaic's CRS, north up, in square ground pixels.

        The default is the whole mosaic. The picture is never finer than the mosaic.
        """
        left, bottom, right, top = self.bounds if bounds is None else bounds
        size_m = np.linalg.norm(self.ground.metres_per_unit(), axis=0) * [
            right - left,
            top - bottom,
        ]
        resolution_m = max(self.pixel_m, size_m.max() / max_size_px)
        width, height = (max(1, round(side / resolution_m)) for side in size_m)
        transform = Affine((right - left) / width, 0, left, 0, (bottom - top) / height, top)
        to_source = ~self.transform @ transform
        is_large = width * height * abs(to_source.determinant) > LARGEST_DIRECT_PICTURE_PX
        overview = self.source.overview if is_large else None
        view = View(width, height, transform, resolution_m, self.source, to_source, overview)
        return view.read(0, 0, height, width)

    def backdrop(self, bounds: Sequence[float]) -> Pixels:
        """The picture under a survey's maps. It is read once, so do not change it."""
        if (key := tuple(bounds)) not in self._backdrops:
            self._backdrops = {key: self.picture(bounds, _BACKDROP_PX)}
        return self._backdrops[key]

    def own_values(self, view: View) -> Callable[[int, int, int, int], Values] | None:
        """What reads the file's own values in a window of a view at native resolution.

        None where the view's picture is those values.
        """
        spectrum = self.source.spectrum
        if spectrum.is_picture and not view.is_resampled:
            return None
        return partial(spectrum.nearest, view.to_source)

    def row_cache(self, view: View, rows: int) -> rasterio.Env:
        """A context in which GDAL keeps the blocks under windows of `rows` rows of `view` decoded.

        Otherwise a striped file is decoded again for every tile of a row.
        """
        reach_px = self.source.reach_px if self.source.storage.blocks.is_striped else 0
        return rasterio.Env(GDAL_CACHEMAX=cache_bytes(view, rows, reach_px))


@contextmanager
def open_mosaic(path: str | Path, bands: Asked = None, crs: str | None = None) -> Iterator[Mosaic]:
    """Open a raster file, a folder of tiles or band files, or one of those band files.

    `bands` and `crs` are for files that do not say, or are wrong.
    """
    path = Path(path)
    if not (path.is_file() or path.is_dir()):
        raise OrthosegError(f"There is no file {path}. Check the mosaic's path.")
    with ExitStack() as stack:
        # GDAL's default cache is a share of the machine's memory, which a large mosaic fills.
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=128 * _MB))
        joined = folder_mosaic(path) if path.is_dir() else None
        if joined is None:
            dataset = _open_file(stack, path)
            # Band 1 for all three colours means this very file, as a grey photograph.
            if dataset.count <= 2 and set(re.findall(r"\d+", str(bands))) != {"1"}:
                joined = band_files(path.absolute())
        if joined is not None:
            dataset = stack.enter_context(joined.open())
        _check_size(dataset.height, dataset.width, path.name)
        storage = joined.storage if joined else Storage.of(dataset)
        _check_blocks(storage.blocks, path.name)
        files = [part.path for part in joined.parts] if joined else [path]
        with_crs = next((file for file in files if file.with_suffix(".prj").is_file()), files[0])
        located, found_crs, transform = locate(dataset, with_crs, crs)
        stack.callback(located.close)
        yield Mosaic(path, located, found_crs, transform, storage, bands, joined)


def _open_file(stack: ExitStack, path: Path) -> DatasetReader:
    try:
        dataset = stack.enter_context(open_raster(path))
    except RasterioIOError as error:
        raise OrthosegError(
            f"{path.name} is not a raster that can be read ({error}). Give the orthomosaic as "
            "a GeoTIFF; if it is one, copy or export it again."
        ) from error
    if not dataset.count:
        raise OrthosegError(f"{path.name} holds no single image. Export one as a GeoTIFF.")
    return dataset


def _check_blocks(blocks: Blocks, name: str) -> None:
    if (megabytes := blocks.rows * blocks.columns * blocks.pixel_bytes // _MB) > MAX_BLOCK_MB:
        raise OrthosegError(
            f"{name} can be read only in pieces of {megabytes:,} MB; the limit is {MAX_BLOCK_MB} "
            "MB. Save it in tiles, as with gdal_translate -of COG."
        )


def _check_size(height: int, width: int, subject: str) -> None:
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE_PX:
        raise OrthosegError(
            f"{subject} has {width:,} x {height:,} pixels; the limits are {MAX_SIDE_PX:,} a side "
            f"and {MAX_PIXELS // 10**9:,} gigapixels. Cut it into parts or use larger pixels."
        )
