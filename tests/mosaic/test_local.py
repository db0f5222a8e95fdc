"""Whatever a raster names, no connection is made. Every address here is the test's own server."""

import json
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.errors import RasterioIOError
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from orthoseg import OrthosegError
from orthoseg.cores import map_ahead
from orthoseg.inputs.elevation import open_elevation
from orthoseg.inputs.photo_folder import is_photos
from orthoseg.mosaic.local import is_local_name, offline
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.mosaic.samples import read_stored
from tests.id_fields import UTM, write_raster
from tests.mosaic.test_reader import SCENE, read

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture
def server(loopback, monkeypatch):
    """Its URL, and a function for the number of connections."""
    host, log = loopback
    log.write_text("")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    bucket = {"S3_ENDPOINT": host, "NO_SIGN_REQUEST": "YES", "HTTPS": "NO", "VIRTUAL_HOSTING": "NO"}
    for name, value in bucket.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return f"http://{host}", lambda: len(log.read_text().splitlines())


def vrt(inner, dataset="", band=""):
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{n}" {band}>{inner}</VRTRasterBand>' for n in "123"
    )
    return (
        f'<VRTDataset rasterXSize="320" rasterYSize="240"><SRS>{UTM}</SRS><GeoTransform>'
        f"500000,0.01,0,5000000,0,-0.01</GeoTransform>{dataset}{bands}</VRTDataset>"
    )


def source(name, kind="SimpleSource"):
    return f'<{kind}><SourceFilename relativeToVRT="1">{name}</SourceFilename></{kind}>'


def wms(url):
    return (
        f'<GDAL_WMS><Service name="TMS"><ServerUrl>{url}/${{z}}/${{x}}/${{y}}.png</ServerUrl>'
        "</Service><DataWindow><UpperLeftX>0</UpperLeftX><UpperLeftY>9</UpperLeftY>"
        "<LowerRightX>9</LowerRightX><LowerRightY>0</LowerRightY><TileLevel>0</TileLevel>"
        "<SizeX>160</SizeX><SizeY>120</SizeY></DataWindow></GDAL_WMS>"
    )


def stac(url):
    item = {"type": "Feature", "stac_version": "1.0.0", "assets": {"a": {"href": f"{url}/a.tif"}}}
    return json.dumps(item)


def overview_file(url):
    return (
        '<Metadata domain="OVERVIEWS">'
        f'<MDI key="OVERVIEW_FILE">/vsicurl/{url}/o.tif</MDI></Metadata>'
    )


