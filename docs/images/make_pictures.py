"""Make the manual's pictures: `python docs/images/make_pictures.py [FOLDER]`.

It runs the commands of jobs.md on generated fields, in FOLDER if you want to keep the results. It
needs Playwright, Chromium, and QGIS's Python as /usr/bin/python3 or QGIS_PYTHON.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from numpy.random import default_rng
from playwright.sync_api import Page, expect, sync_playwright
from scenes import SCENES

from orthoseg.browser.server import serving

HERE = Path(__file__).resolve().parent
JOB = re.compile(r"^orthoseg (.*)\n```\n\n!\[.*\]\(images/(.*)\.jpg\)", re.MULTILINE)
WIDTH_PX, HEIGHT_PX, QUALITY = 1100, 760, 70
SECTIONS = {
    "orchard": "body",
    "weedy-field": "#weeds",
    "trial": "#groups",
    "forestry": "#missing",
    "repeat-flights": "body",
    "multispectral": "#vigour",
    "wild-herb": "#density",
}


def do_job(name: str, command: str, folder: Path) -> Path:
    """Returns the folder of its results."""
    folder.mkdir(parents=True)
    SCENES[name](default_rng(7), folder)
    subprocess.run(
        [sys.executable, "-m", "orthoseg", *shlex.split(command)], cwd=folder, check=True
    )
    return next(folder.glob("*/report.html")).parent


def report_picture(page: Page, results: Path, name: str) -> None:
    page.goto((results / "report.html").as_uri())
    box = page.locator(SECTIONS[name]).bounding_box()
    assert box
    box.update(x=0, width=WIDTH_PX, height=min(box["height"], 1.35 * HEIGHT_PX))
    page.screenshot(path=HERE / f"{name}.jpg", quality=QUALITY, full_page=True, clip=box)


def review_picture(page: Page, survey: Path) -> None:
    with serving(survey) as (address, _):
        page.goto(address)
        expect(page.locator("#map")).to_have_attribute("aria-busy", "false", timeout=60_000)
        page.wait_for_timeout(3000)
        page.screenshot(path=HERE / "review.jpg", quality=QUALITY)


def qgis_picture(survey: Path) -> None:
    python = os.environ.get("QGIS_PYTHON", "/usr/bin/python3")
    subprocess.run(
        [python, HERE / "qgis_map.py", survey / "survey.qgs", HERE / "qgis.jpg"],
        env={"QT_QPA_PLATFORM": "offscreen", "HOME": str(survey.parent)},
        check=True,
    )


def make_pictures(work: Path) -> None:
    jobs = JOB.findall((HERE.parent / "jobs.md").read_text(encoding="utf-8"))
    results = {name: do_job(name, command, work / name) for command, name in jobs}
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH_PX, "height": HEIGHT_PX})
        for name, folder in results.items():
            report_picture(page, folder, name)
        review_picture(page, results["weedy-field"])
    qgis_picture(results["trial"])


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        make_pictures(Path(sys.argv[1] if len(sys.argv) > 1 else scratch).resolve())
