"""What LeafInst's output channels mean. Shared by training (torch) and decoding (numpy).

Each detection level is one (N, channels, h, w) map: the box, centerness, the 169 mask parameters,
then one logit per class. A box is its centre's offset from the cell's centre and the logarithm of
its size, in strides. Unlike distances to its sides, this holds a plant smaller than a cell.

The classes' odds add up to the odds of a plant, and their shares say which class it is. So a plant
is not lost for being torn between two.
"""

from typing import Any

BOX = slice(0, 4)
CENTERNESS = 4
CONTROLLER = slice(5, 174)
CLASSES = slice(174, None)

MASK_CHANNELS = 8
MASK_PARAMETERS = 169
BOX_UNIT_STRIDES = 4.0
"""The box size that an output of zero stands for."""
MASK_MARGIN = 0.15
"""How far a mask may reach beyond its box, as a share of the box's size."""


def mask_logits(parameters: Any, features: Any, positions: Any) -> Any:
    """Equations 7-9, the dynamic mask head, on numpy arrays or torch tensors alike.

    `parameters` is (..., 169); `features` (..., 8, P) and `positions` (..., 2, P) describe P
    points, whose x and y run from -1 to 1 across the instance's box. Gives (..., P).
    """

    def matrix(start: int, rows: int, cols: int) -> Any:
        return parameters[..., start : start + rows * cols].reshape(*lead, rows, cols)

    lead = parameters.shape[:-1]
    hidden = matrix(0, 8, 8) @ features + matrix(64, 8, 2) @ positions + matrix(80, 8, 1)
    hidden = matrix(88, 8, 8) @ hidden.clip(0) + matrix(152, 8, 1)
    return (matrix(160, 1, 8) @ hidden.clip(0) + matrix(168, 1, 1))[..., 0, :]
