"""What any model must offer for orthoseg to run it.

Pixel convention, used everywhere: pixel (row, col) covers y in [row, row + 1) and x in
[col, col + 1), so its centre is at (col + 0.5, row + 0.5). Boxes are (x0, y0, x1, y1) edges.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Instance:
    """One plant or leaf in one image.

    `mask` is cropped to the instance's box, whose top left corner lies at (`row`, `col`) of the
    image given. `label` is an index into `Segmenter.classes`.
    """

    mask: NDArray[np.bool_]
    row: int
    col: int
    score: float = 1.0
    label: int = 0


class Segmenter(Protocol):
    """A model that finds instances."""

    classes: Sequence[str]

    def segment(self, images: NDArray[np.uint8]) -> list[list[Instance]]:
        """The instances of each of the (N, H, W, 3) RGB images."""
        ...
