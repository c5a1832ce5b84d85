"""When periodic work, such as a checkpoint or a video, is due."""

import time

from .base import TrainingRun


class Timer:
    """Due every `period` updates if that is given, and otherwise every so many `seconds`."""

    def __init__(self, run: TrainingRun, period: int | None, seconds: float) -> None:
        self._run, self._period, self._updates = run, period, run.updates
        self._seconds, self._last = seconds, time.monotonic()

    def is_due(self) -> bool:
        if self._run.trainer.finished():  # the end of the run does the same work
            return False
        if self._period:  # one tick may make several updates
            before, self._updates = self._updates, self._run.updates
            return self._updates // self._period > before // self._period
        if time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True
