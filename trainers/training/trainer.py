"""The training loop, and the state that it carries from one checkpoint to the next."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from time import perf_counter as clock

from ..checkpoint import state
from ..checkpoint.format import Checkpoint
from ..config.run_settings import BUDGETS, COUNTED, UNITY
from ..config.schema import Config
from ..contract import warn
from ..demonstrations.episodes import Demonstrations
from ..policies import wrappers
from ..policies.policy import Policy, on_cpu
from ..reports import Row
from ..signals import StopRequest
from . import hardware, hindsight, resuming
from .collector import Collector
from .curriculum import Curriculum, require_budget
from .learners import Learners
from .scores.record import EvaluationRecord, task_of
from .scores.summary import Scores
from .self_play.opponents import OpponentPool
from .updates.overlap import Overlap
from .updates.scheduler import UpdateScheduler

_RUN_STATE = ("seconds", "evaluation", "lessons", "hardware")
_OPTIONAL_STATE = ("demos", "opponent_pool", "training_scores", "best")
_EVALUATION_SETTINGS = ("sample", "eval_episodes")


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
            state.require_keys(saved, _RUN_STATE, "run", (*_RUN_STATE, *_OPTIONAL_STATE))
        self.collector, self.config = collector, config
        self.opponent_pool, contested = None, None
        # A behavior with self-play may appear at any time, so the config decides.
        if config.has_self_play or "opponent_pool" in saved:
            pool = OpponentPool(config, saved.get("opponent_pool"))
            if contested := collector.enable_self_play(pool):
                self.opponent_pool = pool
        self._seconds: float = saved.get("seconds", 0.0)
        self.evaluation = EvaluationRecord(**saved.get("evaluation", {}))
        self.statistics: Mapping[str, float] = {}  # the environment's, since the last rows
        # Periodic work happens only on a tick that has a row, so it asks for one when it is due.
        self.row_requests: list[Callable[[], bool]] = []
        self.has_started = self.should_stop = False
        self.saved_at = 0  # the `step` of the last checkpoint
        self.can_save = True  # False from the start of an update until its row has been logged
        hindsight.request_goals(collector, config)
        behaviors = contested or collector.env
        self.learners = Learners(behaviors, config, start, resume, demos, bool(contested))
        self.learners.require_memory()
        if not config.is_offline:
            wrappers.continue_in(collector.env, [own.policy.spec for own in self.learners.values()])
        if self.opponent_pool:
            self.opponent_pool.attach(self.learners)
        self._digests = [file.digest for file in demos]
        continued = start.run if start and start.run.get("continues") else saved
        self.curriculum = Curriculum(config, continued.get("lessons"))
        self._stored_scores: Scores | None = None
        if start and resume:
            self._restore_scores(start)
        self._last_rows = {name: (own.frames, self._seconds) for name, own in self.learners.items()}
        policies = [learner.policy for learner in self.learners.values()]
        compiles = all(learner.always_compiles for learner in self.learners.values())
        self.hardware = hardware.choose(config.run, policies, saved.get("hardware"), compiles)
        self.overlap = Overlap(self.learners, config, collector, self.hardware.device)
        if start and resume and (self.evaluation.is_pending or not self.finished()):
            if not config.is_offline:
                resuming.restore(start, config, self.learners, collector, self.overlap)
            resuming.warn_of_new_budget(start, config, min(map(self.progress, self.learners)))
        self.scheduler = UpdateScheduler(self)
        device = self.hardware.device
        self.learners.move_to(device, hardware.uses_bf16(config.run, device))

    def ticks(self, stop: StopRequest | None = None) -> Iterator[list[Row]]:
        """Train until the budget is spent, `should_stop` is set, or a person stops the game.

        Yields after every tick, with a row of metrics for each update that is to be logged.
        """
        with self.overlap.running():
            try:
                yield from self._ticks(stop or StopRequest())
            except EOFError as reason:
                warn("%s", reason)
            except KeyboardInterrupt:
                # Elsewhere they wait in the checkpoint, so that a resumed run logs them on time.
                if self.collector.env.kind in UNITY and self.can_save:
                    yield from self._last_rows_of_overlap()
                raise
            yield from self._last_rows_of_overlap()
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
        self.should_stop |= self.finished()
        while not self.should_stop:
            self._follow_schedules()
            self.scheduler.start_due()  # only now, so that callbacks found the learners at rest
            reported = self.collector.advance(learners, stop)
            learners.teams.link(reported)
            learners.track_groups(self.collector.last_steps())
            if not seen.issuperset(reported):  # a first report shows how many agents there are
                seen.update(reported)
                learners.require_memory()
            ready = [behavior for behavior in reported if self.scheduler.is_ready(behavior)]
            self._seconds = clock() - start_time
            if ready:
                self._follow_schedules()
            self.can_save = not ready
            rows = self.scheduler.learn(ready) if ready else []
            if rows:
                self.statistics = env.statistics()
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
            stop.check(updated=not self.scheduler.frozen.issuperset(ready))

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

    def updates_left(self) -> float:
        """How many more the budget allows."""
        budget = self.config.run.updates
        return max(budget - self.total("updates"), 1) if budget else math.inf

    def has_spent_own_budget(self, behavior: str) -> bool:
        return (self._own_spent(behavior) or 0) >= 1

    def training_scores(self, count: int | None = None) -> Scores | None:
        """The scores of the latest episodes of training, if any has ended."""
        if self._stored_scores and not self.has_started:  # a finished run restores no open episode
            return self._stored_scores
        behaviors = {name: own for name in self.learners if (own := self.scores_of(name, count))}
        return Scores.of_behaviors(behaviors, self.statistics) if behaviors else None

    def finished(self) -> bool:
        target, confirmed = self.config.run.target_score, self.evaluation.confirmed
        if target is not None and confirmed is not None and confirmed >= target:
            return True
        return (self.budget_spent() or 0) >= 1 or self.stopped_early()

    def stopped_early(self) -> bool:
        learners = self.learners.values()
        return bool(learners) and all(learner.algorithm.stops_early() for learner in learners)

    def policies(self) -> dict[str, Policy]:
        self.overlap.wait()
        return {behavior: on_cpu(learner.policy) for behavior, learner in self.learners.items()}

    def updates_by_behavior(self) -> dict[str, int]:
        """As far as their rows have been logged."""
        unlogged = self.overlap.unlogged()
        return {name: own.updates - (name in unlogged) for name, own in self.learners.items()}

    def checkpoint(self, resumable: bool = True) -> Checkpoint:
        """Only a `resumable` checkpoint has the experience, open episodes and opponent pool."""
        self.overlap.require_success()
        behaviors = {
            behavior: {"spec": asdict(learner.policy.spec), "state": state.capture(learner)}
            for behavior, learner in self.learners.items()
        }
        run = {
            "seconds": self._seconds,
            "evaluation": asdict(self.evaluation),
            "training_scores": asdict(scores) if (scores := self.training_scores()) else None,
            "demos": self._digests,
            "lessons": self.curriculum.state(),
            "hardware": {"device": self.hardware.device, "threads": self.hardware.threads},
        }
        if self.opponent_pool and resumable:
            run["opponent_pool"] = state.capture(self.opponent_pool)
        in_flight = None
        if resumable:
            in_flight = resuming.capture(self.learners, self.collector, self.overlap)
        return Checkpoint(self.config.as_data(), behaviors, run, in_flight)

    def advance_curriculum(self) -> None:
        self.curriculum.advance(self.collector.env, self.learners, self.progress)

    def after_update(self, behavior: str, is_regular: bool, scores: Scores | None) -> Row | None:
        """The row to log, if any, without its metrics. `scores` stand in for the present ones."""
        learner, env = self.learners[behavior], self.collector.env
        is_last = self.has_spent_own_budget(behavior) or self.finished()
        if not (is_regular or is_last or any(is_due() for is_due in self.row_requests)):
            return None
        row = self._row(behavior, scores or self.scores_of(behavior))
        if not self.config.is_offline and (pooled := env.wrapper_state()):
            learner.acting_policy.spec = replace(learner.acting_policy.spec, wrappers=pooled)
            if is_regular:  # other rows depend on the clock
                env.share_wrappers(pooled)
        return row

    def _restore_scores(self, start: Checkpoint) -> None:
        """A finished run is evaluated again, if the settings that it was scored with change."""
        before, now = start.config, self.config.as_data()
        if is_new_task := task_of(before) != task_of(now):
            self.learners.forget_scores()
            self.evaluation = EvaluationRecord()
        elif stored := start.run.get("training_scores"):
            self._stored_scores = Scores.from_data(stored)
        has_changed = any(before.get(key, now[key]) != now[key] for key in _EVALUATION_SETTINGS)
        if (is_new_task or has_changed) and self.config.run.eval_episodes and self.finished():
            self.evaluation.step, self.evaluation.is_pending = None, True

    def _spent(self, *counters: str) -> float | None:
        limits = {name: limit for name in counters if (limit := getattr(self.config.run, name))}
        return max((self.total(name) / limit for name, limit in limits.items()), default=None)

    def _own_spent(self, behavior: str) -> float | None:
        budget = self.config.behavior(behavior).frames
        return self.learners[behavior].frames / budget if budget else None

    def _follow_schedules(self) -> None:
        """Before acting and before learning, so that a resume needs no record of their values."""
        for behavior, learner in self.learners.items():
            if learner.has_schedules and not learner.lags:
                learner.follow_schedules(self.progress(behavior))

    def _last_rows_of_overlap(self) -> Iterator[list[Row]]:
        self.can_save = False
        if rows := self.scheduler.finish():
            self.statistics = self.collector.env.statistics()
            yield rows
        self.can_save = True

    def _row(self, behavior: str, scores: Scores | None) -> Row:
        learner = self.learners[behavior]
        frames, seconds = self._last_rows.get(behavior, (0, 0.0))
        self._last_rows[behavior] = learner.frames, self._seconds
        optional = {
            "success_rate": scores.success_rate if scores else None,
            "group_return_mean": scores.group_return_mean if scores else None,
            "elo": self._elo(behavior),
            "frames_per_second": (learner.frames - frames) / max(self._seconds - seconds, 1e-6)
            or None,
        }
        return {
            "behavior": behavior,
            "frames": learner.frames,
            "updates": learner.updates,
            "episodes": learner.episodes,
            "seconds": self._seconds,
            "return_mean": scores.return_mean if scores else None,
            "length_mean": scores.length_mean if scores else None,
            **{name: value for name, value in optional.items() if value is not None},
        }

    def scores_of(self, behavior: str, count: int | None = None) -> Scores | None:
        scores = self.learners.scores(behavior, count)
        return replace(scores, elo=self._elo(behavior)) if scores else None

    def _elo(self, behavior: str) -> float | None:
        pool = self.opponent_pool.pools.get(behavior) if self.opponent_pool else None
        return pool.elo if pool else None


def _largest(*fractions: float | None) -> float | None:
    return max((fraction for fraction in fractions if fraction is not None), default=None)
