"""Which class each candidate is of, from the plants that a person named."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from orthoseg.refining.learning import FOLDS, fit
from orthoseg.segment.candidates import Candidates
from orthoseg.segment.rescoring import Features


@dataclass(frozen=True)
class LearnedClasses:
    classes: tuple[str, ...]
    weights: Any
    """A row for each class."""
    examples: int
    right_before: int
    right_after: int
    """When left out of the fit."""


def learn_classes(
    candidates: Candidates, describer: Features, model_classes: tuple[str, ...], names: Any
) -> LearnedClasses:
    """From candidates with the `names` that a person gave them: each class against the rest."""
    features, classes = describer.of(candidates), tuple(dict.fromkeys([*model_classes, *names]))
    truth = np.array([classes.index(name) for name in names])
    own = slice(len(describer.freedom) - len(model_classes), None)
    # A class that the model knows starts from the model's word, and is only corrected.
    start = np.zeros((len(classes), features.shape[1]))
    start[:, 0] = -2
    start[: len(model_classes), own] = 4 * np.eye(len(model_classes)) * (len(model_classes) > 1)
    freedom = 1.5 * describer.freedom

    def fitted(rows: Any) -> Any:
        return start + [
            fit(features[rows], truth[rows] == label, features[rows] @ prior, freedom)
            for label, prior in enumerate(start)
        ]

    fold, right = np.argsort(np.argsort(truth, kind="stable")) % FOLDS, 0
    for left_out in range(FOLDS):
        guesses = (features[fold == left_out] @ fitted(fold != left_out).T).argmax(1)
        right += int((guesses == truth[fold == left_out]).sum())
    before = int((candidates["label"] == truth).sum())
    return LearnedClasses(classes, fitted(slice(None)), len(truth), before, right)
