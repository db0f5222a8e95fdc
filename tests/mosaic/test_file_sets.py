"""Tiles and band files are one mosaic. Photos and flights are not."""

import shutil
from itertools import product

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine

from orthoseg import OrthosegError
from orthoseg.cores import map_ahead
from orthoseg.inputs.photo_folder import is_photos
from orthoseg.mosaic.flight_files import mosaics_in
from orthoseg.mosaic.reader import open_mosaic
from tests.id_fields import CENTIMETRE, UTM, write_raster
from tests.mosaic.test_bands import bands, known
from tests.mosaic.test_fingerprint import of as fingerprint_of
from tests.mosaic.test_reader import GROUND, RGBA, SCENE, bordered, read

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def placed(path, pixels, row=0, col=0, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    transform = CENTIMETRE @ Affine.translation(col, row)
    if path.suffix == ".tif":
        return write_raster(path, pixels, transform=transform, **profile)
    bgr = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    cv2.imencode(path.suffix, bgr)[1].tofile(path)
    x, y = transform @ (0.5, 0.5)
    path.with_suffix(f".{path.suffix[1]}gw").write_text(f"0.01\n0\n0\n-0.01\n{x:.4f}\n{y:.4f}\n")
    path.with_suffix(".prj").write_text(rasterio.CRS.from_string(UTM).to_wkt(version="WKT1_ESRI"))
    return path


def tiled(folder, pixels=SCENE, name="ortho-{}-{}.tif", overlap=0, **profile):
    height, width = pixels.shape[:2]
    for row, col in product(range(0, height, 100), range(0, width, 110)):
        part = pixels[row : row + 100 + overlap, col : col + 110 + overlap]
        placed(folder / name.format(col, row), part, row, col, **profile)
    return folder


@pytest.mark.parametrize(("suffix", "overlap"), [("tif", 0), ("png", 1), ("tif", 30)])
@pytest.mark.parametrize("marked", ["alpha", "white", "nodata"])
def test_tiles_give_the_mosaics_own_pixels(marked, suffix, overlap, tmp_path):
    pixels = {"alpha": RGBA, "white": bordered(255), "nodata": bordered(0)}[marked]
    profile = {"nodata": 0} if marked == "nodata" else {}
    folder = tiled(tmp_path / "Fläche & 田!", pixels, f"t_{{}}_{{}}.{suffix}", overlap, **profile)
    assert not is_photos(folder)
    assert mosaics_in(folder) == [folder]
    found = read(folder)
    assert (found.valid == GROUND).all() and (found.rgb == bordered(0)).all()
    assert found.transform.almost_equals(CENTIMETRE, 1e-6)


@pytest.mark.parametrize("overlap", [0, 30])
def test_jpeg_tiles_with_a_thumbnail_and_a_surface_model(overlap, tmp_path):
    tiled(tmp_path, name="t_{}_{}.jpg", overlap=overlap)
    cv2.imwrite(str(tmp_path / "thumbnail.jpg"), SCENE)
    placed(tmp_path / "dsm.tif", SCENE[..., :1].astype(np.float32))
    assert not is_photos(tmp_path)
    found = read(tmp_path)
    assert found.valid.all() and np.abs(found.rgb - SCENE.astype(int)).mean() < 3


def test_tiles_that_the_exporter_left_out_are_not_ground(tmp_path):
    tiled(tmp_path)
    for row in (0, 100, 200):
        (tmp_path / f"ortho-110-{row}.tif").unlink()
    assert (read(tmp_path).valid == (np.arange(320) // 110 != 1)).all()


@pytest.mark.parametrize("marked", ["alpha", "nodata", "black", "white"])
def test_one_tiles_collar_does_not_hide_anothers_ground(marked, tmp_path):
    for name, columns, collar in (("a", np.s_[:200], np.s_[-30:]), ("b", np.s_[120:], np.s_[:30])):
        part = np.dstack([SCENE, np.full(GROUND.shape, 255, np.uint8)])[:, columns].copy()
        part[:, collar] = {"white": 255, "alpha": (9, 99, 9, 0)}.get(marked, 0)
        profile = {"nodata": 0} if marked == "nodata" else {}
        part = part if marked == "alpha" else part[..., :3]
        placed(tmp_path / f"{name}.tif", part, 0, columns.start or 0, **profile)
    found = read(tmp_path)
    assert found.valid.all() and (found.rgb == SCENE).all()


def test_a_wholly_transparent_tile_with_an_untagged_alpha(tmp_path):
    pixels = RGBA.copy()
    pixels[:100, :110, 3] = 0
    found = read(tiled(tmp_path, pixels, photometric="MINISBLACK"))
    assert (found.valid == (pixels[..., 3] > 0)).all()


def test_tiles_with_and_without_alpha_in_folders_of_their_own(tmp_path):
    placed(tmp_path / "0" / "0.png", RGBA[:, :160])
    placed(tmp_path / "1" / "0.png", SCENE[:, 160:], 0, 160)
    assert not is_photos(tmp_path)
    assert (read(tmp_path).rgb == bordered(0)).all()


@pytest.mark.parametrize(
    ("name", "pixels", "col", "reason"),
    [
        ("f2.tif", SCENE, 3, "show the same ground"),
        ("f2.tif", SCENE[::-1], 200, "different pictures"),
        ("f2.tif", SCENE, 5000, "lie apart"),
        ("f_2024-06-01.tif", SCENE, 320, "different dates"),
        ("f2.tif", SCENE.astype(np.uint16), 320, "different bands"),
    ],
)
def test_flights_are_not_tiles(name, pixels, col, reason, tmp_path):
    files = [placed(tmp_path / "f1.tif", SCENE), placed(tmp_path / name, pixels, 0, col)]
    with pytest.raises(OrthosegError, match=f"{reason}.*orthoseg batch"):
        read(tmp_path)
    assert mosaics_in(tmp_path) == files


def test_a_batch_keeps_neighbouring_fields_apart(tmp_path):
    files = [placed(tmp_path / f"{n}.tif", SCENE, 0, col) for n, col in (("a", 0), ("b", 320))]
    assert mosaics_in(tmp_path) == files


def test_photos_stay_photos_beside_a_mosaic(tmp_path):
    for number in range(2):
        cv2.imwrite(str(tmp_path / f"DJI_{number}.jpg"), SCENE)
    assert is_photos(tmp_path) and not mosaics_in(tmp_path)
    placed(tmp_path / "mosaic.tif", SCENE)
    assert is_photos(tmp_path)


@pytest.mark.parametrize("fault", ["no world file", "damaged"])
def test_a_faulty_tile_is_named(fault, tmp_path):
    tiled(tmp_path, name="t_{}_{}.png")
    if fault == "damaged":
        (tmp_path / "t_110_100.png").write_bytes(b"")
    else:
        (tmp_path / "t_110_100.pgw").unlink()
    with pytest.raises(OrthosegError, match=r"t_110_100\.png"):
        read(tmp_path)


FIVE = "blue green red red_edge nir"
NAMINGS = {
    "Pix4D": ("red_oak_transparent_reflectance_{}.tif", "blue,green,red,red edge,nir"),
    "Pix4D's indices": ("{0}/oak_index_{0}.tif", "blue,green,red,red_edge,nir"),
    "Pix4D's groups": ("oak_index_{0}_{0}.tif", "blue,green,red,red_edge,nir"),
    "DJI Terra": ("result_{}.tif", "Blue,Green,Red,RedEdge,NIR"),
    "DJI's letters": ("oak_MS_{}.tif", "B,G,R,RE,NIR"),
    "MicaSense": ("2024-05-01 {} ortho.tif", "Blue-444,Green,Red-650,Red edge-705,NIR"),
    "wavelengths": ("oak_{}nm.tif", "475,560,668,717,842"),
    "numbers": ("oak_band{}.tif", "1,2,3,4,5"),
}


def band_files(folder, naming="DJI Terra", **profile):
    pattern, names = NAMINGS[naming]
    return [
        placed(folder / pattern.format(name), bands(FIVE)[..., [at]], **profile)
        for at, name in enumerate(names.split(","))
    ]


@pytest.mark.parametrize("naming", NAMINGS)
def test_band_files_give_the_stacks_own_pixels(naming, tmp_path):
    stack = read(placed(tmp_path / "stack.tif", bands(FIVE)), bands="3,2,1")
    files = band_files(folder := tmp_path / "bands", naming, nodata=-10000)
    assert (read(files[3]).rgb == stack.rgb).all()
    assert "nir=" in known(folder) and "red_edge=" in known(files[0])
    assert len(mosaics_in(folder)) == 1 or naming == "Pix4D's indices"
    assert fingerprint_of(files[0]) == fingerprint_of(folder)


def test_band_files_in_tiles_with_alpha(tmp_path):
    values = (bands(FIVE) * 30000).astype(np.uint16)
    alpha = np.uint16(65535) * GROUND[:120, :160]
    for at, name in enumerate(FIVE.split()):
        pixels = np.dstack([values[..., at], alpha])
        tiled(tmp_path / "tiles", pixels, f"oak_{name}_{{}}_{{}}.tif", alpha="YES")
    stack = read(placed(tmp_path / "stack.tif", np.dstack([values, alpha])))
    found = read(tmp_path / "tiles")
    assert (found.valid == stack.valid).all() and (found.rgb == stack.rgb).all()


def test_band_files_with_nan_and_a_coarser_infrared(tmp_path):
    is_ground = GROUND[:120, :160]
    for name in ("red", "green", "blue"):
        values = np.where(is_ground[..., None], bands(name), np.float32("nan"))
        placed(tmp_path / f"{name}.tif", values, nodata=np.nan)
    coarse = CENTIMETRE @ Affine.scale(2)
    write_raster(tmp_path / "nir.tif", bands("nir")[::2, ::2], transform=coarse)
    assert (read(tmp_path / "nir.tif").valid == is_ground).all()


def test_terras_folder_stands_for_its_colour_mosaic_and_a_band_for_grey(tmp_path):
    files = band_files(tmp_path)
    placed(tmp_path / "result.tif", SCENE)
    assert (read(tmp_path).rgb == SCENE).all()
    with open_mosaic(files[4], bands="1,1,1") as mosaic:
        assert mosaic.files == [files[4]]


def test_the_band_files_of_two_flights_are_two_mosaics(tmp_path):
    for day, name in product(("0501", "0601"), ("red", "green")):
        placed(tmp_path / f"oak_2024{day}_{name}.tif", bands(name))
    assert [path.stem for path in mosaics_in(tmp_path)] == ["oak_20240501_red", "oak_20240601_red"]
    with pytest.raises(OrthosegError, match="several mosaics"):
        read(tmp_path)


def test_a_batch_finds_flights_in_folders(tmp_path):
    flights = [tiled(tmp_path / "2024-05-01"), band_files(tmp_path / "2024-06-01")[0].parent]
    placed(tmp_path / "results" / "cover.tif", bands("red"))
    assert mosaics_in(tmp_path) == flights


def test_the_fingerprint_covers_every_file(tmp_path):
    tiles, files = tiled(tmp_path / "tiles"), band_files(tmp_path / "bands")
    before = fingerprint_of(tiles), fingerprint_of(files[0])
    assert fingerprint_of(shutil.copytree(tiles, tmp_path / "copy")) == before[0]
    placed(tiles / "ortho-110-100.tif", SCENE[:100, :110], 100, 110)
    placed(files[4], bands("red"))
    assert fingerprint_of(tiles) != before[0] and fingerprint_of(files[0]) != before[1]


def large_tiles(folder, pixels, suffix="tif", **profile):
    """GDAL would share a read of over a megapixel among threads of its own."""
    halves = enumerate(np.hsplit(pixels, 2))
    return [
        placed(folder / f"ortho-{n}-0.{suffix}", half, 0, n * half.shape[1], **profile)
        for n, half in halves
    ]


def in_a_thread(work, folder):
    with open_mosaic(folder) as mosaic:
        return next(map_ahead(work, [mosaic]))


@pytest.mark.parametrize("suffix", ["tif", "jpg"])
def test_a_damaged_tile_is_named_in_a_large_read(suffix, tmp_path):
    scene = cv2.resize(SCENE, (1536, 1024))
    _, path = large_tiles(tmp_path, scene, suffix, compress="jpeg", tiled=True)
    data = bytearray(path.read_bytes())
    data[len(data) // 3 : len(data) // 3 + 2] = b"\xff\xd9"  # The mark that ends a JPEG.
    path.write_bytes(data)
    with pytest.raises(OrthosegError, match=r"cannot be read in rows 0-1024"):
        in_a_thread(lambda mosaic: mosaic.view().read(0, 0, 1024, 1536), tmp_path)


def test_jpeg_tiles_are_thinned_like_any_others(tmp_path):
    grainy = np.random.default_rng(0).integers(40, 200, (2048, 2560, 3), np.uint8)
    lossy = large_tiles(tmp_path / "a", grainy, compress="jpeg", tiled=True)
    large_tiles(tmp_path / "b", np.hstack([read(path).rgb for path in lossy]), tiled=True)
    one, other = (
        in_a_thread(lambda mosaic: mosaic.scaled(4).read(0, 0, 512, 640).rgb, tmp_path / name)
        for name in "ab"
    )
    assert (one == other).all()
