"""Finds the scale at which a mosaic's plants suit a model, from what it sees at several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from orthoseg.segment.model import Model
from orthoseg.segment.protocol import Instance

PROBE_SCALES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
"""Pixel sizes to try, in native pixels."""

# Native pixels are kept for plants between these multiples of the width that suits the model.
_TOO_SMALL = 0.35
_TOO_LARGE = 2.4
_ROOMY = 1.8
"""From this multiple on, coarser pixels are taken where they lose nothing: specks vanish there."""
_SAME_WIDTH, _SAME_EVIDENCE = 1.35, 0.8
_SMALL_SHARE = 0.1
# Large plants must be this much more evident than small ones, which coarse pixels would lose.
# So must native pixels be than enlarged ones, since a bed of tiny plants can pass for one plant.
_CLEAR_LEAD = 1.5
_FEWEST_PLANTS = 3
# Enlarged, any rough ground shows faint specks. So enlarging needs plants well over the threshold.
_SURE_MARGIN = 0.15
_SURE_SHARE = 0.3
# The leaves that hold half of the foliage are this much longer than a typical one is wide.
_LONG_LEAF = 1.4


@dataclass(frozen=True)
class Probe:
    """What the model found in one patch, and the patch's number of valid pixels."""

    instances: Sequence[Instance]
    pixels: int


@dataclass(frozen=True)
class Choice:
    scale: float
    """The model's pixel size, in native pixels."""
    plant_width_px: float | None
    """In native pixels: half of the canopy is in wider plants. None where none was found."""


@dataclass(frozen=True)
class Finding:
    """What the patches of one scale show. Widths are in native pixels."""

    scale: float
    width_px: float
    evidence: float
    """The share of the ground under plants, each weighted by the model's confidence in it."""
    common_evidence: float
    """What most patches reach: a few trees beside a field do not."""
    found: int
    sure: int
    small_px: float
    """The width of the smaller among the sure plants, or 0."""

    @property
    def is_sure(self) -> bool:
        return self.sure >= max(_FEWEST_PLANTS, _SURE_SHARE * self.found)


def choose_scale(
    probes: Mapping[float, Sequence[Probe]], model: Model, fewest: int = _FEWEST_PLANTS
) -> Choice:
    """Native, unless the plants are too small for the model, or coarser pixels serve as well.

    At too fine a scale a model outlines leaves, and at too coarse a one whole beds, but in both
    cases with less confidence than the true plants. Scales are powers of two, so that the same
    field in another file, or other patches of it, lead to the same choice.

    A scale at which under `fewest` instances were found has no say.
    """
    findings = [
        finding
        for scale, patches in probes.items()
        if (finding := weigh(scale, patches, model.score_threshold or 0.0, fewest))
    ]
    if model.subject == "leaves":
        return _for_leaves(findings, model)
    large = [f for f in findings if f.scale > 1 and f.width_px > _TOO_LARGE * model.plant_size_px]
    rest = [f for f in findings if f not in large]
    rival = max((f.evidence for f in rest), default=0.0)
    best = max(large, key=lambda f: f.common_evidence, default=None)
    if best and best.common_evidence > _CLEAR_LEAD * rival:
        return Choice(2.0 ** round(math.log2(best.width_px / model.plant_size_px)), best.width_px)
    # Coarser probes cannot see the smallest plants, so they have no say on enlarging.
    native = max((f.evidence for f in rest if f.scale == 1), default=0.0)
    for fine in (f for f in rest if f.scale < 1 and f.is_sure):
        is_small = fine.width_px < _TOO_SMALL * model.plant_size_px
        if is_small and _CLEAR_LEAD * fine.evidence > native:
            return Choice(fine.scale, fine.width_px)
    best = max(rest, key=lambda f: f.evidence, default=None)
    return _halved(findings, model) or Choice(1.0, best.width_px if best else None)


def _halved(findings: Sequence[Finding], model: Model) -> Choice | None:
    """Half the resolution, if it shows the same large plants and would lose no small ones.

    In a closed canopy it shows wider ones, which are neighbours run together.
    """
    native, half = (next((f for f in findings if f.scale == scale), None) for scale in (1, 2))
    if (
        native
        and half
        and _ROOMY * model.plant_size_px < half.width_px < _SAME_WIDTH * native.width_px
        and half.evidence > _SAME_EVIDENCE * native.evidence
        and native.small_px > model.plant_size_px
    ):
        return Choice(2.0, half.width_px)
    return None


def _for_leaves(findings: Sequence[Finding], model: Model) -> Choice:
    """Leaves of many sizes share a view, so the model's range is centred on them more exactly."""
    best = max(findings, key=lambda f: f.evidence, default=None)
    if best is None:
        return Choice(1.0, None)
    half_octaves = round(2 * math.log2(best.width_px / (_LONG_LEAF * model.plant_size_px)))
    return Choice(max(2 ** (half_octaves / 2), PROBE_SCALES[0]), best.width_px)


def weigh(
    scale: float, patches: Sequence[Probe], threshold: float, fewest: int = _FEWEST_PLANTS
) -> Finding | None:
    def weight(instance: Instance) -> float:
        return float(np.count_nonzero(instance.mask) * max(instance.score - threshold, 1e-3) ** 2)

    found = sorted((max(i.mask.shape), weight(i)) for patch in patches for i in patch.instances)
    if len(found) < fewest:
        return None
    widths, weights = np.array(found).T
    width_px = widths[np.searchsorted(np.cumsum(weights), weights.sum() / 2)] * scale
    shares = [sum(map(weight, patch.instances)) / patch.pixels for patch in patches]
    every = (instance for patch in patches for instance in patch.instances)
    sure = [scale * max(i.mask.shape) for i in every if i.score > threshold + _SURE_MARGIN]
    return Finding(
        scale,
        float(width_px),
        evidence=float(np.mean(shares)),
        common_evidence=float(np.median(shares)),
        found=len(found),
        sure=len(sure),
        small_px=float(np.quantile(sure or [0], _SMALL_SHARE)),
    )
