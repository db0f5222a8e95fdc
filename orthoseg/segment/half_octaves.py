"""From a rough scale to the clearest one near it, by another look at the same patches.

A model misses or merges plants that it sees too small, and splits those that it sees too large.
Which width suits it depends on their kind: thin seedlings half that of rosettes in grass.
"""

import math
from collections.abc import Callable, Sequence

from orthoseg.segment.model import Model
from orthoseg.segment.resolution import Choice, Finding, Probe, weigh

_SCALES = (0.5, 0.707, 1.0, 1.414, 2.0, 2.828)
_LEAST_GAIN = 1.05
_MOST_LOSS = 0.85
_NARROWEST = 0.6
"""Of the width that suits the model. No step makes the plants narrower."""
# Finer pixels are slow. These shares of sure plants say whether they may be worth it.
_DOUBTFUL, _PLAIN = 0.4, 0.9
_ROUGH_GROUND = 0.2
"""With fewer sure than this, finer pixels only show more tufts and shrubs."""


def clearest(rough: Choice, probe: Callable[[float], Sequence[Probe]], model: Model) -> Choice:
    """`probe` shows the same ground at every scale, so that small gains can be told."""

    def look(scale: float) -> Finding | None:
        return weigh(scale, probe(scale), model.score_threshold or 0.0)

    if model.subject == "leaves" or rough.scale not in (1, 2) or not (start := look(rough.scale)):
        return rough
    best, widths = start, start.width_px / model.plant_size_px
    for scale in (scale for scale in _SCALES if start.scale < scale <= widths / _NARROWEST):
        if (other := look(scale)) and _is_clearer(other, best):
            best = other
    if best is start:
        for scale in (scale for scale in _SCALES[::-1] if start.scale / 2 <= scale < start.scale):
            is_doubtful = best.sure < _DOUBTFUL * best.found
            is_small = widths < best.scale and best.sure < _PLAIN * best.found
            other = look(scale) if is_doubtful or is_small else None
            if not other or other.evidence < _MOST_LOSS * best.evidence:
                break
            if (is_small and _is_clearer(other, best)) or (is_doubtful and _is_surer(other, best)):
                best = other
    return rough if best is start else Choice(best.scale, best.width_px)


def _is_clearer(other: Finding, now: Finding) -> bool:
    """By more than chance, and with the small plants kept, which add little to the evidence."""
    is_evident = other.evidence > (_LEAST_GAIN + now.found**-0.5) * now.evidence
    return is_evident and other.sure > max(_MOST_LOSS * now.sure, 2)


def _is_surer(other: Finding, now: Finding) -> bool:
    """Crowns that run together are as evident as single ones, but the model is sure of fewer."""
    by_chance = 2 * math.sqrt(now.sure + 1)
    return other.sure > max(_LEAST_GAIN * now.sure + by_chance, _ROUGH_GROUND * other.found)