def files(url):
    """By case, files to write beside a sound `a.tif`. The first one is opened."""
    remote, local = vrt(source(f"/vsicurl/{url}/a.tif")), source("a.tif")
    mask = f'<MaskBand><VRTRasterBand dataType="Byte">{source(url)}</VRTRasterBand></MaskBand>'
    warp = f"<GDALWarpOptions><SourceDataset>{url}/a.tif</SourceDataset></GDALWarpOptions>"
    root = f'<OpenOptions><OOI key="ROOT_PATH">/vsicurl/{url}</OOI></OpenOptions></Simple'
    return {
        "url": {"b.vrt": vrt(source(f"{url}/a.tif"))},
        "vsicurl": {"b.vrt": remote},
        "escaped": {"b.vrt": remote.replace("/vsi", "&#47;vsi").replace("://", "&#58;//")},
        "streaming": {"b.vrt": vrt(source(f"/vsicurl_streaming/{url}/a.tif"))},
        "zipped": {"b.vrt": vrt(source(f"/vsizip//vsicurl/{url}/a.zip/a.tif"))},
        "bucket": {"b.vrt": vrt(source("/vsis3/bucket/a.tif"))},
        "driver's prefix": {"b.vrt": vrt(source(f"WMS:{url}/wms"))},
        "lower case": {"b.vrt": remote.replace("SourceFilename", "sourcefilename")},
        "attribute": {"b.vrt": vrt(f'<SimpleSource SourceFilename="/vsicurl/{url}/a.tif"/>')},
        "disguised": {"b.vrt": remote.replace("<SourceFilename", '<SourceFilename key="note"')},
        "named as a tiff": {"b.tif": remote},
        "nested": {"b.vrt": vrt(source("c.vrt")), "c.vrt": vrt(source("d.tif")), "d.tif": remote},
        "root path": {"b.vrt": vrt(source("c.vrt").replace("</Simple", root)), "c.vrt": vrt(local)},
        "vrt's overview": {"b.vrt": vrt(local + source(f"{url}/o.tif", "Overview"))},
        "vrt's overview file": {"b.vrt": vrt(local, overview_file(url))},
        "vrt's mask": {"b.vrt": vrt(local, mask)},
        "vrt's crs": {"b.vrt": vrt(local).replace(UTM, f"{url}/crs")},
        "warped": {"b.vrt": vrt("", warp).replace("t r", 't subClass="VRTWarpedDataset" r', 1)},
        "wms": {"b.xml": wms(url)},
        "wms as a source": {"b.vrt": vrt(source("c.tif")), "c.tif": wms(url)},
        "wmts": {
            "b.xml": f"<GDAL_WMTS><GetCapabilitiesUrl>{url}/c</GetCapabilitiesUrl></GDAL_WMTS>"
        },
        "wcs": {"b.xml": f"<WCS_GDAL><ServiceURL>{url}/wcs?</ServiceURL></WCS_GDAL>"},
        "stac": {"b.json": stac(url)},
        "gti": {
            "b.gti": f"<GDALTileIndexDataset><IndexDataset>/vsicurl/{url}/i.fgb</IndexDataset>"
            "</GDALTileIndexDataset>"
        },
        "overviews": {"a.tif": None, "a.tif.ovr": remote},
        "overviews in capitals": {"a.tif": None, "A.tif.Ovr": wms(url)},
        "mask": {"a.tif": None, "a.tif.msk": remote},
        "a source's overviews": {"b.vrt": vrt(local), "a.tif.ovr": wms(url)},
        "aux.xml": {
            "a.tif": None,
            "a.tif.aux.xml": f"<PAMDataset>{overview_file(url)}</PAMDataset>",
        },
    }


@pytest.mark.parametrize("case", files(""))
def test_a_file_that_names_the_network_is_refused(case, server, tmp_path):
    url, connections = server
    write_raster(tmp_path / "a.tif", SCENE)
    for name, text in (written := files(url)[case]).items():
        if text:
            (tmp_path / name).write_text(text)
    path = tmp_path / next(iter(written))
    with pytest.raises(OrthosegError, match="only pixels from local files"):
        read(path)
    with pytest.raises(OrthosegError, match="local files"), open_elevation(path, UTM):
        pass
    assert connections() == 0


def test_the_server_would_notice_and_the_second_guard_holds(server):
    url, connections = server
    for name in (f"/vsicurl/{url}/one.tif", f"/vsicurl_streaming/{url}/one.tif", wms(url)):
        with pytest.raises(RasterioIOError), offline(), rasterio.open(name) as raster:
            raster.read()
    assert connections() == 0
    with pytest.raises(RasterioIOError):
        rasterio.open(f"/vsicurl/{url}/two.tif")
    assert connections() > 0


def test_the_second_guard_holds_in_any_thread_that_reads(server):
    url, connections = server
    unchecked = vrt(source(f"/vsicurl/{url}/three.tif"))
    with MemoryFile(unchecked.encode(), ext="vrt") as file, file.open() as raster:
        corner = partial(read_stored, raster, "a.vrt", [1], Window(0, 0, 9, 9))
        with pytest.raises(OrthosegError, match="cannot be read"):
            next(map_ahead(corner, [(9, 9)]))
    assert connections() == 0


