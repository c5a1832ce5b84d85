"""When periodic work, such as a checkpoint or a video, is due."""

import time

from .base import TrainingRun


class Timer:
    """Due every `period` updates if that is given, and otherwise every so many `seconds`."""

    def __init__(self, run: TrainingRun, period: int | None, seconds: float) -> None:
        self._run, self._period, self._updates = run, period, run.updates
        self._seconds, self._last = seconds, time.monotonic()
        run.trainer.row_requests.append(self._has_period_passed)

    def is_due(self) -> bool:
        if self._run.trainer.finished():  # the end of the run does the same work
            return False
        if self._period:
            is_due, self._updates = self._has_period_passed(), self._run.updates
            return is_due
        if time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True

    def _has_period_passed(self) -> bool:
        period = self._period  # one tick may make several updates
        return period is not None and self._run.updates // period > self._updates // period
