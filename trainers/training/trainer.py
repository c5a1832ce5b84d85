"""The training loop, and the state that it carries from one checkpoint to the next."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from time import perf_counter as clock

from ..checkpoint import state
from ..checkpoint.format import Checkpoint
from ..config.run_settings import BUDGETS, COUNTED
from ..config.schema import Config
from ..contract import warn
from ..demonstrations.episodes import Demonstrations
from ..policies.policy import Policy, on_cpu
from ..reports import Row
from ..signals import StopRequest
from . import hardware, resuming
from .collector import Collector
from .curriculum import Curriculum, require_budget
from .episodes import mean_or_none
from .learner import SCORE_WINDOW
from .learners import Learners
from .self_play.opponents import OpponentPool

_RUN_STATE = ("seconds", "best_score", "lessons", "hardware")


class Trainer:
    """A learner for each behavior of an environment, and the budget that they share."""

    def __init__(
        self,
        collector: Collector,
        config: Config,
        start: Checkpoint | None = None,
        resume: bool = False,
        demos: Sequence[Demonstrations] = (),
    ) -> None:
        """`start` provides the initial weights, and with `resume` all other state as well."""
        require_budget(config)
        saved = start.run if start and resume else {}
        if start and resume:
            state.require_keys(saved, _RUN_STATE, "run", (*_RUN_STATE, "demos", "opponent_pool"))
        self.collector, self.config = collector, config
        self.opponent_pool, contested = None, None
        # A behavior with self-play may appear at any time, so the config decides.
        if config.has_self_play or "opponent_pool" in saved:
            pool = OpponentPool(config, saved.get("opponent_pool"))
            if contested := collector.enable_self_play(pool):
                self.opponent_pool = pool
        self._seconds: float = saved.get("seconds", 0.0)
        self.best_score: float | None = saved.get("best_score")
        self.learning_seconds = 0.0  # in this process
        self.has_started = self.should_stop = False
        self.saved_at = 0  # the `step` of the last checkpoint
        self.can_save = True  # False from the start of an update until its row has been logged
        behaviors = contested or collector.env
        self.learners = Learners(behaviors, config, start, resume, demos, bool(contested))
        self.learners.require_memory()
        if self.opponent_pool:
            self.opponent_pool.attach(self.learners)
        self._digests = [file.digest for file in demos]
        self.curriculum = Curriculum(config, saved.get("lessons"))
        # The behaviors that have spent their own budget. They still act, but do not learn.
        self._frozen = {name for name in self.learners if (self._own_spent(name) or 0) >= 1}
        self.hardware = hardware.choose(config.run, self.policies().values(), saved.get("hardware"))
        if start and resume and not self.finished():
            if not config.is_offline:
                resuming.restore(start, config, self.learners, collector)
            resuming.warn_of_new_budget(start, config, min(map(self.progress, self.learners)))
        self.learners.move_to(self.hardware.device)

    def ticks(self, stop: StopRequest | None = None) -> Iterator[list[Row]]:
        """Train until the budget is spent, `should_stop` is set, or a person stops the game.

        Yields after every tick, with a row of metrics for each update that is to be logged.
        """
        try:
            yield from self._ticks(stop or StopRequest())
        except EOFError as reason:
            warn("%s", reason)
        if absent := self.learners.absent():
            warn("%s never appeared.", ", ".join(absent))
        if self.opponent_pool and (untrained := self.opponent_pool.untrained()):
            warn("%s has had no turn to learn yet. Continue with --resume.", untrained[0])

    def _ticks(self, stop: StopRequest) -> Iterator[list[Row]]:
        learners, env = self.learners, self.collector.env
        start_time = clock() - self._seconds
        deadline = self.config.run.seconds or math.inf
        self.has_started = True
        self.curriculum.send(env)
        seen: set[str] = set()
        while not self.should_stop:
            reported = self.collector.advance(learners, stop)
            learners.teams.link(reported)
            if not seen.issuperset(reported):  # a first report shows how many agents there are
                seen.update(reported)
                learners.require_memory()
            ready = [behavior for behavior in reported if learners[behavior].ready()]
            self._seconds = clock() - start_time
            self.can_save = not ready
            rows = [row for behavior in ready if (row := self._update(behavior))]
            self.curriculum.resample(env, learners)
            if self.opponent_pool:
                self.opponent_pool.update(lambda: self._spent(*BUDGETS))
            yield rows
            self.can_save = True
            prefilling = any(learner.buffer.is_prefilling() for learner in learners.values())
            if (ready or prefilling or self._seconds >= deadline) and self.finished():
                if prefilling:
                    warn("The budget ended within the prefill. Lower --prefill-steps to learn.")
                return
            stop.check(updated=not self._frozen.issuperset(ready))

    def total(self, counter: str) -> float:
        """The seconds of training, or the frames, updates or episodes of all behaviors."""
        if counter == "seconds":
            return self._seconds
        return int(sum(getattr(learner, counter) for learner in self.learners.values()))

    @property
    def unit(self) -> str:
        """The counter that names checkpoints and videos, and is the x-axis of charts."""
        return "updates" if self.config.is_offline else "frames"

    def step(self) -> int:
        return int(self.total(self.unit))

    def budget_spent(self) -> float | None:
        """The fraction of the nearest limit that is spent, if the run has any limit."""
        own = [spent for spent in map(self._own_spent, self.learners) if spent is not None]
        return _largest(self._spent(*BUDGETS), min(own, default=None))

    def progress(self, behavior: str) -> float:
        """How far along a behavior's schedules are, from 0 to 1."""
        spent = _largest(self._spent(*COUNTED), self._own_spent(behavior))
        # Timings are not reproducible, so schedules follow them only if there is no other limit.
        return min((self._spent("seconds") if spent is None else spent) or 0.0, 1.0)

    def score(self) -> float | None:
        """The mean return of the last 100 episodes, averaged over behaviors."""
        returns = [learner.returns for learner in self.learners.values() if learner.returns]
        return mean_or_none([*map(statistics.fmean, returns)])

    def reliable_score(self) -> float | None:
        """The score, once it is based on enough episodes to act on."""
        return self.score() if self.total("episodes") >= SCORE_WINDOW else None

    def finished(self) -> bool:
        target = self.config.run.target_score
        if target is not None and (score := self.reliable_score()) is not None and score >= target:
            return True
        return (self.budget_spent() or 0) >= 1 or self.stopped_early()

    def stopped_early(self) -> bool:
        learners = self.learners.values()
        return bool(learners) and all(learner.algorithm.stops_early() for learner in learners)

    def policies(self) -> dict[str, Policy]:
        return {behavior: on_cpu(learner.policy) for behavior, learner in self.learners.items()}

    def updates_by_behavior(self) -> dict[str, int]:
        return {behavior: learner.updates for behavior, learner in self.learners.items()}

    def checkpoint(self, resumable: bool = True) -> Checkpoint:
        """Only a `resumable` checkpoint has the experience, open episodes and opponent pool."""
        behaviors = {
            behavior: {"spec": asdict(learner.policy.spec), "state": state.capture(learner)}
            for behavior, learner in self.learners.items()
        }
        run = {
            "seconds": self._seconds,
            "best_score": self.best_score,
            "demos": self._digests,
            "lessons": self.curriculum.state(),
            "hardware": {"device": self.hardware.device, "threads": self.hardware.threads},
        }
        if self.opponent_pool and resumable:
            run["opponent_pool"] = state.capture(self.opponent_pool)
        in_flight = resuming.capture(self.learners, self.collector) if resumable else None
        return Checkpoint(self.config.as_data(), behaviors, run, in_flight)

    def _spent(self, *counters: str) -> float | None:
        limits = {name: limit for name in counters if (limit := getattr(self.config.run, name))}
        return max((self.total(name) / limit for name, limit in limits.items()), default=None)

    def _own_spent(self, behavior: str) -> float | None:
        budget = self.config.behavior(behavior).frames
        return self.learners[behavior].frames / budget if budget else None

    def _update(self, behavior: str) -> Row | None:
        learner = self.learners[behavior]
        if behavior in self._frozen:
            learner.buffer.discard()
            return None
        start_time, before, run = clock(), learner.updates, self.config.run
        limit = max(run.updates - self.total("updates"), 1) if run.updates else math.inf
        metrics = learner.learn(self.progress(behavior), limit)
        self.learning_seconds += clock() - start_time
        if (self._own_spent(behavior) or 0) >= 1:
            self._frozen.add(behavior)
        made, total = learner.updates - before, self.total("updates")
        # Periodic work happens only on a tick that has a row, so it forces one when it is due.
        periods = filter(None, (run.save_frequency, run.video_frequency))
        is_due = any(total % period < made for period in periods)
        if learner.updates % learner.buffer.REPORT_EVERY < made:
            self.curriculum.advance(self.collector.env, self.learners, self.progress)
        elif not (is_due or behavior in self._frozen or self.finished()):
            return None
        pool = self.opponent_pool.pools.get(behavior) if self.opponent_pool else None
        row = {
            "behavior": behavior,
            "frames": learner.frames,
            "updates": learner.updates,
            "episodes": learner.episodes,
            "seconds": self._seconds,
            "return_mean": mean_or_none(learner.returns),
            "length_mean": mean_or_none(learner.lengths),
            **({"elo": pool.elo} if pool else {}),
        }
        return row | {f"own_{key}" if key in row else key: value for key, value in metrics.items()}


def _largest(*fractions: float | None) -> float | None:
    return max((fraction for fraction in fractions if fraction is not None), default=None)
