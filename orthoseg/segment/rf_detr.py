"""RF-DETR behind `Segmenter`, through overlapping windows of the size that it learned from.

So its boxes keep their meaning, and its queries limit the plants of a window, not of a tile.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, inf

import numpy as np
from numpy.typing import NDArray

from orthoseg.notices import notify
from orthoseg.segment.enlarged import enlarged_mask
from orthoseg.segment.masks import SoftMask, padded, separate
from orthoseg.segment.protocol import Instance

_MASK_STRIDE = 4
_MASK_MARGIN = 0.1
"""How far a mask may reach beyond its box, as a share of the box's size."""
_IN_USE, _FULL_QUERIES = 0.3, 0.8
"""Some queries stay idle even where plants are missed, so this share at that score is the cap."""


@dataclass(frozen=True)
class _Span:
    """A window along one axis. It answers for the plants whose centres lie from `low` to `high`."""

    start: int
    low: float
    high: float


def _spans(size_px: int, window_px: int) -> list[_Span]:
    """Windows overlap by half or more, so a plant up to half a window wide is seen whole."""
    spare_px = max(size_px - window_px, 0)
    starts = np.linspace(0, spare_px, ceil(2 * spare_px / window_px) + 1).round().astype(int)
    borders = [-inf, *((starts[:-1] + starts[1:] + window_px) / 2), inf]
    # Two windows put a centre a little differently. Better that both claim it than neither.
    slack = window_px / 16
    return [
        _Span(int(start), low - slack, high + slack)
        for start, low, high in zip(starts, borders, borders[1:], strict=False)
    ]


@dataclass
class RfDetrSegmenter:
    forward: Callable[[NDArray[np.uint8]], Sequence[NDArray[np.float32]]]
    window_px: int
    classes: Sequence[str]
    score_threshold: float

    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        _, height, width, _ = images.shape
        windows = list(product(_spans(height, self.window_px), _spans(width, self.window_px)))
        results = []
        for image in images:
            masks = [soft for window in windows for soft in self._masks(image, *window)]
            results.append(separate(sorted(masks, key=lambda soft: -soft.score), height, width))
        return results

    def _masks(self, image: NDArray[np.uint8], down: _Span, across: _Span) -> Iterator[SoftMask]:
        part = image[down.start :, across.start :][: self.window_px, : self.window_px]
        [chances], [boxes], [logits] = self.forward(padded(part[None], self.window_px))
        scores = chances.max(1)
        if np.mean(scores >= _IN_USE) >= _FULL_QUERIES:
            notify(
                "detection.cap",
                f"RF-DETR can report {len(scores):,} instances in {self.window_px} px square, and "
                "was at or near that limit, so plants are probably missing. Use a finer "
                "--resolution, or train it with more queries.",
            )
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2 + (across.start, down.start)).T
        is_own = (across.low <= x) & (x < across.high) & (down.low <= y) & (y < down.high)
        margins = (boxes[:, 2:] - boxes[:, :2]) * _MASK_MARGIN
        frames = np.rint(boxes + np.c_[-margins, margins]).clip(0, part.shape[1::-1] * 2)
        whole = np.ones(1, np.float32)
        for n in np.flatnonzero(is_own & (scores >= self.score_threshold)):
            frame = frames[n].astype(int).tolist()
            score, label = float(scores[n]), int(chances[n].argmax())
            if soft := enlarged_mask(logits[[n]], whole, _MASK_STRIDE, frame, score, label):
                yield replace(soft, row=soft.row + down.start, col=soft.col + across.start)