def test_no_crs_is_fetched_and_no_photo_hides_a_service(server, tmp_path):
    url, connections = server
    path = write_raster(tmp_path / "a.tif", SCENE, crs=None)
    path.with_suffix(".prj").write_text(f"{url}/crs")
    for options in ({}, {"crs": f"{url}/crs"}):
        with pytest.raises(OrthosegError, match="does not name a CRS"):
            read(path, **options)
    (tmp_path / "b.png").write_text(wms(url))
    with pytest.raises(OrthosegError, match="local files"):
        is_photos(tmp_path / "b.png")
    assert connections() == 0


def test_a_vrts_python_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    code = (
        "<PixelFunctionType>f</PixelFunctionType><PixelFunctionLanguage>Python"
        "</PixelFunctionLanguage><PixelFunctionCode>def f(*a, **k): pass</PixelFunctionCode>"
    )
    (tmp_path / "a.vrt").write_text(vrt(code, band='subClass="VRTDerivedRasterBand"'))
    with pytest.raises(OrthosegError, match="Python code"):
        read(tmp_path / "a.vrt")


def test_proj_stays_offline_whatever_the_environment_says(server):
    check = "import pyproj, orthoseg.mosaic.reader; assert not pyproj.network.is_network_enabled()"
    online = {"PROJ_NETWORK": "ON", "PROJ_NETWORK_ENDPOINT": server[0]}
    subprocess.run([sys.executable, "-c", check], env=os.environ | online, check=True)


def test_local_vrts_are_read_warped_or_with_a_link_in_their_notes(server, tmp_path):
    url, connections = server
    path = write_raster(tmp_path / "a.tif", SCENE)
    notes = f'<Metadata><MDI key="LICENCE">{url}</MDI><MDI key="PATH">D:\\x</MDI></Metadata>'
    (tmp_path / "b.vrt").write_text(vrt(source("a.tif"), notes))
    assert (read(tmp_path / "b.vrt").rgb == SCENE[..., :1]).all()
    with rasterio.open(path) as raster, WarpedVRT(raster) as warped:
        rasterio.shutil.copy(warped, tmp_path / "c.vrt", "VRT")
    assert (read(tmp_path / "c.vrt").rgb == SCENE).all()
    assert connections() == 0


@pytest.mark.parametrize("content", [b"", b"II*\0\x08\0\0\0"])
def test_half_built_overviews_do_no_harm(content, tmp_path):
    (tmp_path / "a.tif.ovr").write_bytes(content)
    assert (read(write_raster(tmp_path / "a.tif", SCENE)).rgb == SCENE).all()


@pytest.mark.parametrize("driver", ["ENVI", "HFA", "GPKG", "JP2OpenJPEG"])
def test_other_local_formats_are_read(driver, tmp_path):
    path = tmp_path / ("a.gpkg" if driver == "GPKG" else "a.img")
    with open_mosaic(write_raster(path, SCENE, driver=driver)) as mosaic:
        assert np.abs(mosaic.view().read(0, 0, 240, 320).rgb - SCENE.astype(int)).mean() < 3


@pytest.mark.parametrize(
    ("name", "owner", "allowed"),
    [
        (r"\\nas\drone\tiles\a.tif", r"\\NAS\drone\field.vrt", True),
        ("//nas/drone/a.tif", r"\\nas\drone\field.vrt", True),
        (r"tiles\a.tif", r"\\nas\drone\field.vrt", True),
        (r"D:\tiles\a.tif", r"C:\field.vrt", True),
        ("flight 10:30.tif", "/home/field.vrt", True),
        (r"\\other\drone\a.tif", r"\\nas\drone\field.vrt", False),
        (r"\\nas\drone\a.tif", r"C:\field.vrt", False),
        (r"\\?\UNC\nas\drone\a.tif", r"C:\field.vrt", False),
        (r"\??\UNC\nas\drone\a.tif", r"C:\field.vrt", False),
    ],
)
def test_a_vrt_may_name_only_the_share_that_it_lies_on(name, owner, allowed):
    assert is_local_name(name, owner) == allowed
