"""When each behavior's updates are made: at once, in the background, or no longer."""

from collections.abc import Sequence
from time import perf_counter as clock
from typing import Protocol

from ...reports import Row, with_metrics
from ..learners import Learners
from ..scores.summary import Scores
from .overlap import Overlap


class _Run(Protocol):
    """What the scheduler needs of the `Trainer`."""

    learners: Learners
    overlap: Overlap

    def progress(self, behavior: str) -> float: ...
    def updates_left(self) -> float: ...
    def has_spent_own_budget(self, behavior: str) -> bool: ...
    def finished(self) -> bool: ...
    def advance_curriculum(self) -> None: ...
    def scores_of(self, behavior: str) -> Scores | None: ...
    def after_update(
        self, behavior: str, is_regular: bool, scores: Scores | None
    ) -> Row | None: ...


class UpdateScheduler:
    def __init__(self, run: _Run) -> None:
        self._run, self._learners, self._overlap = run, run.learners, run.overlap
        self.seconds = 0.0  # that the loop has spent on updates, or waited for them
        # The behaviors that have spent their own budget. They still act, but do not learn.
        self.frozen = {*filter(run.has_spent_own_budget, run.learners)} - run.overlap.was_due

    def is_ready(self, behavior: str) -> bool:
        learner = self._learners[behavior]
        if not (is_ready := learner.ready()) or not learner.lags:
            return is_ready
        start_time = clock()
        self._overlap[behavior].wait()
        self.seconds += clock() - start_time
        return learner.ready()  # a backlog's answer was only an estimate

    def learn(self, ready: Sequence[str]) -> list[Row]:
        """Make these behaviors' updates, or mark them as due, and return the rows that are done."""
        start_time, rows = clock(), self._overlap.collect(ready)
        for behavior in ready:
            if behavior in self.frozen:
                self._overlap.skip(behavior)
            elif self._overlap.covers(behavior):
                self._mark_due(behavior)
            elif row := self._update(behavior):
                rows.append(row)
        if (due := self._overlap.due()) and self._are_last(due):
            self.start_due()  # nothing is left to play, and the final score needs them
            rows += self._overlap.collect()
        self.seconds += clock() - start_time
        return rows

    def start_due(self) -> None:
        for behavior in self._overlap.due():
            self._start(behavior)

    def finish(self) -> list[Row]:
        """The rows of the updates under way, and of those that end a behavior's own budget."""
        for behavior in filter(self._run.has_spent_own_budget, self._overlap.due()):
            self._start(behavior)
        return self._overlap.collect()

    def _start(self, behavior: str) -> None:
        own, before = self._overlap[behavior], self._learners[behavior].updates
        own.start(self._run.progress(behavior), self._run.updates_left())
        own.row = self._after_update(behavior, before)

    def _update(self, behavior: str) -> Row | None:
        run, learner = self._run, self._learners[behavior]
        before, metrics = learner.updates, learner.learn(run.progress(behavior), run.updates_left())
        row = self._after_update(behavior, before)
        if self._is_regular(behavior, before, learner.updates):
            run.advance_curriculum()
        return with_metrics(row, metrics) if row else None

    def _mark_due(self, behavior: str) -> None:
        learner, self._overlap[behavior].is_due = self._learners[behavior], True
        after = learner.updates + learner.buffer.updates_due(self._run.updates_left())
        if self._is_regular(behavior, learner.updates, after):
            if scores := self._run.scores_of(behavior):  # which a new lesson forgets
                self._overlap.due_scores[behavior] = scores
            self._run.advance_curriculum()

    def _are_last(self, due: Sequence[str]) -> bool:
        limit = self._run.updates_left()
        count = sum(self._learners[behavior].buffer.updates_due(limit) for behavior in due)
        return count >= limit or self._run.finished()

    def _after_update(self, behavior: str, before: int) -> Row | None:
        """`before` is the last count of updates."""
        if self._run.has_spent_own_budget(behavior):
            self.frozen.add(behavior)
        is_regular = self._is_regular(behavior, before, self._learners[behavior].updates)
        scores = self._overlap.due_scores.pop(behavior, None)
        return self._run.after_update(behavior, is_regular, scores)

    def _is_regular(self, behavior: str, before: int, after: int) -> bool:
        """Whether the updates between these counts have a row, whatever the clock says."""
        return after % self._learners[behavior].buffer.REPORT_EVERY < after - before
