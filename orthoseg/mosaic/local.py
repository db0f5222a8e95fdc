"""Opens rasters from local files only.

A raster can name others: a VRT its sources, and any file its overviews and mask. GDAL opens those
with any driver, some of which go online. So each file is checked before GDAL comes to it.
"""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import pyproj.network
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader

from orthoseg.errors import OrthosegError

# These begin with a signature, so that no other driver takes them for its own.
PART_DRIVERS = ("GTiff", "JPEG", "PNG", "WEBP", "JP2OpenJPEG", "BMP", "HFA", "ECW", "MrSID", "VRT")
"""For a file that another one names."""
DRIVERS = (
    *PART_DRIVERS,
    *("GPKG", "MBTiles", "ENVI", "EHdr", "RST", "RRASTER", "SAGA", "netCDF"),
    *("AAIGrid", "AIG", "GSAG", "GSBG", "GS7BG", "XYZ", "USGSDEM", "SRTMHGT", "DTED"),
)
"""For a file that the user names."""

# A second guard, for a name that the checks miss. With such a proxy, curl fails before it connects.
_OFFLINE = {
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "CPL_VSIL_CURL_ALLOWED_EXTENSIONS": ".no-such-file",
    "GDAL_HTTP_PROXY": "offline://",
    "GDAL_HTTPS_PROXY": "offline://",
}
# A URL, one of GDAL's file systems, a driver's prefix such as WMS:, or a description in line.
_NO_PATH = re.compile(r"://|^[/\\]vsi|^\w{2,}:|[<{]", re.IGNORECASE)
_SERVICE = re.compile(rb"<(\?xml|\w*GDAL|\w*Capabilities)|stac_version")
_NAMES_A_FILE = re.compile(r"(filename|dataset|path|overview_file)$")
_VRT_KINDS = re.compile(r"vrt(sourced|derived|warped|pansharpened)(dataset|rasterband)")
_MOST_NESTED = 16

# PROJ would fetch grids if the user's other software asks for that. GDAL and pyproj each have one.
os.environ["PROJ_NETWORK"] = "OFF"
pyproj.network.set_network_enabled(False)


def offline(**settings: object) -> rasterio.Env:
    """The context in which to read pixels: GDAL opens a VRT's sources only then."""
    return rasterio.Env(**_OFFLINE, **settings)


@contextmanager
def open_raster(path: Path, drivers: tuple[str, ...] = DRIVERS) -> Iterator[DatasetReader]:
    """Raises `RasterioIOError` if it is no raster, and `OrthosegError` if it reaches elsewhere."""
    with offline(), _open(path.absolute(), drivers, set(), 0) as raster:
        yield raster


def _first_text(path: Path) -> bytes:
    """What GDAL searches to tell which text format a file has."""
    try:
        with path.open("rb") as file:
            return file.read(1024).partition(b"\0")[0]
    except OSError as error:
        raise RasterioIOError(error.strerror) from error


def _open(path: Path, drivers: tuple[str, ...], seen: set[Path], depth: int) -> DatasetReader:
    text = _first_text(path)
    if b"<VRTDataset" in text:
        for name in _named_in_vrt(path):
            _check_named(name, path, seen, depth)
    elif _SERVICE.search(text) or ".gti." in path.name.lower():
        raise _not_local(path, "describes a web service or an index of other files")
    for sidecar in _sidecars(path):
        _check_part(sidecar, path, seen, depth)
    # Each caller has its own words for a raster that has no place on the ground.
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        raster = DatasetReader(os.fspath(path), driver=list(drivers))
    try:
        if name := raster.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
            _check_named(name, path, seen, depth)
    except OrthosegError:
        raster.close()
        raise
    return raster


def _check_part(part: Path, owner: Path, seen: set[Path], depth: int) -> None:
    if part in seen:
        return
    if depth >= _MOST_NESTED:
        raise _not_local(owner, f"is nested over {_MOST_NESTED} files deep")
    seen.add(part)
    try:
        _open(part, PART_DRIVERS, seen, depth + 1).close()
    except RasterioIOError as error:
        # Building overviews may have been cancelled. GDAL does without a TIFF that it cannot open.
        if part.suffix.lower() == ".ovr" and _first_text(part) in (b"", b"II*", b"II+", b"MM"):
            return
        raise OrthosegError(
            f"{owner.name} goes with {part.name}, which is damaged, or is no GeoTIFF, JPEG or PNG "
            f"({error}). Export that file again, or if it holds overviews, delete it."
        ) from error


