"""One mapping from 16-bit or float values to 8 bits, for a whole mosaic."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Full scales in common use: fractions, 8, 12 and 16 bits, and reflectance times 10,000.
_FULL_SCALES = (1.0, 255.0, 4095.0, 10000.0, 65535.0)
# What 255 becomes when an 8-bit photograph is saved as fractions, as it is, or in 16 bits.
_PHOTOGRAPH_WHITES = (1.0, 255.0, 255.0 * 256, 65535.0)
_DARKEST_MEDIAN = 0.2
_LIFTED_MEDIAN = 0.4


@dataclass(frozen=True)
class Stretch:
    """255 * (value / white) ** gamma, the same for all bands so that colours keep their hue."""

    white: float
    gamma: float = 1.0

    @classmethod
    def fit(cls, values: NDArray[np.generic]) -> "Stretch":
        """The stretch for a sample of the mosaic's valid values."""
        median, top = (
            np.percentile(values.astype(np.float64), [50, 99.9]) if values.size else (0, 0)
        )
        if top <= 0:
            return cls(white=1.0)
        # A photograph that was merely stored in more bits gets its own 8-bit values back.
        for full in _PHOTOGRAPH_WHITES:
            levels = values[:: 1 + values.size // 10_000] * (255 / full)
            if full / 16 <= top <= full and np.abs(levels - levels.round()).max() < 0.01:
                return cls(full)
        white = next((full for full in _FULL_SCALES if 0.5 * full <= top <= full), top * 1.08)
        # Linear reflectance is far darker than a photograph, to which a camera applies a gamma.
        if 0 < median / white < _DARKEST_MEDIAN:
            return cls(float(white), max(1 / 2.2, np.log(_LIFTED_MEDIAN) / np.log(median / white)))
        return cls(float(white))

    def apply(self, values: NDArray[np.generic]) -> NDArray[np.uint8]:
        scaled = values.astype(np.float32)
        np.fmin(np.fmax(scaled, 0, out=scaled), self.white, out=scaled)  # fmax also drops NaN
        scaled *= np.float32(1 / self.white)
        if self.gamma != 1:
            scaled **= np.float32(self.gamma)
        return (scaled * 255 + 0.5).astype(np.uint8)
