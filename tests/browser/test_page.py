"""The page in Chromium, used with mouse and keys as a person would."""

import json
import re
import shutil
import time
from contextlib import contextmanager, suppress
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from rasterio.features import geometry_mask

import orthoseg
from orthoseg.browser import session as sessions
from orthoseg.browser.server import serving
from orthoseg.commands import retrain
from orthoseg.progress import Cancelled
from orthoseg.segment.folder import find_folder
from orthoseg.survey import verification
from orthoseg.survey.edits import editing
from orthoseg.survey.record import Survey
from tests.surveyed_field import (
    CROP,
    SHAPE,
    TRANSFORM,
    WEEDS,
    box,
    plants,
    point,
    write_features,
    write_raster,
)

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
expect = playwright.expect
ALL, PATIENCE_MS = CROP + WEEDS, 120_000
expect.set_options(timeout=PATIENCE_MS)
AWKWARD = '<img src=x onerror="document.title=1">&amp;'
ON_SCREEN = """async ([x, y]) => {
    const { map } = await import("./static/map.js");
    const corner = map.getContainer().getBoundingClientRect();
    const at = map.latLngToContainerPoint([y, x]);
    return [corner.left + at.x, corner.top + at.y];
}"""


class Person:
    """Places are in metres from the field's south-west corner."""

    def __init__(self, page):
        self.page = page

    def waits(self):
        expect(self.page.locator("#map")).to_have_attribute("aria-busy", "false")

    def points_at(self, x, y):
        self.waits()
        at = self.page.evaluate(ON_SCREEN, point(x, y).coords[0])
        self.page.mouse.move(*at)
        return at

    def clicks(self, *places):
        for place in places:
            self.page.mouse.click(*self.points_at(*place))

    def presses(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def chooses(self, name):
        self.page.get_by_role("button", name=name).locator("visible=true").last.click()

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def counts(self, count):
        expect(self.page.locator("#count")).to_have_text(str(count))


@contextmanager
def reviewing(chromium, source, refusals=0):
    """Fails if the page has an error, breaks its content policy or asks another address."""
    with (
        serving(source) as (address, _),
        chromium.new_context(viewport={"width": 1280, "height": 800}) as context,
    ):
        faults, refused = [], []
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda r: r.url.startswith(address) or faults.append(r.url))
        context.on("response", lambda r: r.status in (200, 304, 423) or refused.append(r.url))
        context.on("console", lambda line: "Policy" in line.text and faults.append(line.text))

        def open_tab():
            (page := context.new_page()).goto(address)
            return Person(page)

        yield open_tab
        assert not faults and len(refused) == refusals, (faults, refused)


def layer(home, name="plants"):
    return Survey(home / "survey.gpkg").features(name)


def test_correcting_plants_on_the_map(chromium, home):
    with reviewing(chromium, home) as open_tab:
        person = open_tab()
        person.counts(ALL)
        person.sees("#standing", "Not verified")
        person.clicks((1.75, 1.5))
        person.counts(ALL + 1)
        assert layer(home, "added_points").geometry.item().distance(point(1.75, 1.5)) < 0.02
        person.page.mouse.dblclick(*person.points_at(0.25, 4.5))
        person.counts(ALL)
        assert not layer(home).intersects(point(0.25, 4.5)).any()

        person.points_at(2.75, 3.5)
        person.sees("#hint", "remove this crop")
        person.presses("2")
        person.sees("#hint", "remove this weed")
        person.presses("s")
        person.clicks((3.25, 2.5), (3.25, 2.8), (3.25, 2.2))
        person.counts(ALL + 1)
        person.presses("m")
        person.clicks((5.25, 2.5), (5.75, 2.5))
        person.counts(ALL)
        person.presses("o")
        person.clicks((2.1, 1.4), (2.4, 1.4), (2.25, 1.7), (2.1, 1.4))
        person.counts(ALL + 1)
        edited = layer(home)
        assert edited["class"][edited.contains(point(2.75, 3.5))].item() == "weed"
        assert edited.contains(shapely.union(point(5.25, 2.5), point(5.75, 2.5))).any()
        assert edited.area.iloc[-1] == pytest.approx(0.045, rel=0.15)

        person.page.reload()
        person.waits()
        person.presses(*["Control+z"] * 6)
        expect(person.page.locator("#tools .undo")).to_be_disabled()
        person.sees("#saved", "All edits saved")
        assert layer(home).index.tolist() == list(range(1, ALL + 1))
        assert layer(home, "added_points").empty
        person.presses(*["Control+y"] * 6)
        expect(person.page.locator("#tools .redo")).to_be_disabled()
        person.sees("#saved", "All edits saved")
        assert layer(home).equals(edited)


