import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.loopback import logging_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The real data sets, which are other people's and so lie outside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def loopback(tmp_path_factory):
    """The tests' own server: its host, and its log."""
    log = tmp_path_factory.mktemp("server") / "log"
    with logging_server(log) as host:
        yield host, log


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--no-first-run", *(f"--disable-{name}" for name in quiet)]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=flags)
