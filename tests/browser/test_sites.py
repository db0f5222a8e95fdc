"""Empty planting sites on the map, and the downloads for a crew."""

import zipfile

import orthoseg
from tests.browser.test_page import expect, layer, reviewing
from tests.surveyed_field import MISSING, point


def test_an_empty_site_is_dismissed_for_good_and_the_rest_are_waypoints(chromium, home):
    site, left = (0.25 + MISSING[2] % 16 / 2, 0.5 + MISSING[2] // 16), len(MISSING) - 1
    orthoseg.analyze(home, classes="crop")
    with reviewing(chromium, home) as open_tab:
        person = open_tab()
        rings = person.page.locator(".site")
        expect(rings).to_have_count(left + 1)
        person.chooses("Not missing")
        person.clicks(site)
        person.sees("#legend-sites", f"{left} empty sites")
        person.presses("Control+z")
        expect(rings).to_have_count(left + 1)
        person.presses("Control+y")
        expect(rings).to_have_count(left)

        person.chooses("Get the results")
        files = {}
        for name in ("Waypoints", "Workbook"):
            with person.page.expect_download() as download:
                person.chooses(name)
            files[name] = download.value.path()
        assert files["Waypoints"].read_text("utf-8").count("<type>missing</type>") == left
        assert "xl/workbook.xml" in zipfile.ZipFile(files["Workbook"]).namelist()
        expect(person.page.locator("#tools .undo")).to_be_disabled()
    assert not layer(home, "missing_plants").dwithin(point(*site), 0.1).any()
