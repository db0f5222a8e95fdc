"""Flights of one field that a batch took for different sites, by their files' names."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from pyproj import Transformer
from pyproj.exceptions import ProjError
from scipy.spatial import KDTree

from orthoseg.notices import notify
from orthoseg.outputs.report.flights import Surveyed
from orthoseg.series.flights import Flight, named_flight
from orthoseg.series.ledger import Site
from orthoseg.text import some

_EARTH_CENTRED = 4978
_NEAR = 0.25
"""How far apart the middles of two mosaics of one field lie at most, in its widths."""


def warn_of_same_ground(
    flights: Sequence[Flight], results: Sequence[Surveyed], sites: Mapping[str, Site]
) -> None:
    placed: dict[str, tuple[Flight, Sequence[float], float]] = {}
    for flight, result in zip(flights, results, strict=True):
        if not result.figures["error"] and flight.site == named_flight(flight.mosaic).site:
            site, width_m = sites[flight.site], result.figures["surveyed_area_m2"] ** 0.5
            with suppress(ProjError):  # A local grid has no place on the earth.
                to_earth = Transformer.from_crs(site.crs, _EARTH_CENTRED, always_xy=True)
                middle = to_earth.transform(site.origin[0], site.origin[1], 0)
                placed.setdefault(flight.site, (flight, middle, width_m))
    if len(placed) < 2:
        return
    firsts, middles, widths_m = zip(*placed.values(), strict=True)
    near = KDTree(np.nan_to_num(middles)).query_ball_point(middles, _NEAR * np.array(widths_m))
    alike = [
        one.mosaic.name
        for one, others in zip(firsts, near, strict=True)
        if any(firsts[n] is not one and not (one.day and one.day == firsts[n].day) for n in others)
    ]
    if len(alike) > 1:
        notify(
            "batch.same_ground",
            f"{some(alike)} show the same ground, but their names make them different sites, so "
            "their plants are not followed over time. Name them like north_2024-05-31.tif, or "
            "give their site and date in a manifest.",
        )
