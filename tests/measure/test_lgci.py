from math import log

import numpy as np
import pandas as pd
import pytest

from orthoseg.measure import lgci
from orthoseg.measure.traits import COLOURS, SHAPES, TRAITS


def leaves(sizes, off_colour=0):
    """Every shape trait is the size, and every colour that far from the published ideal."""
    table = pd.DataFrame(dict.fromkeys(SHAPES, np.array(sizes, float)))
    offsets = np.broadcast_to(off_colour, len(table))[:, None]
    return table.join(pd.DataFrame(lgci.PUBLISHED_COLOURS + offsets, columns=COLOURS))


def scored(table, entropy=False, good=slice(0)):
    scale = lgci.fit_scale(table, "m", entropy=entropy, good=table[good])
    return lgci.score(table, scale).lgci, scale


def test_entropy_weights_match_a_worked_example():
    # The columns' shares are (0, 1/3, 2/3), (0, 0, 1), (0, 1/2, 1/2), and all equal.
    merits = np.array([[0, 0, 0, 0.4], [0.5, 0, 1, 0.4], [1, 1, 1, 0.4]])
    entropies = [(log(3) / 3 + 2 / 3 * log(3 / 2)) / log(3), 0, log(2) / log(3), 1]
    assert entropies == pytest.approx([0.5794, 0, 0.6309, 1], abs=1e-4)
    # Each column's 1 - entropy, over their sum of 1.7897.
    assert lgci.entropy_weights(merits) == pytest.approx([0.2350, 0.5588, 0.2062, 0], abs=1e-4)


def test_the_published_weights_and_colours_are_the_default():
    scores, scale = scored(leaves([1, 2, 3], [0, -10, 20]))
    # Shapes weigh 0.78 and colours 0.23, of 1.01.
    assert scores == pytest.approx([0.23 / 1.01, 0.5, 0.78 / 1.01])
    weights = dict(zip(TRAITS, np.multiply(scale.weights, 1.01), strict=True))
    chosen = [weights[name] for name in ("area_m2", "green_tertile1", "blue_tertile2")]
    assert chosen == pytest.approx([0.30, 0.02, 0.02])


def test_good_leaves_set_the_ideal_colours():
    table = leaves([2, 2, 2], [0, 30, 40])
    assert scored(table)[0].argmax() == 0
    scores, scale = scored(table, good=slice(2, 3))
    assert scores.argsort().tolist() == [0, 1, 2]
    assert scale.ideal == pytest.approx(lgci.PUBLISHED_COLOURS + 40)


@pytest.mark.parametrize("entropy", [False, True])
@pytest.mark.parametrize("good", [slice(0), slice(1)])
@pytest.mark.parametrize(
    "table",
    [leaves([5]), leaves([5], 9), leaves([5] * 4, 9), leaves([1, 2]), leaves([0, 0], [1, 2])],
)
def test_constant_traits_and_a_single_leaf_give_no_nan(table, good, entropy):
    scores, scale = scored(table, entropy, good)
    assert ((scores >= 0) & (scores <= 1 + 1e-12)).all()
    assert sum(scale.weights) == pytest.approx(1)


def test_a_saved_scale_scores_a_leaf_alike_in_any_company():
    scores, scale = scored(leaves([1, 2, 4], [0, 5, 20]), entropy=True)
    later = lgci.score(leaves([2, 4, 9], [5, 20, 20]), scale)
    assert later.lgci == pytest.approx(scores[[1, 2, 2]])
    assert later.beyond == pytest.approx(1 / 3)
