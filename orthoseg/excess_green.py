"""Which pixels are foliage, by colour alone."""

import numpy as np
from numpy.typing import NDArray

# Fixed, not found per image: Otsu's threshold would split a closed canopy or bare soil in two.
_EXCESS_GREEN_PERCENT = 10
_GREEN_PERCENT_OF_RED = 88
_DARKEST = 30


def is_foliage(rgb: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """(H, W): excess green, (2G - R - B) / (R + G + B), above a fixed level.

    Yellow leaves pass, since they lack blue. Orange soil, far redder than green, does not.
    """
    # In whole numbers and a band at a time, which is several times faster.
    red, green, blue = (rgb[..., at].astype(np.int16) for at in range(3))
    total = red + green + blue
    lacks_blue = 3 * green - total > _EXCESS_GREEN_PERCENT * total // 100
    return lacks_blue & (100 * green > _GREEN_PERCENT_OF_RED * red) & (total > _DARKEST)
