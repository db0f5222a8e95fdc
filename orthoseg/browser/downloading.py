"""Routes that hand over a survey's results, and no other file."""

from collections.abc import Callable
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from flask import Blueprint, Response, abort, send_file

from orthoseg.browser.files import published_ns, result_files, warnings
from orthoseg.browser.session import current
from orthoseg.outputs.report.page import page_policy
from orthoseg.outputs.written import main_file
from orthoseg.survey.changes import stamp

routes = Blueprint("downloading", __name__)
_REPORT = "report.html"
# A survey may come from someone else, so its report runs no script but the one that zooms its maps,
# and cannot reach these routes.
_SANDBOX = "sandbox allow-modals allow-scripts"


@routes.get("/api/results")
def results() -> dict[str, Any]:
    with current().reading() as index:
        home = index.survey.home
        files, edited_ns = result_files(home), max(time for time, _ in stamp(index.survey.path))
        return {
            "folder": str(home.resolve()),
            "up_to_date": _REPORT in files and edited_ns <= published_ns(home),
            "files": sorted(files),
            "exported": index.rules.options.formats,
            "warnings": warnings(home),
        }


@routes.get(f"/{_REPORT}")
def report() -> Response:
    page = (result_files(current().home).get(_REPORT) or abort(404)).read_bytes()
    headers = {"Content-Security-Policy": f"{_SANDBOX}; {page_policy()}"}
    return Response(page, headers=headers, mimetype="text/html")


@routes.get("/download/<name>")
def download(name: str) -> Response:
    path = result_files(current().home).get(name) or abort(404)

    def write(copy: IO[bytes]) -> None:
        with path.open("rb") as file:
            copyfileobj(file, copy)

    return _send(path.name, write)


@routes.get("/export/<ending>")
def export(ending: str) -> Response:
    """The layers in one format, as a ZIP file."""
    files = result_files(home := current().home)
    paths = [files[name] for name in files if main_file(name).endswith(f".{ending}")] or abort(404)

    def write(copy: IO[bytes]) -> None:
        with ZipFile(copy, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for path in paths:
                archive.write(path, path.name)

    return _send(f"{home.resolve().name}_{ending}.zip", write)


def _send(name: str, write: Callable[[IO[bytes]], None]) -> Response:
    """From a copy, which an edit or an analysis cannot change halfway through the download."""
    copy = TemporaryFile()  # noqa: SIM115 (the response closes it)
    with current().reading():
        write(copy)
    copy.seek(0)
    return send_file(copy, as_attachment=True, download_name=name)