def test_two_tabs_follow_each_other_and_overwrite_nothing(chromium, home):
    with reviewing(chromium, home, refusals=1) as open_tab:
        first, second = open_tab(), open_tab()
        first.clicks((4.25, 2.5))
        second.counts(ALL - 1)
        held = []
        second.page.route("**/api/state?*", lambda route: held.append(route))
        second.waits()
        first.points_at(2.75, 3.5)
        first.sees("#hint", "remove this crop")
        first.presses("2")
        first.sees("#hint", "remove this weed")
        second.clicks((2.75, 3.5))
        second.sees("#toast", "changed in another tab")
        second.page.unroute_all()
        second.sees("#hint", "remove this weed")
        assert len(layer(home)) == ALL - 1


def test_the_gallery_sorts_the_doubtful_and_names_stay_text(chromium, home):
    with reviewing(chromium, home.rename(home.with_name("a&amp;b"))) as open_tab:
        person, home = open_tab(), home.with_name("a&amp;b")
        person.sees("#name", "a&amp;b")
        person.waits()
        person.presses("g")
        cards = person.page.locator("#cards figure")
        expect(cards.first).to_contain_text("weed")
        person.chooses("Add a class")
        person.page.fill("#question input", AWKWARD)
        person.presses("Enter")
        person.sees("#gallery-classes", AWKWARD)
        person.presses("3", "x", "ArrowRight", "Shift+ArrowRight", "1")
        expect(cards.nth(4)).to_contain_text("crop")
        expect(cards.first).to_contain_text(AWKWARD)
        shown = cards.count()
        person.presses("Enter")
        person.sees("#gallery-left", f"{ALL - shown} plants not checked")
        weeds = layer(home)["class"].loc[CROP + 1 :]
        assert weeds.tolist()[:5] == [AWKWARD, "weed", "crop", "crop", "weed"]
        assert len(weeds) == WEEDS - 1 and len(layer(home, "checked_areas")) == shown
        person.presses("g")
        person.page.get_by_label("Count weed").click()
        person.counts(CROP + 3)
        assert json.loads((home / "summary.json").read_bytes())["count_by_class"][AWKWARD] == 1
        assert person.page.locator("img[src=x]").count() == 0


def test_drawing_a_boundary_and_plots(chromium, home):
    with reviewing(chromium, home) as open_tab:
        person = open_tab()
        person.chooses("Draw a boundary")
        person.clicks((2, 0.1), (6, 0.1), (7, 3), (6, 5.9))
        person.presses("Backspace", "Backspace")
        person.clicks((6, 5.9), (2, 5.9))
        person.presses("Enter")
        person.chooses("Save")
        person.sees("#field small", "boundary")
        inside = layer(home).centroid.within(layer(home, "boundary").union_all()).sum()
        assert layer(home, "boundary").area.item() == pytest.approx(4 * 5.8, rel=0.02)
        person.counts(inside)
        person.chooses("Lay out plots")
        person.clicks((2, 1), (6, 1), (6, 5), (2, 5))
        for name, value in {"rows": "2", "columns": "2", "first": "101"}.items():
            person.page.fill(f"[name={name}]", value)
        expect(person.page.locator(".plot-name")).to_have_text(["101", "102", "103", "104"])
        person.chooses("Save")
        person.sees("#field small", "4 plots")
        plots = layer(home, "plots").set_index("plot_id")
        assert plots.geometry[101].contains(point(3, 4)) and plots["count"].min() >= 7


def test_verifying_from_the_keyboard_then_taking_the_results(chromium, home):
    survey = Survey(home / "survey.gpkg")
    with reviewing(chromium, home) as open_tab:
        person = open_tab()
        person.chooses("Verify the count")
        person.chooses("Start verifying")
        for number in range(1, 11):
            person.sees("#verify-title", f"Patch {number} of")
            person.sees("#standing", "Not verified")
            person.waits()
            person.presses("Enter")
        person.sees("#standing", "Verified")
        count = verification.read(Survey(survey.path)).count
        person.counts(round(count.estimate))
        person.sees("#estimate", str(round(count.high)))
        person.presses("p")
        person.chooses("Not checked yet")
        person.sees("#standing", "Not verified")
        person.waits()
        person.presses("Enter")
        person.sees("#standing", "Verified")

        person.chooses("Get the results")
        with person.page.expect_popup() as opened:
            person.page.get_by_role("link", name="Open the report").click()
        expect(opened.value.locator("body")).to_contain_text(re.compile("verified", re.I))
        assert json.loads((home / "summary.json").read_bytes())["verified_count"]["patches"] == 10
        with person.page.expect_download() as download:
            person.chooses("KML")
        assert download.value.suggested_filename == "survey_kml.zip"
        assert download.value.path().stat().st_size > 1000


