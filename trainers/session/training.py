"""The training loop, and the state that it carries from one checkpoint to the next."""

from __future__ import annotations

import logging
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
from .curriculum import Curriculum, require_budget
from .learner import WINDOW
from .signals import uninterrupted

if TYPE_CHECKING:
    from envs.batch import Env

Row = dict[str, Any]  # what one update has to report
_COUNTED = ("frames", "updates", "episodes")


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
        require_budget(config)
        self.learners = Cast(env, config, start, resume)
        self.curriculum = Curriculum(config, start.run["lessons"] if start and resume else None)
        self._retired = {name for name in self.learners if (self._own_share(name) or 0) >= 1}

    def ticks(self) -> Iterator[list[Row]]:
        """Train until the budget is spent, or a person stops the game.

        Yields on every tick, with a row for each update.
        """
        try:
            yield from self._ticks()
        except EOFError as stop:
            logging.getLogger("troupe").warning("%s", stop)
        if absent := self.learners.absent():
            logging.getLogger("troupe").warning("%s never appeared.", ", ".join(absent))

    def _ticks(self) -> Iterator[list[Row]]:
        clock, spent = time.perf_counter, self.spent
        began = clock() - self._seconds
        deadline = self.config.run.seconds or math.inf
        self.curriculum.tell(self.env)
        steps = self.env.reset()
        while True:
            start, learning, rows = clock(), 0.0, []
            for behavior, step in steps.items():
                if not self.learners.meet(behavior).observe(step):
                    continue
                if behavior in self._retired:
                    self.learners[behavior].forget()
                else:
                    learning -= clock()
                    rows.append(self._update(behavior))
                    learning += clock()
            self.curriculum.resample(self.env, self.learners)
            self._seconds = clock() - began
            spent["learning"] += learning
            spent["acting"] += clock() - start - learning
            yield rows
            if (rows or self._retired or self._seconds >= deadline) and self.finished():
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

    def share(self) -> float | None:
        """How much of the nearest limit is spent, if the run has any."""
        own = [it for it in map(self._own_share, self.learners) if it is not None]
        return _most(self._share_of(*_COUNTED, "seconds"), min(own, default=None))

    def progress(self, behavior: str) -> float:
        """How far along a behavior's schedules are, from 0 to 1."""
        share = _most(self._share_of(*_COUNTED), self._own_share(behavior))
        # They follow the clock only where nothing else bounds the run, as it never repeats.
        return min((self._share_of("seconds") if share is None else share) or 0.0, 1.0)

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
        return (self.share() or 0) >= 1

    def policies(self) -> dict[str, Policy]:
        return {behavior: it.algorithm.policy for behavior, it in self.learners.items()}

    def checkpoint(self) -> Checkpoint:
        behaviors = {
            name: {"layout": asdict(it.algorithm.policy.layout), "state": state.capture(it)}
            for name, it in self.learners.items()
        }
        run: dict[str, Any] = {"seconds": self._seconds, "best_score": self.best_score}
        run["lessons"] = self.curriculum.state()
        return Checkpoint(self.config.as_data(), behaviors, run)

    def _share_of(self, *counters: str) -> float | None:
        limits = {counter: getattr(self.config.run, counter) for counter in counters}
        return max((self.total(name) / it for name, it in limits.items() if it), default=None)

    def _own_share(self, behavior: str) -> float | None:
        budget = self.config.brain(behavior).frames
        return self.learners[behavior].frames / budget if budget else None

    def _update(self, behavior: str) -> Row:
        learner = self.learners[behavior]
        learner.require_finite()
        with uninterrupted():
            self.sound = False
            metrics = learner.learn(self.progress(behavior))
            self.sound = True
            self.curriculum.advance(self.env, self.learners, self.progress)
        if (self._own_share(behavior) or 0) >= 1:
            self._retired.add(behavior)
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


def _most(*shares: float | None) -> float | None:
    return max((it for it in shares if it is not None), default=None)
