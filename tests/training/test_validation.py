from dataclasses import dataclass

import numpy as np

from orthoseg import Instance
from orthoseg.datasets.records import Label, LabelledImage
from orthoseg.training.validation import validate

SQUARE = np.ones((8, 8), bool)


@dataclass
class Fixed:
    found: list
    classes = ("plant",)

    def segment(self, images):
        return [self.found]


def strip(count, complete=None):
    labels = tuple(Label((10 * n, 0, 10 * n + 8, 8), mask=SQUARE) for n in range(count))
    return LabelledImage("strip", 500, 20, np.zeros((20, 500, 3), np.uint8), labels, None, complete)


def test_the_threshold_makes_false_plants_balance_missed_ones():
    right = [Instance(SQUARE, 0, 10 * n, 0.9 if n < 36 else 0.2) for n in range(40)]
    wrong = [Instance(SQUARE, 10, 10 * n, 0.7 if n < 4 else 0.6) for n in range(20)]
    scores = validate(Fixed(right + wrong), [strip(40)] * 4)
    assert 0.6 < scores.threshold <= 0.7
    assert (scores.predicted, scores.true, scores.f1, scores.count_accuracy) == (160, 160, 0.9, 1)


def test_finds_on_unlabelled_ground_are_not_false():
    complete = np.broadcast_to(np.arange(500) < 100, (20, 500))
    found = [Instance(SQUARE, 0, 10 * n, 0.9) for n in range(40)]
    assert validate(Fixed(found), [strip(10, complete)]).f1 == 1
    assert validate(Fixed(found), [strip(10)]).f1 == 0.4


def test_count_accuracy_is_not_flattered_by_errors_that_cancel():
    found = [Instance(SQUARE, 0, 10 * n, 0.9) for n in range(15)]
    scores = validate(Fixed(found), [strip(10), strip(20)])
    assert scores.predicted == scores.true
    assert scores.count_accuracy == 1 - (5 / 10 + 5 / 20) / 2


def test_false_leaves_are_not_let_in_to_balance_missed_ones():
    right = [Instance(SQUARE, 0, 10 * n, 0.9) for n in range(30)]
    wrong = [Instance(SQUARE, 10, 10 * n, 0.4) for n in range(10)]
    assert validate(Fixed(right + wrong), [strip(40)] * 4, "plants").predicted == 160
    assert validate(Fixed(right + wrong), [strip(40)] * 4, "leaves").predicted == 120