def test_a_mosaic_is_surveyed_first_and_that_can_be_cancelled(chromium, home, monkeypatch):
    is_cancelled = Event()

    def slow_run(mosaic, output, progress):
        try:
            while not is_cancelled.is_set():
                progress("Finding plants", 1, 4)
                time.sleep(0.05)
        finally:
            is_cancelled.set()
        return orthoseg.run(mosaic, output, model="greenness", progress=progress)

    monkeypatch.setattr(sessions, "run", slow_run)
    monkeypatch.chdir(home.parent)
    with reviewing(chromium, "mosaic.tif") as open_tab:
        person = open_tab()
        expect(person.page.locator("#job-bar")).to_have_js_property("value", 0.25)
        person.chooses("Cancel")
        person.sees("#job-problem", "Stopped")
        assert not (home.parent / "mosaic_survey" / "survey.gpkg").exists()
        person.chooses("Try again")
        person.waits()
        summary = json.loads((home.parent / "mosaic_survey" / "summary.json").read_bytes())
        assert summary["count"] >= CROP
        person.counts(summary["count"])
        expect(person.page.locator("#job")).to_be_hidden()


def test_checking_patches_refines_the_whole_field(chromium, tmp_path):
    weeds = [(0.4 + 0.77 * n, 0.95 + n % 5) for n in range(WEEDS)]
    rgb = np.full((*SHAPE, 3), (140, 110, 90), np.uint8)
    rgb[geometry_mask(plants().outlines[:CROP], SHAPE, TRANSFORM, invert=True)] = 50, 140, 40
    patches = [point(*weed).buffer(0.08) for weed in weeds]
    rgb[geometry_mask(patches, SHAPE, TRANSFORM, invert=True)] = 130, 200, 60
    mosaic = write_raster(tmp_path / "weedy.tif", rgb.transpose(2, 0, 1))
    home = orthoseg.run(mosaic, tmp_path / "weedy", model="greenness", count_all=True).folder
    with reviewing(chromium, home) as open_tab:
        person = open_tab()
        person.counts(ALL)
        person.chooses("Next: check")
        person.chooses("Draw a patch of my own")
        person.clicks((0.1, 0.1), (5.5, 0.1), (5.5, 5.8), (0.1, 5.8), (0.1, 0.1), *weeds[:7])
        person.counts(ALL - 7)
        person.presses("Enter")
        person.sees("#check small", "plants")
        expect(person.page.locator("#check-done")).to_be_enabled()
        person.waits()
        suggested = person.page.evaluate("fetch('api/suggestions').then((r) => r.json())")
        checked = layer(home, "checked_areas").geometry.item()
        assert suggested["patches"]
        assert not any(checked.contains(shapely.Polygon(p[0])) for p in suggested["patches"])
        person.chooses("Next: refine")
        person.page.click("#refine-start")
        person.counts(CROP)
        person.sees("#refine-result", "3 set aside")
        person.presses("f")
        person.points_at(*weeds[8])
        person.sees("#hint", "Refining set it aside")
        person.clicks(weeds[8])
        person.counts(CROP + 1)
        person.chooses("Undo refining")
        person.counts(CROP + 3)


def test_training_can_be_stopped_and_its_model_counts_again(chromium, home, monkeypatch):
    def endless_training(data, output, minutes, progress):
        """Like the real one, it keeps the best model so far."""
        assert data == [(home.with_name("mosaic.tif"), home)] and minutes == 2
        with suppress(Cancelled):
            while True:
                progress("Training", 1, 2)
                time.sleep(0.05)
        progress("Exporting", 0, 1)
        shutil.copytree(find_folder("plants"), output)
        return SimpleNamespace(expectation="The time was too short.")

    monkeypatch.setattr(retrain, "train", endless_training)
    orthoseg.analyze(home, boundary=write_features(home.with_name("b.gpkg"), [box(0, 0, 4, 6)]))
    home.with_name("b.gpkg").unlink()
    with editing(Survey(home / "survey.gpkg")) as edit:
        edit.mark_checked(box(0, 0, 4, 3))
    with reviewing(chromium, home) as open_tab:
        person = open_tab()
        person.chooses("Refine the count")
        person.page.get_by_text("Still missing").click()
        person.page.fill("[name=minutes]", "2")
        person.page.click("#train button")
        person.sees("#job-stage", "Training")
        person.chooses("Cancel")
        person.sees("#train-result", "too short")
        person.chooses("Count again with")
        person.page.click("#question .primary")
        person.sees("#name", "survey_taught")
        person.waits()
        assert layer(home.with_name("survey_taught"), "boundary").area.item() == pytest.approx(24)
        assert len(layer(home)) == ALL
