"""Each listed format is read, and no file makes GDAL ask this test's own server for anything."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import pyogrio
import pytest
from geopandas import GeoDataFrame

from orthoseg.errors import OrthosegError
from orthoseg.inputs.layers import read_layer
from tests.surveyed_field import CRS, box

PLOT = box(0, 0, 3, 2)
DRIVERS = dict.fromkeys(["gpkg", "shp", "geojson", "geojsonl", "gml", "fgb", "tab", "mif"])
DRIVERS |= {"json": "GeoJSON", "sqlite": "SQLite", "gdb": "OpenFileGDB", "kml": "KML"}


def write(path):
    frame = GeoDataFrame({"variety": ["Ilo"]}, geometry=[PLOT], crs=CRS)
    pyogrio.write_dataframe(frame, path, driver=DRIVERS[path.suffix[1:]])
    return path


@pytest.fixture
def url(loopback, monkeypatch):
    """An address of the server. The test fails if it was asked for anything."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    host, log = loopback
    log.write_bytes(b"")
    yield f"http://{host}"
    assert log.read_bytes() == b""


@pytest.mark.parametrize("suffix", DRIVERS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_format_also_zipped_and_in_an_odd_folder(tmp_path, suffix):
    (tmp_path / "plain").mkdir()
    write(tmp_path / "plain" / f"p.{suffix}")
    folder = (tmp_path / "plain").rename(tmp_path / "!trial {1; é")
    before = sorted(folder.iterdir())
    specs = [folder / f"p.{suffix}"]
    if suffix != "json":
        specs += [folder, shutil.make_archive(str(tmp_path / "new!"), "zip", folder)]
    for spec in specs:
        features = read_layer(spec, CRS, kind="polygons").features
        assert features.total_bounds == pytest.approx(PLOT.bounds, abs=0.02)
        assert features["variety"].tolist() == ["Ilo"]
    assert sorted(folder.iterdir()) == before


def geojson(url, kind="link", key="href", **rest):
    crs = {"type": kind, "properties": {key: f"{url}/crs"}}
    return json.dumps({"type": "Point", "coordinates": [1, 2], "crs": crs} | rest)


def vrt(url):
    layer = f'<OGRVRTLayer name="p"><SrcDataSource>{url}/p.json</SrcDataSource></OGRVRTLayer>'
    return f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"


def wfs(url):
    return f"<OGRWFSDataSource><URL>{url}/wfs</URL></OGRWFSDataSource>"


def pipeline(url):
    command = f"gdal vector pipeline ! read {url}/p.json ! write --of stream out"
    return json.dumps({"type": "gdal_streamed_alg", "command_line": command})


def network_link(url):
    return f"<kml><NetworkLink><Link><href>{url}/p.kml</href></Link></NetworkLink></kml>"


def gml(url, member):
    return (
        '<wfs:FeatureCollection xmlns:wfs="http://www.opengis.net/wfs" xmlns:a="urn:a" '
        'xmlns:gml="http://www.opengis.net/gml" xmlns:xlink="http://www.w3.org/1999/xlink" '
        'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="urn:a '
        f'{url}/wfs?SERVICE=WFS&amp;REQUEST=DescribeFeatureType&amp;TYPENAME=a:p">'
        f"<gml:featureMember><a:p>{member}</a:p></gml:featureMember></wfs:FeatureCollection>"
    )


GML_POINT = (
    '<a:geometry><gml:Point srsName="EPSG:32633"><gml:coordinates>500001,5000002'
    "</gml:coordinates></gml:Point></a:geometry>"
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_server_sees_what_gdal_alone_would_fetch(tmp_path, loopback, monkeypatch):
    host, log = loopback
    url = f"http://{host}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, text in {"a.json": geojson(url), "a.gml": gml(url, GML_POINT)}.items():
        log.write_bytes(b"")
        (tmp_path / name).write_text(text, encoding="utf-8")
        pyogrio.list_layers(tmp_path / name)
        assert b"GET" in log.read_bytes()


@pytest.mark.parametrize(
    "name, content, cause",
    [
        *((f"p.{end}", vrt, "follows no links") for end in ("vrt", "shp", "gpkg", "gml", "csv")),
        ("p.kml", vrt, "not KML"),
        ("p.gml", wfs, "follows no links"),
        ("p.geojson", geojson, "CRS as a link"),
        ("p.geojsonl", geojson, "CRS as a link"),
        ("p.geojson", lambda url: geojson(url, "URL", "url"), "CRS as a link"),
        ("p.geojson", lambda url: geojson(url, "name", "name"), "CRS as a link"),
        ("p.geojson", lambda url: f'{{"type":"Feature","geometry":{geojson(url)}}}', "as a link"),
        ("p.gdalg.json", pipeline, "not a readable"),
        ("p.kml", network_link, "p.kml.*follows no links"),
        ("p.gml", lambda url: gml(url, f'<a:geometry xlink:href="{url}/g"/>'), "follows no links"),
        ("p.tab", lambda url: f'!table\nOpen Table "/vsicurl/{url}/a" Hide', "follows no links"),
    ],
)
def test_a_file_whose_data_lies_elsewhere_is_refused(tmp_path, url, name, content, cause):
    (tmp_path / name).write_text(content(url), encoding="utf-8")
    with pytest.raises(OrthosegError, match=cause):
        read_layer(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "p.zip", "w") as archive:
        archive.write(tmp_path / name, name)
    with pytest.raises(OrthosegError):
        read_layer(tmp_path / "p.zip")


def test_an_address_is_no_file(url):
    for spec in (f"{url}/p.geojson", f"/vsicurl/{url}/p.shp", f"WFS:{url}"):
        with pytest.raises(OrthosegError, match="There is no file"):
            read_layer(spec)


def test_a_virtual_table_is_refused(tmp_path, url):
    path = write(tmp_path / "p.sqlite")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA writable_schema = ON")
        made = f"CREATE VIRTUAL TABLE v USING VirtualOGR('{url}/p.json')"
        database.execute("INSERT INTO sqlite_master VALUES ('table', 'v', 'v', 0, ?)", [made])
    with pytest.raises(OrthosegError, match="table v is virtual"):
        read_layer(path)


def test_a_file_that_only_mentions_an_address_is_read(tmp_path, url):
    (tmp_path / "p.gml").write_text(gml(url, GML_POINT), encoding="utf-8")
    (tmp_path / "p.xsd").write_text(
        f'<schema xmlns="http://www.w3.org/2001/XMLSchema"><include schemaLocation="{url}/a.xsd"/>'
        "</schema>",
        encoding="utf-8",
    )
    assert read_layer(tmp_path / "p.gml").features.geometry.x.tolist() == [500001]
    pin = f"<styleUrl>{url}/s#a</styleUrl><Point><coordinates>1,2</coordinates></Point>"
    own = f"<Folder><name>own</name><Placemark>{pin}</Placemark></Folder></kml>"
    (tmp_path / "p.kml").write_text(network_link(url).replace("</kml>", own), encoding="utf-8")
    assert read_layer(f"{tmp_path / 'p.kml'}:own").features.geometry.y.tolist() == [2]
    with pytest.raises(OrthosegError, match="follows no links"):
        read_layer(tmp_path / "p.kml")
