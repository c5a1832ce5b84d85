"""The training loop, and the state that it carries from one checkpoint to the next."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ..networks.policy import Policy
from . import state
from .cast import Cast
from .checkpoint import Checkpoint
from .config import Config
from .learner import WINDOW
from .signals import uninterrupted

if TYPE_CHECKING:
    from envs.batch import Env

Row = dict[str, Any]  # what one update has to report


class Training:
    """A learner for each behavior of an environment, and the budget that they share."""

    def __init__(
        self, env: Env, config: Config, start: Checkpoint | None = None, resume: bool = False
    ) -> None:
        """`start` gives the first weights, and with `resume` everything else as well."""
        self.env, self.config = env, config
        self._seconds: float = start.run["seconds"] if start and resume else 0.0
        self.best_score: float | None = start.run["best_score"] if start and resume else None
        self.spent = {"physics": 0.0, "acting": 0.0, "learning": 0.0}  # seconds, since this start
        self.sound = True  # False if an update failed part way
        self.learners = Cast(env, config, start, resume)

    def ticks(self) -> Iterator[list[Row]]:
        """Train until the budget is spent. Yields on every tick, with a row for each update."""
        clock, spent = time.perf_counter, self.spent
        began = clock() - self._seconds
        deadline = self.config.run.seconds or math.inf
        steps = self.env.reset()
        while True:
            start, learning, rows = clock(), 0.0, []
            for behavior, step in steps.items():
                if self.learners.meet(behavior).observe(step):
                    learning -= clock()
                    rows.append(self._update(behavior))
                    learning += clock()
            self._seconds = clock() - began
            spent["learning"] += learning
            spent["acting"] += clock() - start - learning
            yield rows
            if (rows or self._seconds >= deadline) and self.finished():
                return
            start = clock()
            actions = {
                behavior: self.learners[behavior].act(step)
                for behavior, step in steps.items()
                if len(step.slots) > len(step.terminated)
            }
            acted = clock()
            steps = self.env.step(actions)
            spent["acting"] += acted - start
            spent["physics"] += clock() - acted

    def total(self, counter: str) -> float:
        """Frames, updates or episodes over all behaviors, or seconds."""
        if counter == "seconds":
            return self._seconds
        return int(sum(getattr(learner, counter) for learner in self.learners.values()))

    def share(self, *counters: str) -> float | None:
        """How much of the nearest of these limits is spent, if the run has any of them."""
        limits = {counter: getattr(self.config.run, counter) for counter in counters}
        return max((self.total(name) / it for name, it in limits.items() if it), default=None)

    def score(self) -> float | None:
        """The mean return of the last 100 episodes, averaged over behaviors."""
        means = [statistics.fmean(it.returns) for it in self.learners.values() if it.returns]
        return statistics.fmean(means) if means else None

    def settled(self) -> bool:
        """Whether the score rests on enough episodes to be acted on."""
        return self.total("episodes") >= WINDOW

    def finished(self) -> bool:
        target, score = self.config.run.target_score, self.score()
        if target is not None and score is not None and self.settled() and score >= target:
            return True
        return (self.share("frames", "updates", "episodes", "seconds") or 0) >= 1

    def policies(self) -> dict[str, Policy]:
        return {behavior: it.algorithm.policy for behavior, it in self.learners.items()}

    def checkpoint(self) -> Checkpoint:
        behaviors = {
            name: {"layout": asdict(it.algorithm.policy.layout), "state": state.capture(it)}
            for name, it in self.learners.items()
        }
        run = {"seconds": self._seconds, "best_score": self.best_score}
        return Checkpoint(self.config.as_data(), behaviors, run)

    def _update(self, behavior: str) -> Row:
        learner = self.learners[behavior]
        # Schedules follow the clock only where nothing else bounds the run, as it never repeats.
        progress = self.share("frames", "updates", "episodes")
        progress = self.share("seconds") if progress is None else progress
        with uninterrupted():
            self.sound = False
            metrics = learner.learn(min(progress or 0.0, 1.0))
            self.sound = True
        return {
            "behavior": behavior,
            "frames": learner.frames,
            "updates": learner.updates,
            "episodes": learner.episodes,
            "seconds": self._seconds,
            "return_mean": statistics.fmean(learner.returns) if learner.returns else None,
            "length_mean": statistics.fmean(learner.lengths) if learner.lengths else None,
            **metrics,
        }
