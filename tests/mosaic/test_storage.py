"""However a large raster is stored, a run decodes it once, and knows when it has changed."""

import os

import numpy as np
import pytest
import rasterio.shutil

from orthoseg.mosaic import overview, reader, source, striped
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.mosaic.tiles import Box, TileGrid
from tests.id_fields import write_raster

NOISE = np.random.default_rng(0).integers(1, 255, (384, 4096, 4), dtype=np.uint8)
NOISE[..., 3] = 255
NOISE[:100, :900, 3] = 0


def bytes_read():
    counters = getattr(pytest.importorskip("psutil").Process(), "io_counters", tuple)()
    if not hasattr(counters, "read_chars"):
        pytest.skip("needs the system's count of bytes read")
    return counters.read_chars


def wrapped(path, suffix):
    rasterio.shutil.copy(path, path.with_suffix(suffix), "VRT")
    return path.with_suffix(suffix)


@pytest.fixture
def strips(tmp_path):
    return write_raster(tmp_path / "a.tif", NOISE, compress="lzw", blockysize=1)


@pytest.mark.parametrize("cache_mb", [64, 1])
@pytest.mark.parametrize("as_vrt", [False, True])
def test_strips_are_not_decoded_again_for_each_tile(strips, cache_mb, as_vrt, monkeypatch):
    """A row of these 32 tiles has 2.3 MB of strips."""
    monkeypatch.setattr(striped, "_LEAST_CACHE_BYTES", 2**18)
    monkeypatch.setattr(striped, "_MOST_CACHE_BYTES", cache_mb * 2**20)
    with open_mosaic(wrapped(strips, ".vrt") if as_vrt else strips) as mosaic:
        view, grid = mosaic.view(), TileGrid(384, 4096, 128, 8)
        whole = view.read(0, 0, 384, 4096)
        with mosaic.row_cache(view, 144):
            before = bytes_read()
            windows = list(striped.read_tiles(view, grid))
            assert 0.3 < (bytes_read() - before) / strips.stat().st_size < 1.5
    assert [tile for tile, _ in windows] == list(grid)
    for tile, pixels in windows:
        place = tile.window.within(Box(0, 0, 384, 4096))
        assert (pixels.rgb == whole.rgb[place]).all() and (pixels.valid == whole.valid[place]).all()


@pytest.mark.parametrize("rows_run", [384, 130, 0])
def test_the_picture_after_a_run_reads_only_what_the_run_did_not(strips, rows_run, monkeypatch):
    with open_mosaic(strips) as mosaic:
        expected = mosaic.picture(max_size_px=1024)
    for module in (reader, source):
        monkeypatch.setattr(module, "LARGEST_DIRECT_PICTURE_PX", 0)
    monkeypatch.setattr(overview, "_DECODED_BYTES", 2**17)
    with open_mosaic(strips) as mosaic:
        view = mosaic.view()
        list(striped.read_tiles(view, TileGrid(rows_run, 4096, 256, 7)))
        with rasterio.Env(GDAL_CACHEMAX=2**18):
            before = bytes_read()
            picture = mosaic.picture(max_size_px=1024)
            assert (bytes_read() - before) / strips.stat().st_size < 1.01 - rows_run / 384
    assert (picture.rgb == expected.rgb).all() and (picture.valid == expected.valid).all()


def test_the_pieces_that_workers_send_make_the_picture(strips, monkeypatch):
    for module in (reader, source):
        monkeypatch.setattr(module, "LARGEST_DIRECT_PICTURE_PX", 0)
    with open_mosaic(strips) as mosaic:
        for left in (2001, 0):
            with open_mosaic(strips) as theirs:
                theirs.view().read(0, left, 384, 2100)
                mosaic.source.overview.paste(theirs.source.overview.piece())
        monkeypatch.setattr(mosaic.source, "read", None)
        picture = mosaic.picture(max_size_px=2048)
    assert (picture.rgb == NOISE[1::2, 1::2, :3] * (NOISE[1::2, 1::2, 3:] > 0)).all()


def test_a_change_behind_two_vrts_or_to_the_nodata_value_is_noticed(strips):
    def identity():
        with open_mosaic(outer) as mosaic:
            assert mosaic.source.storage.blocks.is_striped
            return mosaic.identity()

    inner, outer = wrapped(strips, ".vrt"), strips.with_name("outer.vrt")
    outer.write_text(inner.read_text().replace("a.tif", "a.vrt"))
    first = identity()
    assert identity() == first
    os.utime(strips, (0, 0))
    assert identity() != first

    outer = strips
    first = identity()
    bands = (
        f'<PAMRasterBand band="{n}"><NoDataValue>7</NoDataValue></PAMRasterBand>' for n in "123"
    )
    strips.with_name("a.tif.aux.xml").write_text(f"<PAMDataset>{''.join(bands)}</PAMDataset>")
    assert identity() != first


def test_a_coarse_glance_needs_no_second_pass(strips, monkeypatch):
    with open_mosaic(strips) as mosaic:
        expected = mosaic.view(4 * mosaic.pixel_m).read(1, 1, 90, 1000)
    monkeypatch.setattr(source, "LARGEST_DIRECT_PICTURE_PX", 0)
    with open_mosaic(strips) as mosaic:
        mosaic.view().read(0, 0, 384, 4096)
        monkeypatch.setattr(mosaic.source, "read", None)
        seen = mosaic.glance(4 * mosaic.pixel_m, 2 * mosaic.pixel_m).read(1, 1, 90, 1000)
        assert mosaic.glance(4 * mosaic.pixel_m, 1.9 * mosaic.pixel_m).overview is None
        coarsened = mosaic.glance(1.5 * mosaic.pixel_m, 2 * mosaic.pixel_m)
        assert coarsened.resolution_m == 2 * mosaic.pixel_m
        assert coarsened.read(1, 1, 90, 1000).valid.any()
    assert (seen.rgb == expected.rgb).all() and (seen.valid == expected.valid).all()
