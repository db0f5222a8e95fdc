"""What one flight can tell of a spot on its site, without running a model."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats
from orthoseg.measure.zones import Indices
from orthoseg.series.flown import FlightOnSite, as_pattern
from orthoseg.survey import geopackage as gpkg
from orthoseg.survey.candidates import model_detections, read_candidates
from orthoseg.tracking.drift import Drift
from orthoseg.tracking.fates import Evidence, Flags
from orthoseg.tracking.spots import POINTS, Samples, plant_cover, sample_discs

_OUTLINES_AT_ONCE = 4000


class FlightWitness:
    """`kept` is a file for the pixels that were looked at, which outlasts the mosaic."""

    def __init__(self, flown: FlightOnSite, drift: Drift, error_m: float, kept: Path) -> None:
        self.flown, self.drift, self._kept = flown, drift, kept
        self.plants = flown.plants[flown.plants["counted"]].reset_index(drop=True)
        self.pattern = as_pattern(self.plants, flown.on_ground(flown.rules.footprint))
        self.xy, self.radius_m = drift.to_site(self.pattern.xy), self.pattern.radius_m
        self.slack_m = max(error_m, flown.survey.pixel_m)
        self.plants["is_cut"] = ~_lie_on(flown.pattern.imaged, self.pattern.xy, self.radius_m)
        self.is_closed = flown.survey.manifest.canopy.is_closed

    def evidence(self, xy: Floats, radius_m: Floats) -> Evidence:
        xy, reach_m = self.drift.to_flight(xy), 0.7 * radius_m + self.slack_m
        # A plant that the edge cuts in half may be neither found nor missed.
        imaged = _lie_on(self.pattern.imaged, xy, radius_m / 4)
        weak, deleted = (_largest_near(each, xy, reach_m) for each in self._uncounted())
        return Evidence(imaged, self._within(xy), weak, deleted > radius_m / 3)

    def _uncounted(self) -> tuple[Floats, Floats]:
        """(N, 3) places and radii: what the model nearly counted, and what a person deleted."""
        survey, plants = self.flown.survey, self.flown.plants
        to_ground, settings = self.flown.projection.to_ground, survey.manifest.settings
        is_weak = ~plants["counted"] & (plants["excluded_by"] != "class")
        weak, deleted = plants.loc[is_weak, ["x", "y", "radius_m"]].to_numpy(), np.empty((0, 3))
        spares = read_candidates(survey)
        if len(spares := spares[~spares["is_found"]]):
            at = Affine(*settings.transform) @ tuple(spares["centre"].astype(float).T)
            radius_m = np.sqrt(spares["area"] / np.pi) * settings.resolution_m
            weak = np.r_[weak, np.c_[to_ground(np.column_stack(at)), radius_m]]
        if (claims := model_detections(survey)) is not None:
            lost = claims[~claims["plant_id"].isin(plants["plant_id"]) & claims["set_aside"].isna()]
            radius_m = np.sqrt(lost["area_m2"].to_numpy() / np.pi)
            deleted = np.c_[to_ground(lost[["x", "y"]].to_numpy()), radius_m]
        return weak, deleted

    def _within(self, xy: Floats) -> Indices:
        """Only the outlines that might reach a spot are read."""
        within, plants = np.full(len(xy), -1), self.plants
        if not len(plants):
            return within
        reach_m = np.fmax(0.75 * plants["length_m"].to_numpy(), self.radius_m)
        near = KDTree(xy).query(self.pattern.xy)[0] <= reach_m
        rows = np.flatnonzero(near & plants["fid"].notna())
        spots = shapely.STRtree(shapely.points(self.flown.projection.from_ground(xy)))
        for start in range(0, len(rows), _OUTLINES_AT_ONCE):
            some = rows[start : start + _OUTLINES_AT_ONCE]
            fids = plants["fid"].to_numpy()[some].astype(int)
            outlines = gpkg.read_layer_by_id(
                self.flown.survey.path, "plants", fids=fids, columns=[]
            ).geometry.loc[fids]
            outline, spot = spots.query(shapely.make_valid(outlines.to_numpy()), "intersects")
            within[spot] = some[outline]
        return within

    def cover(self, xy: Floats, radius_m: Floats, is_well_found: bool) -> Floats:
        xy = self.drift.to_flight(xy)
        sample = partial(self._sample, self._kept)
        return plant_cover(sample, self.pattern, xy, radius_m, is_well_found)

    def surroundings(self, xy: Floats, radius_m: Floats) -> Samples:
        path = self._kept.with_name(f"around-{self._kept.name}")
        return self._sample(path, self.drift.to_flight(xy), radius_m)

    def _sample(self, path: Path, xy: Floats, radius_m: Floats) -> Samples:
        with self.flown.picture() as picture:
            discs, kept = np.empty((0, 3)), np.empty((0, POINTS, 4), np.uint8)
            with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile):
                with np.load(path) as file:
                    discs, kept = file["discs"], file["samples"]
                discs[:, :2] = self.flown.projection.to_ground(discs[:, :2])
            wanted, samples = np.c_[xy, radius_m], np.zeros((len(xy), POINTS, 4), np.uint8)
            distance, nearest = KDTree(discs).query(wanted)
            # With the mosaic at hand, the result must not depend on what was looked at before.
            known = distance < (1e-4 if picture else 0.6) * radius_m
            samples[known] = kept[nearest[known]]
            if picture and not known.all():
                samples[~known] = sample_discs(picture, xy[~known], radius_m[~known])
                discs = np.c_[self.flown.projection.from_ground(xy), radius_m]
                path.parent.mkdir(parents=True, exist_ok=True)
                np.savez(path, discs=discs, samples=samples)
        return samples


def _lie_on(ground: shapely.Geometry, xy: Floats, radius_m: Floats) -> Flags:
    steps = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    around = xy[:, None] + steps * radius_m[:, None, None]
    return np.asarray(shapely.contains_xy(ground, around[..., 0], around[..., 1]).all(axis=1))


def _largest_near(discs: Floats, xy: Floats, reach_m: Floats) -> Floats:
    """The radius of the largest of the nearest `discs` within reach of each place, or 0."""
    distance, nearest = KDTree(discs[:, :2], balanced_tree=False).query(xy, 3)
    radii = pd.Series(discs[:, 2]).reindex(nearest.ravel()).to_numpy().reshape(nearest.shape)
    return np.asarray(np.where(distance <= reach_m[:, None], radii, 0).max(axis=1))
