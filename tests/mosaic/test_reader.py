"""The same scene, however it is stored, gives the same pixels on the same ground."""

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod, Transformer
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

from orthoseg import OrthosegError
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.stitch.outline import to_map
from tests.id_fields import CENTIMETRE, UTM, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

_noise = np.random.default_rng(0).integers(15, 245, (15, 20, 3)).astype(np.uint8)
SCENE = cv2.resize(_noise, (320, 240), interpolation=cv2.INTER_LINEAR)
GROUND = np.add(*np.mgrid[:240, :320]) > 100


def bordered(fill, scene=SCENE):
    return np.where(GROUND[..., None], scene, np.array(fill, scene.dtype))


def read(path, **options):
    with open_mosaic(path, **options) as mosaic:
        view = mosaic.view()
        return view.read(0, 0, view.height, view.width)


def edited(path, pixels, edit, **profile):
    with rasterio.open(write_raster(path, pixels, **profile), "r+") as dataset:
        edit(dataset)
    return path


def masked(path, internal):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        return edited(path, SCENE, lambda dataset: dataset.write_mask(GROUND))


def copied(path, driver):
    rasterio.shutil.copy(write_raster(path, bordered(0), nodata=0), path.with_name("b"), driver)
    return path.with_name("b")


def world_file(path):
    path = path.with_suffix(".png")
    cv2.imencode(".png", bordered(0)[..., ::-1])[1].tofile(path)
    path.with_suffix(".pgw").write_text("0.01\n0\n0\n-0.01\n500000.005\n4999999.995\n")
    path.with_suffix(".prj").write_text(rasterio.CRS.from_string(UTM).to_wkt(version="WKT1_ESRI"))
    return path


def control_points(path, bend_m=0.0):
    places = [(c, r, *(CENTIMETRE @ (c, r))) for c in (0, 160, 320) for r in (0, 120, 240)]
    points = [GroundControlPoint(r, c, x, y + bend_m * (c == 160)) for c, r, x, y in places]
    return write_raster(path, bordered(0), transform=None, gcps=points)


def setting(name, value):
    return lambda dataset: setattr(dataset, name, value)


REFLECTANCE = SCENE / np.float32(255)
RGBA = np.dstack([SCENE, GROUND * np.uint8(255)])
BGR = [ColorInterp.blue, ColorInterp.green, ColorInterp.red]
FIVE = np.dstack([bordered(0)[..., [2, 1, 1, 0, 1]]]).astype(np.uint16) * 257
STORED = {
    "alpha": lambda p: write_raster(p, RGBA),
    "unlabelled alpha": lambda p: write_raster(p, RGBA, photometric="minisblack"),
    "internal mask": lambda p: masked(p, True),
    "external mask": lambda p: masked(p, False),
    "nodata 0": lambda p: write_raster(p, bordered(0), nodata=0),
    "nodata 255": lambda p: write_raster(p, bordered(255), nodata=255),
    "nodata -10000": lambda p: write_raster(p, bordered(-10000, REFLECTANCE), nodata=-10000),
    "undeclared -10000": lambda p: write_raster(p, bordered(-10000, REFLECTANCE)),
    "nan": lambda p: write_raster(p, bordered(np.nan, REFLECTANCE), nodata=np.nan),
    "black border": lambda p: write_raster(p, bordered(0)),
    "white border": lambda p: write_raster(p, bordered(255)),
    "16 bits": lambda p: write_raster(p, bordered(255).astype(np.uint16) * 257),
    "bgr": lambda p: edited(p, bordered(0)[..., ::-1], setting("colorinterp", BGR)),
    "described": lambda p: edited(
        p, FIVE, setting("descriptions", ["Blue", "Green", "Red edge", "Red", "NIR"])
    ),
    "bigtiff": lambda p: write_raster(p, bordered(0), tiled=True, bigtiff="yes", compress="lzw"),
    "cog": lambda p: copied(p, "COG"),
    "vrt": lambda p: copied(p, "VRT"),
    "world file": world_file,
    "control points": control_points,
    "south up": lambda p: write_raster(
        p, bordered(0)[::-1], transform=CENTIMETRE @ Affine(1, 0, 0, 0, -1, 240)
    ),
}


@pytest.mark.parametrize("way", STORED)
def test_lossless_storage_gives_the_same_pixels(way, tmp_path):
    pixels = read(STORED[way](tmp_path / "Fläche 田.tif"))
    assert (pixels.valid == GROUND).all()
    assert (pixels.rgb == bordered(0)).all()
    assert pixels.transform.almost_equals(CENTIMETRE, 1e-6)


@pytest.mark.parametrize("compress", ["jpeg", "webp"])
@pytest.mark.parametrize("fill", [0, 255])
def test_lossy_borders(compress, fill, tmp_path):
    pixels = read(write_raster(tmp_path / "a.tif", bordered(fill), compress=compress, tiled=True))
    assert pixels.valid[GROUND].mean() > 0.999
    assert pixels.valid.sum() == pytest.approx(GROUND.sum(), rel=0.01)


