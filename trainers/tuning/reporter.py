"""A trial's scores reach the search as lines of its output, which Ray and local runs both relay."""

import math
import re
import sys

from ..callbacks.base import BuiltinCallback, TrainingRun
from ..training.episodes import Scores
from .configs import STEPS

_PREFIX = "troupe score at step"


class ScoreReporter(BuiltinCallback):
    """Reports the first evaluation in each fraction of the budget. The last is the run's result."""

    def on_evaluation(self, run: TrainingRun, scores: Scores) -> None:
        step = int(STEPS * (run.trainer.budget_spent() or 0) + 1e-9)
        if 0 < step < STEPS and scores.return_mean is not None:
            sys.stderr.write(f"\n{_PREFIX} {step} {scores.return_mean}\n")


def score_in(line: str) -> tuple[int, float] | None:
    found = re.fullmatch(rf"{_PREFIX} (\d+) ([-+\d.e]+)", line)
    return (int(found[1]), float(found[2])) if found else None


def is_score(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
