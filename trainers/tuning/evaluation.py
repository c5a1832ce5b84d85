"""Evaluating a trial at fixed fractions of its budget, so that pruning compares like with like.

The scores reach the search as lines of the trial's output, which Ray and local runs both relay.
"""

import re
import sys

from ..callbacks.base import TrainingRun
from ..callbacks.evaluation import Evaluator
from ..training.scores.summary import Scores

STEPS = 5  # the last is the run's final evaluation
_PREFIX = "troupe score at step"


class TrialEvaluator(Evaluator):
    """Takes the usual one's place, as `eval_frequency` cannot follow episodes, updates or time."""

    def on_start(self, run: TrainingRun) -> None:
        others = [callback for callback in run.callbacks if not isinstance(callback, Evaluator)]
        run.callbacks = [*others, self]
        self._reached = _step(run)
        super().on_start(run)

    def on_evaluation(self, run: TrainingRun, scores: Scores) -> None:
        if 0 < (step := _step(run)) < STEPS and not scores.may_be_too_high:
            sys.stderr.write(f"\n{_PREFIX} {step} {scores.return_mean}\n")

    def _is_due(self) -> bool:
        return self._is_due_by_frequency()

    def _is_due_by_frequency(self) -> bool:
        return _step(self._run) > self._reached or super()._is_due_by_frequency()

    def _evaluate(self) -> None:
        super()._evaluate()
        self._reached = _step(self._run)


def score_in(line: str) -> tuple[int, float] | None:
    """The step and the score, if the line reports one."""
    found = re.fullmatch(rf"{_PREFIX} (\d+) ([-+\d.e]+)", line)
    return (int(found[1]), float(found[2])) if found else None


def _step(run: TrainingRun) -> int:
    return int(STEPS * (run.trainer.budget_spent() or 0) + 1e-9)
