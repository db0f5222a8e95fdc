"""The plants that a sample is about: all of them when it is drawn, later those in its patches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from orthoseg.measure import sampling
from orthoseg.measure.zones import Shapes
from orthoseg.progress import Progress
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.counting import Rules
from orthoseg.survey.record import Survey
from orthoseg.survey.sample import Design

_DRAWING = "Drawing the patches"


def new_design(survey: Survey, rules: Rules, seed: int | None, progress: Progress) -> Design:
    """With no patch drawn yet."""

    def chunks() -> Iterator[GeoDataFrame]:
        for chunk in survey.chunks():
            progress(_DRAWING, 0, 1)
            yield chunk

    plants, classes = counted_plants(survey, rules, chunks(), survey.manifest.model.classes)
    plants = plants[plants["class"].isin(classes)]
    xy = plants[["x", "y"]].to_numpy()
    checked = survey.features("checked_areas", "polygons").union_all()
    shapely.prepare(checked)
    clues = sampling.clues(plants, shapely.intersects_xy(checked, *xy.T))
    grid = sampling.lay_grid(
        plants[plants["counted"]], rules.footprint, rules.unit_m, rules.pixel_m
    )
    cells = sampling.lay_frame(grid, rules.footprint, xy, clues)
    frame = sampling.shuffle(*cells, np.random.default_rng(seed))
    progress(_DRAWING, 0, 1)  # The last chance to cancel, before the survey is changed.
    index = pd.Index(classes).get_indexer(plants["class"])
    in_force = what_counts(rules) | {"classes": classes if rules.options.classes else None}
    return Design(grid, frame, xy, index, clues, rules.footprint, classes, in_force, [])


def what_counts(rules: Rules) -> dict[str, Any]:
    """The options that would overrule a person's count if they changed, ready for JSON."""
    options, least = rules.options, rules.options.size_limit(rules.pixel_m)
    return {
        "min_size": least and list(least),
        "min_score": options.min_score,
        "in_rows": bool(options.in_rows),
        "count_all": bool(options.count_all),
    }


def counted_plants(
    survey: Survey, rules: Rules, chunks: Iterable[GeoDataFrame], known: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The chunks' outlines and all points on surveyed ground, and the classes that count.

    An outline that a person clicked stands where they clicked.
    """
    plants, classes = rules.judge(chunks, survey.features("added_points", "points"), known)
    reason = plants["excluded_by"]
    clicks = plants[reason == "outlined"]
    plants.loc[clicks["on"], ["x", "y"]] = clicks[["x", "y"]].to_numpy()
    return plants[~reason.isin(["no shape", "boundary", "off the mosaic"])], classes


def outlines_near(survey: Survey, shapes: Shapes) -> GeoDataFrame:
    """The outlines that may reach into these shapes, by the layer's spatial index."""
    with gpkg.connect(survey.path) as database:
        (column,) = database.execute(
            "SELECT column_name FROM gpkg_geometry_columns WHERE table_name = ?", [survey.subject]
        ).fetchone()
        index = f"rtree_{survey.subject}_{column}"
        if not gpkg.columns(database, index):
            return survey.outlines(shapely.total_bounds(shapes))
        query = (
            f"SELECT id FROM {gpkg.quoted(index)} "
            "WHERE maxx >= ? AND maxy >= ? AND minx <= ? AND miny <= ?"
        )
        bounds = shapely.bounds(shapes).tolist()
        fids = {fid for box in bounds for (fid,) in database.execute(query, box)}
    columns = ["class", "score", "set_aside", "excluded_by"]
    return gpkg.read_layer_by_id(survey.path, survey.subject, fids=sorted(fids), columns=columns)
