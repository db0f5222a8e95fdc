"""The maps as cloud-optimised GeoTIFFs."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS

from orthoseg.measure.results import Maps
from orthoseg.outputs.written import RECORD_FILE, Written, content_digest

WEED_MAPS = {
    "weed_cover.tif": "weed cover in percent of surveyed ground",
    "weed_density.tif": "weeds per m2 of surveyed ground",
}


def write_maps(maps: Maps, crs: CRS, folder: Path, weight_name: str = "dry weight") -> None:
    grids = {
        "density.tif": (maps.density_per_m2, "plants per m2 of surveyed ground"),
        "cover.tif": (maps.cover_percent, "canopy cover in percent of surveyed ground"),
        "yield.tif": (maps.yield_g_per_m2, f"g of {weight_name} per m2 of surveyed ground"),
        "surveyed_area.tif": (maps.surveyed_m2, "m2 of surveyed ground in the cell"),
    }
    for name, (grid, description) in grids.items():
        if grid is not None:
            write_grid(grid, maps.transform, crs, folder / name, description)


def write_weed_maps(maps: Maps, crs: CRS, folder: Path) -> None:
    grids = maps.cover_percent, maps.density_per_m2
    for (name, description), grid in zip(WEED_MAPS.items(), grids, strict=True):
        write_grid(grid, maps.transform, crs, folder / name, description)


def keep_maps(
    names: Iterable[str], home: Path, folder: Path, name_for: Callable[[str], str]
) -> None:
    """Without the mosaic, stage the last analysis's maps again, if they are as it wrote them."""
    written = Written.read(home / RECORD_FILE).files
    for name in names:
        old = home / name_for(name)
        if old.is_file() and content_digest(old) in written.get(old.name, ()):
            shutil.copyfile(old, folder / name)


def write_grid(
    grid: NDArray[Any], transform: Affine, crs: Any, path: Path, description: str, **options: Any
) -> None:
    """NaN is no data. `options` are those of GDAL's COG driver."""
    with rasterio.open(
        path,
        "w",
        driver="COG",
        height=grid.shape[0],
        width=grid.shape[1],
        count=1,
        dtype="float32",
        crs=crs.to_wkt(),
        transform=transform,
        nodata=np.nan,
        compress="deflate",
        resampling="average",
        **options,
    ) as raster:
        raster.write(grid.astype(np.float32, copy=False), 1)
        raster.set_band_description(1, description)