@pytest.mark.parametrize("white", [np.float32(0.1), np.float32(0.7), np.uint16(9000)])
def test_linear_reflectance_looks_like_the_photograph_through_any_window(white, tmp_path):
    photograph = SCENE + np.random.default_rng(0).uniform(-0.5, 0.5, SCENE.shape)
    photograph[:, 160:] *= 0.7
    light = ((photograph / 255 + 0.055) / 1.055) ** 2.4
    with open_mosaic(write_raster(tmp_path / "a.tif", (light * white).astype(white.dtype))) as file:
        halves = [file.view().read(0, col, 240, 160).rgb for col in (0, 160)]
    gain = np.hstack(halves) / photograph
    assert np.percentile(gain, [1, 99]) == pytest.approx(np.median(gain), rel=0.06)
    assert 1 <= np.median(gain) < 1.2


def test_nodata_in_one_band_or_a_glint_makes_no_hole(tmp_path):
    scene = SCENE.copy()
    scene[50:90, 50:90, 0] = scene[120:123, 120:123] = 255
    assert read(write_raster(tmp_path / "a.tif", scene, nodata=255)).valid.all()


@pytest.mark.parametrize("nodata", [-10000, np.nan])
def test_a_float_pixel_that_lacks_one_band_makes_no_hole(nodata, tmp_path):
    scene = bordered(nodata, REFLECTANCE)
    scene[150:190, 50:90, 0] = nodata
    pixels = read(write_raster(tmp_path / "a.tif", scene, nodata=nodata))
    assert (pixels.valid == GROUND).all()
    assert (pixels.rgb[..., 1:] == bordered(0)[..., 1:]).all()
    assert pixels.rgb[160, 60, 0] == pytest.approx(SCENE[160, 60, 1:].mean(), abs=1)


@pytest.mark.parametrize("factor", [*np.uint16([257, 256, 40]), *np.float32([1 / 255, 0.0013])])
def test_a_dark_photograph_in_more_bits_keeps_its_own_values(factor, tmp_path):
    dark = SCENE // 4
    assert (read(write_raster(tmp_path / "a.tif", dark * factor)).rgb == dark).all()


def test_a_black_backdrop_is_ground(tmp_path):
    y, x = np.mgrid[:240, :320] % 40 - 20
    scene = SCENE * (np.hypot(y, x) < 10)[..., None]
    assert read(write_raster(tmp_path / "a.tif", scene)).valid.all()


def test_bent_control_points_are_followed(tmp_path):
    with open_mosaic(control_points(tmp_path / "a.tif", bend_m=0.2)) as mosaic:
        x, y = CENTIMETRE @ (160, 120)
        spot = mosaic.picture((x - 0.02, y + 0.18, x + 0.02, y + 0.22)).rgb
    assert spot.mean((0, 1)) == pytest.approx(SCENE[118:122, 158:162].mean((0, 1)), abs=6)


@pytest.mark.parametrize(
    ("crs", "pixel"),
    [
        ("EPSG:4326", 2e-7),
        ("EPSG:3857", 0.02),
        ("EPSG:2285", 0.05),
        ("EPSG:4807", 2e-7),
        ("EPSG:32610", 0.01),
    ],
)
@pytest.mark.parametrize("angle", [0, 30])
def test_pixels_are_square_in_true_metres(crs, pixel, angle, tmp_path):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(-122, 48.5)
    transform = Affine(pixel, 0, x, 0, -pixel, y) @ Affine.rotation(angle)
    path = write_raster(tmp_path / "a.tif", SCENE, crs=crs, transform=transform)
    to_degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform
    with open_mosaic(path) as mosaic:
        view = mosaic.view(0.03)
        corners = [to_degrees(*(view.transform @ xy)) for xy in ((0, 0), (100, 0), (0, 100))]
        sides = [Geod(ellps="WGS84").inv(*corners[i], *corners[i - 1])[2] for i in range(3)]
        assert sorted(sides) == pytest.approx([3, 3, 3 * 2**0.5], rel=0.003)
        square = mosaic.ground.to_ground(to_map(shapely.box(0, 0, 100, 100), view.transform))
        assert square.area == pytest.approx(9, rel=0.003)
        ground_m2 = view.read(0, 0, view.height, view.width).valid.sum() * 0.03**2
        assert ground_m2 == pytest.approx(mosaic.ground.to_ground(mosaic.extent).area, rel=0.01)


def test_a_local_site_grid_is_taken_at_its_unit(tmp_path):
    crs = 'LOCAL_CS["Site",UNIT["foot",0.3048],AXIS["X",EAST],AXIS["Y",NORTH]]'
    with open_mosaic(write_raster(tmp_path / "a.tif", SCENE, crs=crs)) as mosaic:
        assert mosaic.pixel_m == pytest.approx(0.003048)


@pytest.fixture(scope="module")
def scene_file(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("scene") / "a.tif", bordered(0), nodata=0)


