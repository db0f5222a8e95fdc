"""Routes that only look: the survey's state, its pictures, plants and areas."""

from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from flask import Blueprint, Response, request
from pydantic import Field

from orthoseg import palette
from orthoseg.browser.forms import Form, Window
from orthoseg.browser.session import Busy, current
from orthoseg.browser.shapes import dots_png, plant_records, rings
from orthoseg.inputs.tables import cell_text
from orthoseg.outputs.overview import OVERVIEW_PX
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.corrections import checked_areas
from orthoseg.survey.missing import MISSING_PLANTS
from orthoseg.survey.plant_index import PlantIndex

routes = Blueprint("mapping", __name__)
_MOST_OUTLINES = 2500
_LASTING = {"Cache-Control": "private, max-age=3600"}


def tally(index: PlantIndex) -> dict[str, Any]:
    counts, chosen = index.count_by_class(), index.counted_classes
    classes = [{"name": n, "count": counts.get(n, 0), "counts": n in chosen} for n in index.classes]
    return {"revision": current().revision, "count": sum(counts.values()), "classes": classes}


@routes.get("/api/state")
def state() -> dict[str, Any]:
    """The page asks often. `survey` is None while a job has it."""
    session, survey = current(), None
    job = session.job and session.job.describe()
    with suppress(Busy), session.reading() as index:
        survey = tally(index) | {"subject": index.survey.subject}
    return {"name": session.home.resolve().name, "job": job, "survey": survey}


@routes.get("/api/map")
def frame() -> dict[str, Any]:
    with current().reading() as index:
        pictures, table = current().pictures, index.table
        widths = (table["right"] - table["left"])[table["counted"] & (table.index > 0)]
        return {
            "bounds": pictures.bounds,
            "pixel": pictures.pixel.tolist(),
            "pixel_m": pictures.pixel_m,
            "overview_scale": pictures.size_px(pictures.bounds) / OVERVIEW_PX,
            "plant_px": float(widths.median() / pictures.pixel[0]) if len(widths) else 20,
            "missing": pictures.missing,
            "palette": palette.CLASSES,
        }


@routes.get("/overview.jpg")
def overview() -> Response:
    return Response(current().pictures.overview, headers=_LASTING, mimetype="image/jpeg")


@routes.get("/picture.jpg")
def picture() -> Response:
    window, is_dropped = Window.sent(), request.environ.get("waitress.client_disconnected", bool)
    size_px = min(max(window.width, window.height), 1024)
    jpeg = current().pictures.jpeg(window.bounds, size_px, is_dropped)
    return Response(jpeg, headers=_LASTING, mimetype="image/jpeg")


@routes.get("/api/plants")
def plants() -> dict[str, Any]:
    """None where there are too many to outline. `dots.png` shows those."""
    window = Window.sent()
    with current().reading() as index:
        ids, half_px = index.within(window.bounds), (window.top - window.bottom) / window.height / 2
        found = None if len(ids) > _MOST_OUTLINES else plant_records(index.read(ids), half_px)
        return {"plants": found, "revision": current().revision}


@routes.get("/dots.png")
def dots() -> Response:
    window = Window.sent()
    with current().reading() as index:
        png = dots_png(index, window.bounds, (window.width, window.height))
    return Response(png, mimetype="image/png")


@routes.get("/api/sites")
def sites() -> dict[str, Any]:
    """The empty planting sites in view, unless they are too many to draw."""
    window = Window.sent()
    with current().reading() as index:
        if not index.survey.has(MISSING_PLANTS):
            return {"count": 0, "sites": []}
        with gpkg.connect(index.survey.path) as database:
            (count,) = database.execute(f"SELECT count(*) FROM {MISSING_PLANTS}").fetchone()
        few = {"bbox": tuple(window.bounds), "max_features": _MOST_OUTLINES + 1, "columns": []}
        shown = gpkg.read_layer_by_id(index.survey.path, MISSING_PLANTS, **few).get_coordinates()
    return {"count": count, "sites": shown.values.tolist() if len(shown) <= _MOST_OUTLINES else []}


@routes.get("/api/areas")
def areas() -> dict[str, Any]:
    with current().reading() as index:
        survey, boundary = index.survey, index.rules.boundary
        plots = survey.features("plots", "polygons")
        plots = plots if index.rules.options.plots else plots.iloc[:0]
        return {
            "boundary": rings([boundary])[0] if boundary else None,
            "plots": plot_records(plots),
            "checked": rings(checked_areas(survey, whole_patches=True)),
        }


def plot_records(plots: Any) -> list[dict[str, Any]]:
    shapes = plots.geometry.to_numpy()
    names = plots["plot_id"] if "plot_id" in plots else np.arange(len(plots)) + 1
    middles = shapely.get_coordinates(shapely.point_on_surface(shapes)).tolist()
    return [
        {"name": cell_text(name), "rings": outline, "middle": middle}
        for name, outline, middle in zip(names, rings(shapes), middles, strict=True)
    ]


class Choice(Form):
    plant_class: str | None = None
    counted: bool = True
    count: int = Field(24, ge=1, le=500)


@routes.get("/api/gallery")
def gallery() -> dict[str, Any]:
    choice = Choice.sent()
    with current().reading() as index:
        ids = index.by_doubt(checked_areas(index.survey), choice.plant_class, choice.counted)
        plants = index.read(first := ids[: choice.count])
        shown = plants.loc[[plant for plant in first if plant in plants.index]]
        return {"left": len(ids), "plants": plant_records(shown)}
