"""COCO's run-length masks, to and from cropped masks, with no whole-image array between."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Cropped = tuple[NDArray[np.bool_], int, int]
"""A mask, then the row and column of its top left pixel."""


def decode(rle: Mapping[str, Any]) -> Cropped:
    """Either form: `counts` as a list or as compressed text. Malformed runs raise ValueError."""
    height, width = (int(side) for side in rle["size"])
    counts = rle["counts"]
    runs = np.array(_unpack(counts) if isinstance(counts, str) else counts, np.int64)
    if runs.ndim != 1 or (runs < 0).any() or runs.sum() != height * width:
        raise ValueError(f"its run lengths do not fill {width} x {height} pixels")
    ends = np.cumsum(runs)[: len(runs) // 2 * 2]
    if not len(ends):
        return np.zeros((0, 0), bool), 0, 0
    col, end_col = int(ends[0] // height), int(-(-ends[-1] // height))
    lengths = np.diff(ends, prepend=col * height, append=end_col * height)
    columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    return columns.reshape(-1, height).T, 0, col


def run_lengths(cropped: Cropped, height: int, width: int) -> list[int]:
    """Runs down the columns of a `height` x `width` image that holds the mask, background first."""
    mask, row, col = cropped
    cols, rows = np.nonzero(np.diff(mask.T, axis=1, prepend=False, append=False))
    flips, times = np.unique((cols + col) * height + rows + row, return_counts=True)
    # A run that goes on from the foot of one column to the head of the next flips twice there.
    flips = flips[(times == 1) & (flips < height * width)]
    return [int(run) for run in np.diff(flips, prepend=0, append=height * width)]


def encode(cropped: Cropped, height: int, width: int) -> dict[str, Any]:
    """The compressed form."""
    return {"size": [height, width], "counts": _pack(run_lengths(cropped, height, width))}


# The text holds signed numbers five bits to a character, lowest first; a sixth bit says that more
# follow. From the fourth on, each number is the difference from the run two before it.


def _unpack(text: str) -> list[int]:
    runs: list[int] = []
    value = shift = 0
    for code in text.encode("ascii"):
        value |= ((code - 48) & 31) << shift
        shift += 5
        if not (code - 48) & 32:
            value -= (value >> (shift - 1)) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _pack(runs: list[int]) -> str:
    codes = bytearray()
    for index, run in enumerate(runs):
        value = run - (runs[index - 2] if index > 2 else 0)
        while not -16 <= value < 16:
            codes.append(48 + 32 + (value & 31))
            value >>= 5
        codes.append(48 + (value & 31))
    return codes.decode("ascii")
