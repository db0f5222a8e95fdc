"""Routes of the guided steps: the field, checking, refining and training, and verifying."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, Literal

from flask import Blueprint
from geopandas import GeoDataFrame
from pydantic import Field

import orthoseg
from orthoseg.browser.forms import ClassName, Corners, Form
from orthoseg.browser.mapping import plot_records, state, tally
from orthoseg.browser.session import current
from orthoseg.browser.shapes import rings
from orthoseg.commands import drawn, retrain
from orthoseg.errors import OrthosegError
from orthoseg.options.analysis import Format
from orthoseg.progress import Progress
from orthoseg.refining import history
from orthoseg.survey import verification
from orthoseg.survey.corrections import checked_areas
from orthoseg.survey.record import Survey

routes = Blueprint("steps", __name__)
_MOST_DRAWN_PLOTS = 10_000


def _start(name: str, work: Callable[[Survey, Progress], Any]) -> dict[str, Any]:
    """`work` may return a dictionary for the page."""

    def described(progress: Progress) -> dict[str, Any]:
        result = work(survey, progress)
        return result if isinstance(result, dict) else {}

    with current().reading() as index:
        survey = index.survey
        current().start(name, described)
    return state()


@routes.post("/api/cancel")
def cancel() -> dict[str, Any]:
    if job := current().job:
        job.cancel()
    return state()


@routes.post("/api/survey")
def survey_mosaic() -> dict[str, Any]:
    current().survey_mosaic()
    return state()


class Boundary(Form):
    corners: Corners | None = None


@routes.post("/api/boundary")
def boundary() -> dict[str, Any]:
    corners = Boundary.sent().corners
    return _start("boundary", lambda survey, told: drawn.set_boundary(survey, corners, told))


class Classes(Form):
    classes: list[ClassName]
    """Those that count. With none, all do."""


@routes.post("/api/classes")
def classes() -> dict[str, Any]:
    chosen = {"classes": Classes.sent().classes or None, "forget": ["classes"]}
    return _start("classes", lambda s, told: orthoseg.analyze(s.home, progress=told, **chosen))


class Grid(Form):
    """No corners, no plots."""

    corners: Corners | None = Field(None, min_length=4, max_length=4)
    rows: int = Field(1, ge=1)
    columns: int = Field(1, ge=1)
    start: Literal["nw", "ne", "se", "sw"] = "nw"
    first: int = Field(1, ge=0, lt=10**9)
    serpentine: bool = False
    along_columns: bool = False
    buffer: float = Field(0, ge=0)
    """In metres."""

    def laid_out(self) -> GeoDataFrame | None:
        if self.rows * self.columns > _MOST_DRAWN_PLOTS:
            raise OrthosegError(f"The map takes up to {_MOST_DRAWN_PLOTS:,} plots.")
        grid = self.model_dump(exclude={"corners"}) | {"buffer": f"{self.buffer:f}m"}
        with current().reading() as index:
            return drawn.lay_plots(index.survey, self.corners, **grid) if self.corners else None


@routes.post("/api/plots/preview")
def preview_plots() -> dict[str, Any]:
    layer = Grid.sent().laid_out()
    return {"plots": [] if layer is None else plot_records(layer)}


@routes.post("/api/plots")
def plots() -> dict[str, Any]:
    layer = Grid.sent().laid_out()
    return _start("plots", lambda survey, told: drawn.set_plots(survey, layer, told))


@routes.get("/api/checking")
def checking() -> dict[str, Any]:
    with current().reading() as index:
        survey, model = index.survey, retrain.taught_model(index.survey)
        areas, patches = checked_areas(survey), checked_areas(survey, whole_patches=True)
        return {
            "areas": len(areas),
            "patches": len(patches),
            "plants": index.count_on(areas),
            "refinements": history.steps(survey),
            "model": model and model.name,
        }


@routes.get("/api/suggestions")
def suggestions() -> dict[str, Any]:
    with current().reading() as index:
        return {"patches": rings(index.worth_checking(checked_areas(index.survey)))}


class Refining(Form):
    undo: bool = False


@routes.post("/api/refine")
def refine() -> dict[str, Any]:
    def work(undo: bool, survey: Survey, progress: Progress) -> dict[str, Any]:
        result = orthoseg.refine(survey.home, undo=undo, progress=progress)
        return {name: getattr(result, name) for name in ("changed", "message", "needs_training")}

    return _start("refine", partial(work, Refining.sent().undo))


class Training(Form):
    minutes: float = Field(5, gt=0, le=600)


@routes.post("/api/train")
def train() -> dict[str, Any]:
    def work(minutes: float, survey: Survey, progress: Progress) -> dict[str, Any]:
        return {"message": retrain.train_on(survey, minutes, progress).expectation}

    return _start("train", partial(work, Training.sent().minutes))


@routes.post("/api/survey-again")
def survey_again() -> dict[str, Any]:
    session = current()

    def work(survey: Survey, progress: Progress) -> None:
        if not (model := retrain.taught_model(survey)):
            raise OrthosegError("No model was trained from this survey. Train one first.")
        session.move_to(retrain.survey_again(survey, model, progress).folder)

    return _start("again", work)


def _described(sample: verification.Verification | None) -> dict[str, Any]:
    if sample is None:
        return {"sample": None}
    outlines, count = rings([patch.shape for patch in sample.patches]), sample.count
    patches = [
        {"number": patch.number, "checked": patch.checked, "plants": patch.plants, "rings": outline}
        for patch, outline in zip(sample.patches, outlines, strict=True)
    ]
    verified = count and asdict(count) | {"margin_percent": count.margin_percent}
    told = {"advice": sample.advice, "stale": sample.stale, "skipped": sample.skipped}
    return {"sample": {"patches": patches, "count": verified, "lost": sample.lost, **told}}


@routes.get("/api/sample")
def sample() -> dict[str, Any]:
    with current().reading() as index:
        return _described(verification.read(index.survey, index.rules))


class Drawing(Form):
    patches: int | None = None


@routes.post("/api/sample")
def draw() -> dict[str, Any]:
    patches = Drawing.sent().patches
    return _start("sample", lambda s, told: verification.draw(s, patches, progress=told))


class Tick(Form):
    number: int
    checked: bool


@routes.post("/api/tick")
def tick() -> dict[str, Any]:
    asked = Tick.sent()
    with current().writing() as index:
        verification.tick(index.survey, asked.number, asked.checked)
    with current().reading() as index:
        return sample() | {"survey": tally(index)}


class Update(Form):
    export: Format | None = None


@routes.post("/api/analyze")
def analyze() -> dict[str, Any]:
    def work(export: Format | None, survey: Survey, progress: Progress) -> None:
        formats = [*survey.manifest.analysis.get("formats", ()), export]
        more = {"formats": list(dict.fromkeys(formats))} if export else {}
        orthoseg.analyze(survey.home, progress=progress, **more)

    return _start("analyze", partial(work, Update.sent().export))