@given(st.floats(0.6, 9), st.integers(-20, 20), st.integers(-20, 20))
def test_a_pixel_is_in_its_place_through_any_window(scene_file, scale, row, col):
    with open_mosaic(scene_file) as mosaic:
        view = mosaic.view(0.01 * scale)
        whole, part = view.read(-20, -20, 220, 220), view.read(row, col, 150, 150)
    same = np.s_[20 + row : 170 + row, 20 + col : 170 + col]
    both = whole.valid[same] & part.valid
    assert (whole.valid[same] != part.valid).mean() < 0.001
    assert np.abs(whole.rgb[same].astype(int) - part.rgb)[both].max(initial=0) <= 3
    rows, cols = np.nonzero(part.valid)
    x, y = (~CENTIMETRE @ part.transform) @ (cols + 0.5, rows + 0.5)
    expected = SCENE[y.astype(int).clip(0, 239), x.astype(int).clip(0, 319)]
    assert np.abs(part.rgb[rows, cols] - expected.astype(int)).mean() < 3 + 0.7 * scale


@pytest.mark.parametrize(
    ("pixels", "profile", "options", "message"),
    [
        (SCENE, {"crs": None, "transform": None}, {}, "not georeferenced"),
        (SCENE, {"crs": None}, {}, "--crs"),
        (SCENE, {"crs": None}, {"crs": "utm"}, "does not name a CRS"),
        (SCENE, {"crs": "EPSG:4326"}, {}, "not on Earth"),
        (SCENE, {"transform": Affine(1e-7, 0, 15, 0, -1e-7, 45)}, {}, "degrees and metres"),
        (SCENE[..., :1], {}, {}, "elevation model"),
        (FIVE, {}, {}, "--bands 3,2,1"),
        (SCENE, {}, {"bands": "1,2,4"}, "from 1 to 3"),
    ],
)
def test_refusals_name_the_cause(pixels, profile, options, message, tmp_path):
    with pytest.raises(OrthosegError, match=message):
        read(write_raster(tmp_path / "a.tif", pixels, **profile), **options)


def test_bands_and_crs_can_be_given(tmp_path):
    pixels = read(write_raster(tmp_path / "a.tif", FIVE, crs=None), bands="4, 2, 1", crs="32633")
    assert (pixels.rgb == bordered(0)).all()


def test_a_raster_past_the_limit_is_refused(tmp_path):
    band = '<VRTRasterBand dataType="Byte" band="1"/>'
    path = tmp_path / "a.vrt"
    path.write_text(f'<VRTDataset rasterXSize="2000000" rasterYSize="2000000">{band}</VRTDataset>')
    with pytest.raises(OrthosegError, match="limits"):
        read(path)


def test_a_raster_in_one_huge_piece_is_refused(tmp_path):
    profile = {"blockysize": 9000, "compress": "lzw", "sparse_ok": True, "transform": CENTIMETRE}
    rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 9000, 9000, 3, dtype="uint16", **profile
    ).close()
    with pytest.raises(OrthosegError, match="gdal_translate -of COG"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize("damage", ["deflate", "jpeg", "GTiff", "JPEG"])
def test_unreadable_pixels_are_named(damage, tmp_path):
    path = tmp_path / "a.tif"
    if damage in ("GTiff", "JPEG"):
        write_raster(path, SCENE, driver=damage)
        path.write_bytes(path.read_bytes()[:-3000])
    else:
        data = bytearray(write_raster(path, SCENE, compress=damage, tiled=True).read_bytes())
        data[len(data) // 3 : len(data) // 3 + 999] = b"\xff" * 999
        path.write_bytes(data)
    with pytest.raises(OrthosegError, match=r"cannot be read in rows \d+-\d+"):
        read(path)


def test_a_vrts_lost_source_is_named(tmp_path):
    path = copied(tmp_path / "a.tif", "VRT")
    (tmp_path / "a.tif").unlink()
    with pytest.raises(OrthosegError, match=r"needs a\.tif, which is missing"):
        read(path)


def test_every_sample_format_is_read_or_refused(shared_data):
    paths = [p for p in shared_data.glob("formats/gis/*/*") if p.suffix in (".tif", ".vrt", ".jpg")]
    refused = set()
    for path in paths:
        try:
            with open_mosaic(path) as mosaic:
                is_blank = path.stem in ("all-nodata", "RGBA.uint16")
                assert mosaic.picture(max_size_px=64).valid.any() or is_blank
        except OrthosegError:
            refused.add(path.stem)
    grey = {"test", "pcs_32064", "cog_gcps_ovr"}
    assert refused == {*grey, "test_multispectral", "autzen", "rgb_uint16", "rotated"}


@pytest.mark.parametrize("scale", [4, 9, 16])
def test_a_jpeg_tiff_is_thinned_like_any_other(scale, tmp_path):
    """GDAL's own way with it would hold on to every block that was ever read."""
    grainy = np.random.default_rng(0).integers(40, 200, (512, 512, 3), np.uint8)
    lossy = write_raster(tmp_path / "a.tif", grainy, compress="jpeg", tiled=True)
    lossless = write_raster(tmp_path / "b.tif", read(lossy).rgb, tiled=True)
    with open_mosaic(lossy) as one, open_mosaic(lossless) as other:
        assert (
            one.scaled(scale).read(0, 0, 30, 30).rgb == other.scaled(scale).read(0, 0, 30, 30).rgb
        ).all()