def _check_named(name: str, owner: Path, seen: set[Path], depth: int) -> None:
    name = name.lstrip().removeprefix(":::BASE:::")
    # Resolving turns a mapped drive into its share.
    if not any(is_local_name(name, str(path)) for path in (owner, owner.resolve())):
        raise _not_local(owner, f"names {name[:80]!r}")
    # Wherever GDAL may look for it.
    places = {folder / name for folder in (owner.parent, owner.resolve().parent, Path.cwd())}
    if not (found := [place for place in places if place.is_file()]):
        if re.fullmatch(r"[^=?]*\.ovr", name):  # GDAL does without lost overviews.
            return
        raise OrthosegError(f"{owner.name} needs {name}, which is missing. Put it back.")
    for place in found:
        _check_part(place, owner, seen, depth)


def is_local_name(name: str, owner: str) -> bool:
    """Whether the file `owner` may name this one. Nothing is looked up.

    Windows sends the user's login to any share that is looked at, so it must be the owner's own.
    """
    if re.match(r"[/\\]([/\\]|\?\?)", name):
        return PureWindowsPath(name).drive.lower() == (PureWindowsPath(owner).drive.lower() or None)
    return not _NO_PATH.search(name)


def _named_in_vrt(path: Path) -> Iterator[str]:
    """GDAL reads a setting from an element or an attribute alike, in any capitals."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        if "<!DOCTYPE" in text:  # GDAL would read its entities otherwise.
            raise ElementTree.ParseError("it has a DOCTYPE")
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise RasterioIOError(f"not a well-formed VRT: {error}") from error
    for element in root.iter():
        settings = [(_plain(key), value) for key, value in element.attrib.items()]
        if (tag := _plain(element.tag)) in ("mdi", "ooi") and settings:
            tag = settings[0][1].lower()
            # Other metadata only remembers a file, such as the exporter's project.
            if not re.fullmatch(r"[xy]_dataset|overview_file|root_path|srs", tag):
                continue
        for key, value in [(tag, element.text or ""), *settings]:
            if not (word := value.strip().lower()):
                continue
            if key == "pixelfunctionlanguage" and word != "c":
                raise _not_local(path, "holds Python code")
            if key == "root_path" or (key == "subclass" and not _VRT_KINDS.fullmatch(word)):
                raise _not_local(path, f"is a kind of VRT that is not read ({value[:80]})")
            if key.endswith("srs") and re.match(r"(esri::)?(https?:|ftp:|[/\\])", word):
                raise _not_local(path, f"names {value[:80]!r} as its CRS")
            if _NAMES_A_FILE.search(key):
                yield value


def _plain(name: str) -> str:
    return name.rpartition("}")[2].lower()


def _sidecars(path: Path) -> list[Path]:
    """Its overviews and mask, which GDAL finds in any capitals."""
    listed = _sidecar_names(path.parent, path.parent.stat().st_mtime_ns)
    wanted = [path.name + suffix for suffix in (".ovr", ".msk", ".OVR", ".MSK")]
    names = {*wanted, *(name for one in wanted for name in listed.get(one.lower(), ()))}
    return [path.with_name(name) for name in sorted(names) if path.with_name(name).is_file()]


@lru_cache(maxsize=8)
def _sidecar_names(folder: Path, _changed: int) -> dict[str, list[str]]:
    """Kept, or a folder of tiles would be listed again for each of them."""
    names: dict[str, list[str]] = {}
    with suppress(PermissionError):  # Then GDAL cannot list it either.
        for path in folder.iterdir():
            if path.suffix.lower() in (".ovr", ".msk"):
                names.setdefault(path.name.lower(), []).append(path.name)
    return names


def _not_local(path: Path, cause: str) -> OrthosegError:
    return OrthosegError(
        f"{path.name} {cause}, and orthoseg reads only pixels from local files. Save the raster "
        "as a GeoTIFF, as in QGIS with Export > Save As, and give that."
    )
