"""One scene, saved in each form in which mosaics come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from numpy.typing import NDArray
from pyproj import Transformer
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, Resampling
from rasterio.warp import calculate_default_transform, reproject
from rasterio.windows import Window

from orthoseg.ground import GroundFrame

_BORDER_PX = 64


@dataclass(frozen=True)
class Scene:
    """(bands, H, W) values in a north-up, metric CRS, and which of them are ground."""

    values: NDArray[Any]
    ground: NDArray[np.bool_]
    crs: CRS
    transform: Affine

    @classmethod
    def read(cls, path: Path, window: Window | None = None) -> "Scene":
        """A crop of an 8-bit mosaic, within a border that is not ground."""
        with rasterio.open(path) as mosaic:
            window = window or Window(0, 0, mosaic.width, mosaic.height)
            values = mosaic.read((1, 2, 3), window=window)
            ground = mosaic.dataset_mask(window=window) > 0
            crs, transform = mosaic.crs, mosaic.window_transform(window)
        values = np.pad(values, [(0, 0), *[(_BORDER_PX, _BORDER_PX)] * 2])
        shift = Affine.translation(-_BORDER_PX, -_BORDER_PX)
        return cls(values, np.pad(ground, _BORDER_PX), crs, transform @ shift)

    def holding(self, values: NDArray[Any], dtype: str = "uint8") -> "Scene":
        return replace(self, values=values.astype(dtype))

    def write(self, path: Path, fill: float = 0, **profile: Any) -> Path:
        values = np.where(self.ground, self.values, np.array(fill, self.values.dtype))
        count, height, width = values.shape
        profile = {"driver": "GTiff", "crs": self.crs, "transform": self.transform} | profile
        size = {"width": width, "height": height, "count": count, "dtype": values.dtype}
        with rasterio.open(path, "w", **size, **profile) as out:
            out.write(values)
        return path

    def with_alpha(self, path: Path, **profile: Any) -> Path:
        alpha = np.full_like(self.values[:1], np.iinfo(self.values.dtype).max)
        rgba = replace(self, values=np.vstack([self.values, alpha]))
        return rgba.write(path, photometric="RGB", alpha="YES", **profile)

    def with_mask(self, path: Path, internal: bool = True, **profile: Any) -> Path:
        self.write(path, 90, **profile)
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open(path, "r+") as out:
            out.write_mask(self.ground)
        return path

    def placed(self, crs: str, turn_deg: float = 0) -> "Scene":
        """The very same pixels, on ground of the same size, under another CRS or turned."""
        height, width = self.ground.shape
        corners = np.array([self.transform @ at for at in ((0, 0), (width, 0), (0, height))])
        on_ground = GroundFrame(self.crs, *corners[0]).points_to_ground(corners)
        pixel_m = np.linalg.norm(on_ground[1]) / width
        x, y = Transformer.from_crs(self.crs, crs, always_xy=True).transform(*corners[0])
        across, down = pixel_m / np.linalg.norm(GroundFrame(crs, x, y).metres_per_unit(), axis=0)
        transform = Affine(across, 0, x, 0, -down, y) @ Affine.rotation(turn_deg)
        return replace(self, crs=CRS.from_string(crs), transform=transform)

    def warped(self, crs: str | CRS, turn_deg: float = 0) -> "Scene":
        """Resampled, as gdalwarp would, to pixels that are square in the units of `crs`."""
        height, width = self.ground.shape
        bounds = rasterio.transform.array_bounds(height, width, self.transform)
        transform, width, height = calculate_default_transform(
            self.crs, crs, width, height, *bounds
        )
        if turn_deg:
            side = round(np.hypot(width, height))
            transform @= Affine.translation(width / 2, height / 2) @ Affine.rotation(turn_deg)
            transform @= Affine.translation(-side / 2, -side / 2)
            width = height = side
        warped = np.zeros((4, height, width), np.uint8)
        reproject(
            np.vstack([self.values, self.ground[None] * np.uint8(255)]),
            warped,
            src_transform=self.transform,
            src_crs=self.crs,
            dst_transform=transform,
            dst_crs=crs,
            src_alpha=4,
            dst_alpha=4,
            resampling=Resampling.lanczos,
        )
        return Scene(warped[:3], warped[3] > 127, CRS.from_user_input(crs), transform)


def _tagged(path: Path, **tags: Sequence[Any]) -> Path:
    with rasterio.open(path, "r+") as out:
        for name, value in tags.items():
            setattr(out, name, value)
    return path


def _copied(scene: Scene, path: Path, driver: str, suffix: str) -> Path:
    copy = path.with_name(f"copy{suffix}")
    rasterio.shutil.copy(scene.with_alpha(path), copy, driver)
    return copy


def _world_file(scene: Scene, path: Path) -> Path:
    with rasterio.Env(GDAL_PAM_ENABLED=False):
        path = scene.write(path.with_suffix(".png"), driver="PNG", worldfile="YES")
    path.with_suffix(".prj").write_text(scene.crs.to_wkt(version="WKT1_ESRI"))
    return path


def _control_points(scene: Scene, path: Path) -> Path:
    height, width = scene.ground.shape
    corners = [(row, col) for row in (0, height) for col in (0, width)]
    points = [GroundControlPoint(row, col, *scene.transform @ (col, row)) for row, col in corners]
    return scene.with_alpha(path, transform=None, gcps=points)


def _south_up(scene: Scene, path: Path) -> Path:
    transform = scene.transform @ Affine(1, 0, 0, 0, -1, len(scene.ground))
    return Scene(scene.values[:, ::-1], scene.ground[::-1], scene.crs, transform).with_alpha(path)


def _reflectance(scene: Scene) -> NDArray[np.float64]:
    """Linear light, as a calibrated camera gives it: sRGB undone, with white at 60%."""
    shade = scene.values / 255
    return 0.6 * np.where(shade <= 0.04045, shade / 12.92, ((shade + 0.055) / 1.055) ** 2.4)


def _multispectral(scene: Scene, path: Path) -> Path:
    bands = scene.holding(scene.values[[2, 1, 0, 1, 1]] * 257.0, "uint16")
    names = ["Blue", "Green", "Red", "Red edge", "NIR"]
    return _tagged(bands.write(path, nodata=0), descriptions=names)


_BGR = [ColorInterp.blue, ColorInterp.green, ColorInterp.red]
_JPEG = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True, "jpeg_quality": 90}
_FEET = "+proj=tmerc +lat_0={1:.0f} +lon_0={0:.0f} +datum=WGS84 +units=us-ft"


def _in_feet(scene: Scene) -> str:
    to_degrees = Transformer.from_crs(scene.crs, 4326, always_xy=True)
    return _FEET.format(*to_degrees.transform(*scene.transform @ (0, 0)))


Form = Callable[[Scene, Path], Path]

SAME_PIXELS: dict[str, Form] = {
    "RGBA": Scene.with_alpha,
    "internal mask": Scene.with_mask,
    "external mask": lambda s, p: s.with_mask(p, internal=False),
    "nodata 0": lambda s, p: s.write(p, nodata=0),
    "nodata 255": lambda s, p: s.write(p, 255, nodata=255),
    "black border": Scene.write,
    "white border": lambda s, p: s.write(p, 255),
    "16-bit": lambda s, p: s.holding(s.values * 257.0, "uint16").with_alpha(p),
    "16-bit, times 256": lambda s, p: s.holding(s.values * 256.0, "uint16").write(p),
    "16-bit, to 10,000": lambda s, p: s.holding(s.values / 0.0255, "uint16").write(p, nodata=0),
    "float, nodata -10000": lambda s, p: s.holding(s.values / 255, "float32").write(
        p, -10000, nodata=-10000
    ),
    "float, NaN": lambda s, p: s.holding(s.values / 255, "float32").write(p, np.nan, nodata=np.nan),
    "BGR": lambda s, p: _tagged(s.holding(s.values[::-1]).write(p, nodata=0), colorinterp=_BGR),
    "multispectral": _multispectral,
    "tiled BigTIFF": lambda s, p: s.with_alpha(p, tiled=True, bigtiff="yes", compress="lzw"),
    "COG": lambda s, p: _copied(s, p, "COG", ".tif"),
    "VRT": lambda s, p: _copied(s, p, "VRT", ".vrt"),
    "PNG with a world file": _world_file,
    "control points": _control_points,
    "south up": _south_up,
    "rotated transform": lambda s, p: s.placed(s.crs.to_string(), 30).with_alpha(p),
    "EPSG:4326": lambda s, p: s.placed("EPSG:4326").with_alpha(p),
    "Web Mercator": lambda s, p: s.placed("EPSG:3857").with_alpha(p),
    "US feet": lambda s, p: s.placed(_in_feet(s)).with_alpha(p),
}
"""Forms that keep the picture whole."""

CHANGED_PIXELS: dict[str, Form] = {
    "JPEG with a mask": lambda s, p: s.with_mask(p, **_JPEG),
    "JPEG, black border": lambda s, p: s.write(p, **_JPEG),
    "WebP": lambda s, p: s.with_alpha(p, compress="webp", tiled=True, webp_level=90),
    "float, dim": lambda s, p: s.holding(s.values / 255 * 0.4, "float32").write(p, np.nan),
    "float, linear": lambda s, p: s.holding(_reflectance(s), "float32").write(p, np.nan),
    "16-bit, linear": lambda s, p: s.holding(_reflectance(s) * 32768, "uint16").write(p, 65535),
    "warped to EPSG:4326": lambda s, p: s.warped("EPSG:4326").with_alpha(p),
    "warped to Web Mercator": lambda s, p: s.warped("EPSG:3857").with_alpha(p),
    "warped to US feet": lambda s, p: s.warped(_in_feet(s)).with_alpha(p),
    "warped by 30 degrees": lambda s, p: s.warped(s.crs, 30).with_alpha(p),
}
"""Forms that lose detail, or the camera's exposure."""
