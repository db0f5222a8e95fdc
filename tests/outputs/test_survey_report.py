"""What the page says, that it stays small, and how Chromium prints it."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from bs4 import BeautifulSoup
from geopandas import GeoDataFrame

import orthoseg
from orthoseg.outputs.report.survey import write_report
from orthoseg.survey.record import Survey
from tests.labelled_fields import GreenDiscs, write_orchard
from tests.trial_surveys import AWKWARD, survey_trial, visible_text

SAMPLE = Path(__file__).parents[2] / "sample_data"


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """The survey, and the analysis that its report was made from."""
    analyses, folder = [], tmp_path_factory.mktemp("trial")

    def spy(analysis, *rest):
        analyses.append(analysis)
        write_report(analysis, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("orthoseg.outputs.survey_files.write_report", spy)
        heading = {"title": AWKWARD, "flight_date": "31/5/2024"}
        result = survey_trial(folder, group_by="<i>variety</i>", **heading)
    survey = Survey(result.folder / "survey.gpkg")
    return result, replace(analyses[0], outlines=survey.outlines)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    inputs = {name: next(SAMPLE.glob(f"{name}.*")) for name in ("plots", "quadrats", "harvest")}
    folder = tmp_path_factory.mktemp("demo")
    return orthoseg.run(SAMPLE / "trial.tif", folder, in_rows=True, spacing="48cm", **inputs)


def test_the_demo_finds_the_samples_truth_and_shows_everything(demo):
    truth, summary = json.loads((SAMPLE / "truth.json").read_bytes()), demo.summary
    assert 0.99 * truth["count"] <= demo.count <= truth["count"] + truth["reaching_in"]
    weight = summary["yield_kg"]["by_regression"]
    assert weight["estimate"] == pytest.approx(truth["dry_weight_kg"], rel=0.1)
    assert summary["hotspot_cells"]["hot"] and summary["hotspot_cells"]["cold"]
    text, _, closing = visible_text(demo.folder / "report.html").partition("Notes for the operator")
    corrected, per_ha = summary["quadrats"]["corrected_count"], 1e4 / summary["surveyed_area_m2"]
    in_order = (
        f"There are about {corrected['estimate']:.0f} plants on 356 m², and the total dry weight "
        f"is about {weight['estimate']:.1f} kg.",
        f"95% interval {corrected['low']:.0f} to {corrected['high']:.0f}",
        f"Plants per hectare {per_ha * corrected['estimate']:,.0f}",
        f"Emergence {summary['emergence_percent']:.1f}%",
        f"95% interval {weight['low']:.1f} to {weight['high']:.1f} kg",
        *("Plot by plot", "Dorada", f"{summary['rows']['gaps']} gaps", "Dense and thin patches"),
        *("Plant sizes", "Hardest to count", "Ripley's L", "Weight against size", "H23"),
    )
    assert all(words in text for words in in_order)
    assert re.search(".*".join(map(re.escape, in_order)), text)
    assert "--" not in text and "orthoseg" not in text
    assert all(words in closing for words in ("any kind", "--spacing 48cm", *summary["warnings"]))
    plot = pd.read_csv(demo.folder / "plots.csv").iloc[0]
    assert f"101 {plot['variety']} 1 36 {plot['count']} {plot['density_per_m2']:.2f}" in text


def test_every_map_lies_over_the_one_photo(demo):
    page = BeautifulSoup((demo.folder / "report.html").read_bytes(), "html.parser")
    sheets = page.select(".sheet")
    assert len(sheets) > 10 and all(sheet.select_one(".photo") for sheet in sheets)
    assert {photo["href"] for photo in page.select("[data-zoom] .photo")} == {"#photo"}


def open_page(chromium, path):
    page, faults = chromium.new_page(viewport={"width": 1100, "height": 900}), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.goto(path.as_uri())
    return page, faults


def test_the_map_zooms_to_a_plant_and_prints_whole(demo, chromium, tmp_path):
    page, faults = open_page(chromium, demo.folder / "report.html")
    plants = Survey(demo.folder / "survey.gpkg").table("plants")
    plant = plants[plants["plot_id"].astype("Int64") == 203].iloc[0]
    page.fill(".find", str(plant["plant_id"]))
    page.press(".find", "Enter")
    sheet = page.locator("#plants .near .sheet")
    sheet.click(position={"x": 300, "y": 100})
    assert f"No. {plant['plant_id']}:" not in page.locator(".card").text_content()
    sheet.click()  # In the middle, where the search put the plant.
    card = " ".join(page.inner_text(".card").split())
    assert f"No. {plant['plant_id']}: plant Plot 203" in card
    assert f"Across {100 * plant['length_m']:.1f} cm" in card
    assert page.inner_text("#plants .margin").startswith("1 m") and not faults

    def view():
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return np.array(page.get_attribute("#plants .sheet", "viewBox").split(), float)

    (left, _, width, _), box = view(), sheet.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + box["height"] / 2)
    page.mouse.up()
    assert view()[0] == pytest.approx(left + width / 4, abs=1)
    sheet.dblclick()
    assert view()[2] == pytest.approx(width / 2)

    page.pdf(path=(pdf := tmp_path / "report.pdf"), format="A4")
    assert page.get_attribute("#plants .sheet", "viewBox").startswith("0 0 1000 ")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    if not shutil.which("pdftoppm"):
        pytest.skip("needs poppler-utils")
    subprocess.run(["pdftoppm", "-r", "30", "-png", "-singlefile", pdf, pdf], check=True)
    blue, green, red = cv2.imread(f"{pdf}.png").astype(int).transpose(2, 0, 1)
    assert ((red > green) & (green > blue + 10) & (red < 190)).mean() > 0.12  # The map's soil.
    text = subprocess.run(["pdftotext", pdf, "-"], capture_output=True, check=True).stdout.decode()
    pages = text.split("\f")[:-1]
    assert 5 <= len(pages) <= 11 and pages[-1].startswith("Notes for the operator")


def test_the_page_is_offline_and_users_text_stays_text(trial):
    path = trial[0].folder / "report.html"
    page, text = path.read_text(encoding="utf-8"), visible_text(path)
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:href|src)="(.*?)"', page))
    assert page.count("<script") == 1 and "<i>" not in page
    assert text.count(AWKWARD) >= 5  # The title, the answer, the legend, the classes and the plots.
    assert text.startswith(f"Plant survey {AWKWARD} Flown on 31 May 2024")
    assert "<i>variety</i>" in text
    assert str(path.parents[1]) not in unescape(page)


def test_without_the_mosaic_the_outlines_are_still_drawn(trial, tmp_path):
    write_report(trial[1], None, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "image/jpeg" not in page and "The photo could not be opened" in page
    outlines = re.search(r'<path d="([^"]*)" fill="none" stroke="#ffe119"', page)[1]
    assert outlines.count("z") == 132


def test_a_huge_survey_gives_a_small_page_that_shows_each_plant(trial, chromium, tmp_path):
    analysis, random = trial[1], np.random.default_rng(0)
    corners = np.reshape(analysis.footprint.bounds, (2, 2))
    plants = analysis.plants.sample(200_000, replace=True, random_state=0, ignore_index=True)
    plants[["x", "y"]] = xy = random.uniform(*corners, (len(plants), 2))
    plants["plant_id"] = plants.index + 1
    plants[["length_m", "area_m2"]] *= [0.02, 4e-4]
    sites = {"row_id": analysis.stand.rows["row_id"].iloc[0], "position": range(1, 50_001)}
    missing = GeoDataFrame(sites, geometry=shapely.points(xy[:50_000] + 0.01))
    plots = analysis.plots.sample(2_500, replace=True, random_state=0, ignore_index=True)
    grid = random.random((1500, 1500))
    maps = replace(analysis.maps, density_per_m2=grid, surveyed_m2=grid, cover_percent=grid)
    huge = replace(
        analysis,
        plants=plants,
        plots=plots,
        stand=replace(analysis.stand, missing=missing, missing_plants=len(missing)),
        maps=replace(maps, yield_g_per_m2=None),
    )
    write_report(huge, None, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 7.5e6
    text = visible_text(tmp_path / "report.html")
    assert "30,000 plants drawn at random from 200,000" in text and "500 more are in" in text
    page, faults = open_page(chromium, tmp_path / "report.html")
    page.fill(".find", "199999")
    page.press(".find", "Enter")
    page.wait_for_selector("#plants .near text:text-is('199999')")
    assert not faults


def test_a_field_with_no_plants_invents_nothing(tmp_path):
    class Blind(GreenDiscs):
        def segment(self, images):
            return [[] for _ in images]

    write_orchard(tmp_path / "bare.tif", 4, 4)
    folder = orthoseg.run(tmp_path / "bare.tif", tmp_path / "survey", model=Blind()).folder
    text = visible_text(folder / "report.html")
    assert "No plants were found on" in text and "At random" in text
    assert not re.search(r"Dry weight|Emergence|Density|Missing|Sizes|Ripley|\bnan\b", text)
