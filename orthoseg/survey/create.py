"""A run's searches, into a new survey: plants, then their leaves, then lesions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from orthoseg import __version__
from orthoseg.detect.journal import Journal, cannot_save, open_journal
from orthoseg.detect.leaf_blocks import detect_leaves
from orthoseg.detect.outlines import Outlined, detect_outlines
from orthoseg.detect.search import Search
from orthoseg.detect.stopwatch import Stopwatch
from orthoseg.measure.indices import indices_for
from orthoseg.measure.stored_traits import stored_traits
from orthoseg.progress import Progress
from orthoseg.stitch.footprint import Footprint
from orthoseg.stitch.outline import to_map
from orthoseg.survey.manifest import LayerRecord, Manifest, ModelRecord, MosaicRecord, SearchRecord
from orthoseg.survey.new_layers import OutlineBatch, add_layer, create_survey
from orthoseg.survey.plan import Plan
from orthoseg.survey.record import Survey

_JOURNALS = {"first": "tiles.sqlite", "leaves": "leaves.sqlite", "lesions": "lesions.sqlite"}
_BATCH_OUTLINES = 10_000
_BATCH_CORNERS = 1_000_000


@dataclass(frozen=True)
class SurveyMaker:
    """Each search keeps its finished tiles in the folder `work`, for an interrupted run."""

    plan: Plan
    work: Path
    stopwatch: Stopwatch
    progress: Progress

    def make(self, path: Path) -> Survey:
        """A survey of all that the first model finds."""
        mosaic, search, footprint = self.plan.mosaic, self.plan.search, Footprint()
        is_of_plants = search.model.subject == "plants"
        search = replace(search, model=replace(search.model, keeps_candidates=is_of_plants))

        def searched() -> Any:
            if (shape := footprint.shape()).is_empty:
                raise self.plan.no_ground()
            return to_map(shape, search.view.transform)

        is_native = search.view.resolution_m == mosaic.pixel_m
        with self._journal("first", "tiles", self._key(search)) as journal:
            found = detect_outlines(
                *(
                    search,
                    self.progress,
                    f"Finding {search.model.subject}",
                    journal,
                    self.stopwatch,
                ),
                footprint=footprint,
                colours_from=mosaic if is_native else None,
            )
            with closing(found):
                batches = self._batches(search, search.model.subject, found)
                return create_survey(path, mosaic.crs, batches, searched, self._manifest())

    def add_foliage(self, survey: Survey) -> None:
        """The leaves and lesions that were asked for."""
        if "leaves" in self.plan.options.later_models:
            self._leaves(survey)
        if "lesions" in self.plan.models:
            self._lesions(survey)

    def forget_tiles(self) -> None:
        for name in _JOURNALS.values():
            (self.work / name).unlink(missing_ok=True)

    def _leaves(self, survey: Survey) -> None:
        mosaic, plants = self.plan.mosaic, self.plan.search
        search = replace(plants, model=self.plan.models["leaves"], view=mosaic.view())
        key = self._key(search) | {"plants": self._key(plants), "tiles": plants.tile_indexes}
        with self._journal("leaves", "leaves", key) as journal:
            found = detect_leaves(mosaic, search.model, survey.outlines, journal, self.progress)
            with closing(found):
                add_layer(survey, "leaves", self._batches(search, "leaves", found))
        survey.save(leaves=_layer_record(search))

    def _lesions(self, survey: Survey) -> None:
        plan = self.plan
        options = plan.options.for_lesions()
        search = Search.plan(plan.mosaic, plan.models["lesions"], options, plan.search.region)
        with (
            self._journal("lesions", "lesions", self._key(search)) as journal,
            plan.mosaic.row_cache(search.view, search.grid.window_px),
        ):
            found = detect_outlines(
                search, self.progress, "Finding lesions", journal, self.stopwatch
            )
            with closing(found):
                add_layer(survey, "lesions", self._batches(search, "lesions", found))
        survey.save(lesions=_layer_record(search))

    def _key(self, search: Search) -> dict[str, Any]:
        """All that a tile's instances depend on. Each tile is whole, whatever the boundary."""
        return {
            "mosaic": self.plan.mosaic.identity(),
            "pixels": search.view.to_source[:6],
            "options": search.options.given("tiles"),
            "model": (search.model.fingerprint, search.model.backend),
            "version": __version__,
        }

    @contextmanager
    def _journal(self, stage: str, timed_as: str, key: dict[str, Any]) -> Iterator[Journal]:
        with (
            open_journal(self.work / _JOURNALS[stage], key) as journal,
            self.stopwatch.timing(timed_as),
        ):
            if journal.dropped:
                news = (
                    "The mosaic, model or settings differ from the unfinished run's: starting anew"
                )
                self.progress(news, 0, 0)
            try:
                yield journal
            except (DataSourceError, DataLayerError) as error:
                raise cannot_save(self.work, error) from error

    def _manifest(self) -> Manifest:
        mosaic, search, options = self.plan.mosaic, self.plan.search, self.plan.options
        given = options.bands
        bands = given if given is None or isinstance(given, str) else tuple(given)
        path, grid = str(mosaic.path.absolute()), search.grid
        return Manifest(
            MosaicRecord(path, bands, options.crs, mosaic.width, mosaic.height, mosaic.pixel_m),
            ModelRecord.of(search.model),
            SearchRecord(
                search.view.resolution_m,
                search.resolution_reason,
                grid.tile_px,
                grid.halo_px,
                __version__,
                search.view.transform[:6],
            ),
            leaves=_layer_record(search) if search.model.subject == "leaves" else None,
        )

    def _batches(
        self, search: Search, layer: str, found: Iterable[Outlined]
    ) -> Iterator[OutlineBatch]:
        """On the map, and many at a time, since each batch costs the GeoPackage a transaction."""
        held: list[Outlined] = []
        count = corners = 0
        for some in found:
            held.append(some)
            count += len(some.shapes) + len(some.candidates) // 10
            corners += shapely.get_num_coordinates(some.shapes).sum()
            if count >= _BATCH_OUTLINES or corners >= _BATCH_CORNERS:
                yield from self._batch(search, layer, held)
                held, count, corners = [], 0, 0
        if held:
            yield from self._batch(search, layer, held)

    def _batch(
        self, search: Search, layer: str, held: Sequence[Outlined]
    ) -> Iterator[OutlineBatch]:
        outlines = to_map(np.concatenate([some.shapes for some in held]), search.view.transform)
        traits, names = None, search.model.classes
        if colours := [some.colours for some in held if some.colours is not None]:
            with self.stopwatch.timing("traits"):
                ground, traced_m = self.plan.mosaic.ground, search.view.resolution_m
                is_of_plants = layer == "plants"
                bands = self.plan.mosaic.source.spectrum.numbers if is_of_plants else ()
                measured = np.concatenate(colours)
                traits = stored_traits(outlines, ground, traced_m, measured, indices_for(bands))
        classes = [names[label] for some in held for label in some.labels]
        scores = [score for some in held for score in some.scores]
        candidates = np.concatenate([some.candidates for some in held])
        with self.stopwatch.timing("writing"):
            yield OutlineBatch(outlines, classes, scores, traits, candidates)


def _layer_record(search: Search) -> LayerRecord:
    return LayerRecord(ModelRecord.of(search.model), search.view.resolution_m)
