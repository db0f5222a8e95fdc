"""Overlapping boxes become one box for each plant. A box is (x0, y0, x1, y1)."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Choice = tuple[int, Floats, float]
"""The index of a plant's best box, the mean of those that agree with it, and its score."""

LEAST_VOTE = 0.2
"""Boxes down to this score have a say, so that a plant's score is the same at any threshold."""
LEAST_SPARE = 0.45
"""Boxes down to this share of the threshold may be kept as spares."""
ALWAYS_SPARE = 0.75
"""Down to this share all are kept, however crowded the tile, since the field may count them."""
_SPARES_PER_PLANT, _FEWEST_SPARES = 6, 40
_SAME_PLANT_IOU = 0.4
_AGREEING_IOU = 0.55
_SECONDING = 0.3
"""The share of a plant's score that comes from its second and third boxes. A false detection is
often one cell's alone."""
_RIVAL_SCORE = 0.75
_GROUP_COVER = 0.35


def box_size(boxes: Floats) -> Floats:
    """The side of a square of the same area."""
    return np.sqrt((boxes[..., 2:] - boxes[..., :2]).prod(-1))


def box_iou(boxes: Floats, box: Floats) -> Floats:
    low, high = np.maximum(boxes[..., :2], box[:2]), np.minimum(boxes[..., 2:], box[2:])
    shared = np.maximum(high - low, 0).prod(-1)
    return np.asarray(shared / (box_size(boxes) ** 2 + box_size(box) ** 2 - shared))


def _vote(boxes: Floats, scores: Floats, min_score: float) -> Iterator[Choice]:
    """In the order of their best boxes, which score `min_score` or more."""
    middles = (boxes[:, 1] + boxes[:, 3]) / 2
    by_row = np.argsort(middles)
    # Only boxes whose middle lies within a box's rows, or nearly, can overlap it much.
    slack = (boxes[:, 3] - boxes[:, 1]) / 4
    bands = middles[by_row].searchsorted(np.stack((boxes[:, 1] - slack, boxes[:, 3] + slack), 1))
    taken = np.zeros(len(boxes), bool)
    ranking = np.argsort(-scores, kind="stable")
    for best in ranking[: np.count_nonzero(scores >= min_score)].tolist():
        if taken[best]:
            continue
        near = by_row[slice(*bands[best])]
        near = near[(boxes[near, 0] < boxes[best, 2]) & (boxes[near, 2] > boxes[best, 0])]
        iou = box_iou(boxes[near], boxes[best])
        taken[near[iou > _SAME_PLANT_IOU]] = True
        voters = near[((iou > _AGREEING_IOU) & (scores[near] >= LEAST_VOTE)) | (near == best)]
        ranked = sorted([*scores[voters].tolist(), LEAST_VOTE, LEAST_VOTE], reverse=True)
        score = (1 - _SECONDING) * float(scores[best]) + _SECONDING * (ranked[1] + ranked[2]) / 2
        weights = scores[voters] ** 3
        yield best, weights @ boxes[voters] / weights.sum(), score


def _is_group(index: int, boxes: Floats, areas: Floats, scores: Floats) -> bool:
    """Whether smaller plants that score nearly as well fill much of this one's box."""
    box = boxes[index]
    rivals = np.flatnonzero((areas < 0.6 * areas[index]) & (scores >= _RIVAL_SCORE * scores[index]))
    sides = np.minimum(boxes[rivals, 2:], box[2:]) - np.maximum(boxes[rivals, :2], box[:2])
    shared = np.maximum(sides, 0).prod(1)
    within = shared[shared > 0.6 * areas[rivals]]
    return len(within) > 1 and bool(within.sum() > _GROUP_COVER * areas[index])


def choose(
    boxes: Floats, scores: Floats, min_score: float, most_spares: int = 0
) -> tuple[list[Choice], list[Choice]]:
    """The plants; and the best of the rest, fewer where there are few plants.

    A clump of plants can look like one large crown, which would hide them all. Such a box goes.
    """
    votes, rivals = _vote(boxes, scores, LEAST_SPARE * min_score), []
    for vote in votes:
        rivals.append(vote)
        if scores[vote[0]] < min(_RIVAL_SCORE, ALWAYS_SPARE) * min_score:
            break
    means = np.array([rival[1] for rival in rivals], np.float32).reshape(-1, 4)
    areas, merits = box_size(means) ** 2, np.array([rival[2] for rival in rivals], np.float32)
    plants: list[Choice] = []
    spares: list[Choice] = []
    for index, rival in enumerate(rivals):
        is_plant = rival[2] >= min_score and not _is_group(index, means, areas, merits)
        (plants if is_plant else spares).append(rival)
    room = min(most_spares, _SPARES_PER_PLANT * len(plants) + _FEWEST_SPARES)
    return plants, [*spares, *islice(votes, max(room - len(spares), 0))] if most_spares else []
