"""What `train` says of its model, and what it does not claim."""

from dataclasses import dataclass, replace

from orthoseg.segment.model import Subject
from orthoseg.training.accuracy import FEWEST_PLANTS
from orthoseg.training.fit import Fit
from orthoseg.training.validation import Score, Scores

FEWEST_STEPS = 100
"""With fewer, a model may do well on ground next to its labels, and still has not settled."""
_WEAK_F1 = 0.7


@dataclass(frozen=True)
class Verdict:
    """`scores` is None where no label was held out."""

    scores: Scores | None
    fit: Fit
    subject: Subject
    shows_false_finds: bool

    @property
    def _too_short(self) -> bool:
        return self.fit.steps < FEWEST_STEPS

    @property
    def claimed(self) -> Scores | None:
        """The scores that may be passed on. After too little training they hold no accuracy."""
        if not (scores := self.scores) or not self.shows_false_finds:
            return None
        if not self._too_short:
            return scores
        by_class = {name: replace(score, accuracy=None) for name, score in scores.by_class.items()}
        return replace(scores, whole=replace(scores.whole, accuracy=None), by_class=by_class)

    @property
    def text(self) -> str:
        return "\n".join(line for line in (self._time(), self._start(), *self._scores()) if line)

    def _time(self) -> str | None:
        if not self._too_short:
            return None
        return (
            f"Training was too short: {self.fit.steps} steps, where it takes {FEWEST_STEPS} to "
            "tell how well it counts. Give it more time, or close other programs, and train again."
        )

    def _start(self) -> str | None:
        if self.fit.start_f1 is None or not self.scores:
            return None
        if self.fit.kept_start:
            last = next(row["f1"] for row in reversed(self.fit.log) if "f1" in row)
            return (
                f"Training did not improve on the starting model (F1 {last:.2f} against "
                f"{self.fit.start_f1:.2f}), so that was kept, with its least score set to suit "
                "your labels. Check them, add more, or train for longer."
            )
        if not self.shows_false_finds:
            return None
        return (
            f"F1 went from {self.fit.start_f1:.2f} to {self.scores.merit:.2f} on ground that was "
            "kept back for a test. At 1, nothing is missed and nothing is false."
        )

    def _scores(self) -> list[str]:
        if not self.scores:
            return ["No labels were kept back for a test, so the accuracy is unknown."]
        if not (claimed := self.claimed):
            return [
                "The count's accuracy is unknown, since no ground between the labels could be "
                "checked for false detections. To have it measured, mark the ground on which every "
                "plant is labelled (--labelled-area)."
            ]
        if len(claimed.by_class) == 1:
            return [self._line(claimed.whole)]
        each = (f"- {name}: {self._line(score)}" for name, score in claimed.by_class.items())
        return [f"Regardless of class: {self._line(claimed.whole)}", *each]

    def _line(self, score: Score) -> str:
        if not score.true:
            return "None was kept back for the test, so the accuracy is unknown."
        matched = round(score.f1 * (score.predicted + score.true) / 2)
        found = (
            f"F1 is {score.f1:.2f}: of {score.true} {self.subject} that it had not learned from, "
            f"it missed {score.true - matched}, and it added {score.predicted - matched} false."
        )
        if score.f1 < _WEAK_F1:
            found += " That is poor."
        if accuracy := score.accuracy:
            return (
                f"Expected count accuracy: {accuracy.estimate:.0%} (95% interval {accuracy.low:.0%}"
                f" to {accuracy.high:.0%}), on ground like the labelled. {found}"
            )
        if self._too_short:
            return found
        return f"{found} An accuracy needs {FEWEST_PLANTS} such {self.subject}: label more."
