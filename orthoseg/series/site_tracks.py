"""A site's tracks: its rows of `tracks.csv`, its figures, its layer and its part of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from orthoseg.measure import zones
from orthoseg.measure.results import Floats
from orthoseg.mosaic.display import display_of
from orthoseg.mosaic.joined import JOINED_FILE
from orthoseg.notices import notify
from orthoseg.outputs.exports import write_csv
from orthoseg.outputs.heading import Heading
from orthoseg.outputs.publication import Publication
from orthoseg.outputs.qgis.site import write_site
from orthoseg.outputs.report.flights import Surveyed
from orthoseg.outputs.report.tracks import STRIP_PX, Frame, Section, Strip, curves, fate_map
from orthoseg.outputs.weight_names import with_weight_names
from orthoseg.series.drifts import SiteDrifts
from orthoseg.series.flights import Flight
from orthoseg.series.flown import FlightOnSite
from orthoseg.series.track_ids import STATE_FOLDER, lasting_ids
from orthoseg.series.witness import FlightWitness
from orthoseg.text import free_name, some
from orthoseg.tracking.alignment import window
from orthoseg.tracking.drift import Drift
from orthoseg.tracking.fates import Seen, Status, follow
from orthoseg.tracking.rates import GROWTH, RELATIVE_GROWTH, Tally, measures_by_date, names_of

TRACKS_FILE = "tracks.csv"
_STRIP_DATES = 8
_MAP_PX = 1400


class SiteTracks:
    """`flights` are aligned and dated, and `results` are theirs."""

    def __init__(
        self, drifts: SiteDrifts, flights: Sequence[Flight], results: Sequence[Surveyed]
    ) -> None:
        self.flights, self.results, ledger = flights, list(results), drifts.ledger
        self.name = replace(flights[0], day=None).name
        self._days = [flight.day.toordinal() for flight in flights if flight.day]
        state = ledger.path.with_name(STATE_FOLDER)
        self.witnesses = [
            FlightWitness(
                FlightOnSite(flight, ledger.folder(flight.name), drifts.frame),
                drifts.drift(flight.name) or Drift(),
                drifts.site.flights[flight.name].error_m or 0.0,
                state / flight.name / f"spots-{ledger.surveys[flight.name].pixels}.npz",
            )
            for flight in flights
        ]
        self.tracks = follow(self.witnesses)
        self.ids = lasting_ids(self.tracks, self.witnesses, state, drifts)
        self._plot_ids = self._find_plots()
        self._classes = self._find_classes()
        self._measures: list[pd.DataFrame] = []
        if days := [str(each.figures["date"]) for each in results if each.figures["count_doubt"]]:
            text = (
                f"{flights[0].site}, {some(days)}: the count is unreliable, and so are the tracks."
            )
            notify("tracks.doubt", text)
        for flight, count in zip(flights, self.tracks.unsettled, strict=True):
            if count:
                notify(
                    "tracks.unsettled",
                    f"{flight.title}: {count:,} plants vanished where about as many appeared. "
                    "The mosaic may be distorted there, so they are taken as not imaged.",
                )
        if turned := int((self.tracks.seen == Seen.TURNED_COLOUR).any(axis=1).sum()):
            notify(
                "tracks.turned",
                f"{flights[0].site}: {turned:,} plants lost their green together, and still stood. "
                'They are taken to have ripened, not died, and are seen_as "turned colour".',
            )

    def in_flight(self, xy: Floats, at: int = 0) -> Floats:
        """Places on the site, in a flight's CRS."""
        witness = self.witnesses[at]
        return witness.flown.projection.from_ground(witness.drift.to_flight(xy))

    def _find_plots(self) -> pd.Series:
        """A plant stays in one plot: that of the first flight which has one there."""
        ids = np.full(len(self.ids), None, object)
        for at, result in enumerate(self.results):
            if result.plots is not None and len(result.plots):
                free = np.flatnonzero(pd.isna(ids))
                xy = self.in_flight(self.tracks.xy[free], at)
                owner = zones.owners(result.plots.geometry.to_numpy(), xy)
                ids[free[owner >= 0]] = result.plots["plot_id"].to_numpy(object)[owner[owner >= 0]]
        return pd.Series(ids, dtype=object)

    def _find_classes(self) -> pd.Series:
        """The latest of each plant, for the dates when it has no outline."""
        classes = pd.Series(None, range(len(self.ids)), dtype=object)
        for witness, plant in zip(self.witnesses, self.tracks.plant.T, strict=True):
            classes.update(witness.plants["class"].reindex(plant).set_axis(classes.index))
        return classes

    def write(self, publication: Publication, is_pictured: bool) -> Section:
        """Stage the site's files, and return its part of the report."""
        self._write_rows(publication.staging / TRACKS_FILE)
        layer, path = self._layer(), publication.staging / f"{self.name}_tracks.gpkg"
        joined = self.witnesses[0].flown.survey.home / JOINED_FILE
        plots, mosaic = (
            self.results[0].plots,
            joined if joined.is_file() else self.flights[0].mosaic,
        )
        first = self.witnesses[0].flown
        with first.mosaic() as opened:
            display = display_of(opened) if opened else None
        title = f"{self.flights[0].site}, {self.flights[0].day} to {self.flights[-1].day}"
        heading = Heading(title, first.survey.manifest.logo)
        home, name_for = publication.home, publication.name_for
        write_site(path, layer, plots, mosaic, display, heading, home, name_for)
        return self._section(layer, publication.name_for(f"{path.stem}.qgs"), is_pictured)

    def _write_rows(self, path: Path) -> None:
        """A flight at a time. The `results` gain the figures of the site and of its plots."""
        status, order = self.tracks.status, np.argsort(self.ids)
        known = [r.plots["plot_id"].astype(object) for r in self.results if r.plots is not None]
        plots = pd.Index(pd.concat(known).dropna().unique() if known else [], dtype=object)
        by_site = Tally(status, np.zeros(len(status), np.intp), 1)
        by_plot = Tally(status, plots.get_indexer(self._plot_ids), len(plots))
        # Fresh and dry weights do not compare, so only the latest kind is followed.
        kinds = [result.figures["weight_kind"] or "" for result in self.results]
        kind = next(filter(None, reversed(kinds)), "")
        plants = [
            witness.plants if its == kind else witness.plants.drop(columns="dry_weight_g")
            for witness, its in zip(self.witnesses, kinds, strict=True)
        ]
        tables = measures_by_date(self.tracks, plants, self._days)
        for at, measures in enumerate(tables):
            rows = pd.concat([self._rows(at), measures.round(8)], axis=1).iloc[order]
            # As categories, words and empty columns are written several times as fast.
            dull = [n for n in rows if rows[n].dtype.kind == "O" or rows[n].isna().all()]
            rows = with_weight_names(rows.astype(dict.fromkeys(dull, "category")), kind)
            write_csv(rows[status[order, at] != Status.NOT_YET], path, append=path.exists())
            site, of_plots = by_site.add(at, measures), by_plot.add(at, measures).set_axis(plots)
            self.results[at] = _with_figures(self.results[at], site.iloc[0].to_dict(), of_plots)
            self._measures.append(measures[list(GROWTH)].astype(np.float32))

    def _rows(self, at: int) -> pd.DataFrame:
        tracks, witness = self.tracks, self.witnesses[at]
        plant, seen = tracks.plant[:, at], tracks.seen[:, at]
        own = witness.plants[["plant_id", "class", "fid"]].reindex(plant).reset_index(drop=True)
        xy, is_apart = tracks.xy.copy(), (seen == Seen.DETECTED) & (plant >= 0)
        xy[is_apart] = witness.xy[plant[is_apart]]
        how = names_of(Seen, seen)
        how[is_apart] = np.where(own["fid"][is_apart].notna(), "outline", "point")
        how[tracks.status[:, at] > Status.NEW] = None
        x, y = self.in_flight(xy).T
        return pd.DataFrame(
            {
                "site": self.flights[at].site,
                "track_id": self.ids,
                "date": str(self.flights[at].day),
                "plant_id": own["plant_id"].astype("Int64"),
                "status": names_of(Status, tracks.status[:, at]),
                "x": x,
                "y": y,
                "seen_as": how,
                "plot_id": self._plot_ids,
                "class": own["class"].astype(object).combine_first(self._classes),
            }
        )

    def _layer(self) -> GeoDataFrame:
        """A point for each plant, with what became of it."""
        status, days = self.tracks.status, np.array(self._days)
        dates = np.array([str(flight.day) for flight in self.flights], object)
        alive, gone, new = status <= Status.NEW, status == Status.GONE, status == Status.NEW
        fate = np.select(
            [gone.any(axis=1), new.any(axis=1), alive[:, -1]],
            ["gone", "new", "present"],
            "not imaged",
        )
        areas = self._areas()
        for at, witness in enumerate(self.witnesses):
            is_cut = witness.plants["is_cut"].reindex(self.tracks.plant[:, at], fill_value=False)
            areas[is_cut, at] = np.nan
        rows, measured = np.arange(len(areas)), areas > 0
        first, last = measured.argmax(axis=1), -1 - measured[:, ::-1].argmax(axis=1)
        span = np.where(days[last] > days[first], days[last] - days[first], np.nan)
        start, end = (np.where(measured, areas, np.nan)[rows, at] for at in (first, last))
        columns = {
            "track_id": self.ids,
            "fate": fate,
            "plot_id": self._plot_ids.convert_dtypes(),
            "class": self._classes,
            "first_seen": dates[alive.argmax(axis=1)],
            "last_seen": dates[-1 - alive[:, ::-1].argmax(axis=1)],
            "gone_by": np.where(gone.any(axis=1), dates[gone.argmax(axis=1)], None),
            "first_area_m2": start,
            "last_area_m2": end,
            GROWTH["area_m2"]: (end - start) / span,
            RELATIVE_GROWTH: np.log(end / start) / span,
        }
        points = shapely.points(self.in_flight(self.tracks.xy))
        return GeoDataFrame(columns, geometry=points, crs=self.results[0].crs)

    def _areas(self) -> Floats:
        return np.column_stack([each["area_m2"] for each in self._measures]).astype(float)

    def _section(self, layer: GeoDataFrame, file: str, is_pictured: bool) -> Section:
        """The map is drawn on the latest mosaic that is still there."""
        present = [at for at, flight in enumerate(self.flights) if flight.mosaic.exists()]
        at, pixels = max(present, default=0), None
        flown = self.witnesses[at].flown
        xy = self.in_flight(self.tracks.xy, at)
        low, high = np.reshape(flown.rules.footprint.bounds, (2, 2))
        bounds = [*np.minimum(low, xy.min(axis=0)), *np.maximum(high, xy.max(axis=0))]
        if is_pictured:
            with flown.mosaic() as mosaic:
                pixels = mosaic.picture(bounds, _MAP_PX) if mosaic else None
        places = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "fate": layer["fate"]})
        strips = self._strips(layer, present) if is_pictured and present else []
        title = f"Deaths and new plants, on the flight of {self.flights[at].day}"
        drawn = fate_map(title, places, flown.rules.ground, bounds, pixels, self.results[at].plots)
        charts = curves([result.figures for result in self.results], self._measures)
        return Section(file, layer["fate"].value_counts().to_dict(), charts, drawn, strips)

    def _strips(self, layer: GeoDataFrame, present: Sequence[int]) -> list[Strip]:
        """Plants of middling size that died, came up and lived on; and the fastest grower."""
        chosen: dict[int, str] = {}
        for fate, story, count in (("gone", "died", 2), ("new", "came up", 1), ("present", "", 2)):
            if len(its := layer[layer["fate"] == fate].sort_values("last_area_m2").index):
                chosen |= {its[len(its) * n // (count + 1)]: story for n in range(1, count + 1)}
        if (growth := layer.loc[layer["fate"] == "present", GROWTH["area_m2"]]).max() > 0:
            chosen[growth.idxmax()] = "grew fastest"
        picks = np.unique(np.rint(np.linspace(0, len(present) - 1, _STRIP_DATES)).astype(int))
        areas, least_m = self._areas(), 40 * self.witnesses[0].flown.survey.pixel_m
        frames: dict[int, list[Frame]] = {row: [] for row in chosen}
        for at in (present[pick] for pick in picks):
            witness, day = self.witnesses[at], self.flights[at].day
            with witness.flown.picture() as picture:
                if picture is None:
                    continue
                for row in chosen:
                    side_m = max(5 * np.sqrt(np.nan_to_num(areas[row]).max() / np.pi), least_m)
                    place = window(self.tracks.xy[row], side_m / STRIP_PX, STRIP_PX, witness.drift)
                    [status] = names_of(Status, self.tracks.status[[row], at])
                    pixels = picture.read(place, STRIP_PX)
                    frames[row].append(Frame.of(day, status, areas[row, at], *pixels))
        return [Strip(int(self.ids[row]), chosen[row], frames[row]) for row in chosen]


def _with_figures(result: Surveyed, site: Mapping[str, Any], of_plots: pd.DataFrame) -> Surveyed:
    plots = result.plots
    if plots is not None:
        values = of_plots.reindex(plots["plot_id"].astype(object)).set_axis(plots.index)
        clashes = [name for name in plots if name.casefold() in values]
        plots = plots.rename(columns={n: free_name(n, [*plots, *values], "input") for n in clashes})
        plots = plots.join(values.where(plots["count"].notna(), axis=0))
    return replace(result, figures={**result.figures, **site}, plots=plots)
