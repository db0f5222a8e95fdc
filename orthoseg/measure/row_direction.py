"""The direction and spacing of rows, from the offsets between neighbouring plants.

Rows make those offsets periodic across the rows. That holds with most plants missing, with weeds
between the rows, and where rows bend over the length of a field.
"""

import numpy as np
from scipy.spatial import KDTree

from orthoseg.measure.results import Floats

_MOST_CENTRES = 1_000
_BINS = 128
_PADDED = 384
_LEAST_COHERENCE = 0.12
_MOST_CANDIDATES = 3


def row_waves(xy_m: Floats, weight: Floats, neighbours: int) -> list[Floats]:
    """Candidates, the likeliest first: vectors across the rows whose length is rows per metre."""
    neighbours = min(neighbours, len(xy_m) - 1)
    centres = np.random.default_rng(0).permutation(len(xy_m))[:_MOST_CENTRES]
    distance, other = KDTree(xy_m).query(xy_m[centres], k=neighbours + 1)
    reach_m = float(np.median(distance[:, -1]))
    if not reach_m:
        return []
    near = (distance > 0) & (distance < reach_m)
    offsets = (xy_m[other] - xy_m[centres, None])[near]
    taper = np.cos(np.pi / 2 * distance / reach_m) ** 2
    weights = (weight[centres, None] * weight[other] * taper)[near]
    if not weights.any():
        return []

    bin_m = 2 * reach_m / _BINS
    i, j = (np.rint(offsets / bin_m).astype(int) % _PADDED).T
    counts = np.bincount(i * _PADDED + j, weights, _PADDED**2).reshape(_PADDED, _PADDED)
    coherence = np.fft.fft2(counts).real / weights.sum()
    axis = np.fft.fftfreq(_PADDED, bin_m)
    frequency = np.hypot(axis[:, None], axis)
    # With few plants, some direction lines up by chance.
    least = max(_LEAST_COHERENCE, 10 * np.sum(weight**2) / weight.sum() ** 2)
    peak = (coherence > least) & (frequency > 1 / reach_m) & (axis >= 0)
    for shift in ((0, 1), (1, 0), (1, 1), (1, -1), (0, -1), (-1, 0), (-1, -1), (-1, 1)):
        peak &= coherence >= np.roll(coherence, shift, axis=(0, 1))
    if not peak.any():
        return []
    # A planting grid lines up in many directions. Rows are the lines that lie furthest apart.
    strong = peak & (coherence >= 0.6 * coherence[peak].max())
    order = np.argsort(frequency[strong] / np.sqrt(coherence[strong]))[:_MOST_CANDIDATES]
    return [_refine(wave, offsets, weights) for wave in axis[np.argwhere(strong)[order]]]


def _refine(wave: Floats, offsets: Floats, weights: Floats) -> Floats:
    """Climb from a bin of the spectrum to the top of its peak."""
    weighted = np.ascontiguousarray(offsets.T) * weights
    for _ in range(5):
        phase = (offsets @ (2 * np.pi * wave)).astype(np.float32)  # for a much quicker sine
        curvature = (weighted * ((1 + np.cos(phase)) / 2)) @ offsets
        slope = weighted @ np.sin(phase)
        wave = wave - np.linalg.lstsq(curvature, slope, rcond=None)[0] / (2 * np.pi)
    return wave
