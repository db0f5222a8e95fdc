"""A report's title, date and logo."""

from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
import rasterio
from PIL import Image

import orthoseg
from orthoseg import OrthosegError
from orthoseg.inputs.logo import read_logo
from tests.surveyed_field import make_survey
from tests.trial_surveys import visible_text

SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 1"><circle r="1"/></svg>'


def shown(path):
    return np.asarray(Image.open(BytesIO(b64decode(read_logo(path).partition(",")[2]))))


def test_the_survey_keeps_its_logo_until_told_to_forget_it(tmp_path):
    (logo := tmp_path / "logo.svg").write_text(SVG)
    home, _ = make_survey(tmp_path, logo=logo, title="North\nfield")
    url = read_logo(logo)
    logo.unlink()
    with rasterio.open(tmp_path / "mosaic.tif", "r+") as mosaic:
        mosaic.update_tags(TIFFTAG_SOFTWARE="ODM 3.5.4", TIFFTAG_DATETIME="2024:06:02 10:00:00")
    orthoseg.analyze(home)
    assert url in (home / "report.html").read_text(encoding="utf-8")
    assert "North field Flown on 2 June 2024" in visible_text(home / "report.html")

    named = (tmp_path / "mosaic.tif").rename(tmp_path / "north_20240601.tif")
    orthoseg.analyze(home, forget=["logo", "title"], mosaic=named)
    assert url not in (home / "report.html").read_text(encoding="utf-8")
    assert "Survey Flown on 1 June 2024" in visible_text(home / "report.html")


@pytest.mark.parametrize(
    ("name", "mode", "colour"),
    [("a.jpg", "CMYK", (0, 0, 0, 155)), ("a.png", "I;16", 25_700), ("a.gif", "L", 100)],
)
def test_a_large_logo_of_any_kind_is_made_small(tmp_path, name, mode, colour):
    Image.new(mode, (1800, 200), colour).save(tmp_path / name)
    picture = shown(tmp_path / name)
    assert picture.shape == (100, 900, 4) and picture[50, 50] == pytest.approx(
        [100] * 3 + [255], 0.03
    )


def test_a_white_logo_loses_its_margins_and_gets_a_dark_ground(tmp_path):
    logo = Image.new("RGBA", (500, 500))
    logo.paste("white", (100, 100, 220, 160))
    logo.save(tmp_path / "a.png")
    picture = shown(tmp_path / "a.png")
    assert picture.shape[:2] == (80, 140) and picture[0, 0, 0] < 50 < picture[40, 70, 0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("logo.png", None, "There is no file"),
        ("logo.png", b"", "cannot be read as a picture"),
        ("logo.pdf", b"%PDF-1.4", "PNG, JPEG or SVG"),
        ("logo.svg", b"<html></html>", "not a whole SVG"),
        ("logo.svg", SVG[:30].encode(), "not a whole SVG"),
    ],
)
def test_a_bad_logo_is_refused_before_the_survey_is_made(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(OrthosegError, match=message):
        make_survey(tmp_path, logo=tmp_path / name)
    assert not list(tmp_path.rglob("*.gpkg"))
