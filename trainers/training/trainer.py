"""The training loop, and the state that it carries from one checkpoint to the next."""

import logging
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from time import perf_counter as clock
from typing import cast

from ..checkpoint import state
from ..checkpoint.format import Checkpoint
from ..config.run_settings import BUDGETS, COUNTED
from ..config.schema import Config
from ..contract import Env
from ..demonstrations.episodes import Demonstrations
from ..policies.policy import Policy, on_cpu
from ..reports import Row
from ..signals import StopRequest
from . import hardware, resuming
from .collector import Collector, LocalCollector
from .curriculum import Curriculum, require_budget
from .learner import SCORE_WINDOW
from .learners import Learners
from .self_play.env import SelfPlayEnv
from .self_play.opponents import OpponentPool

_RUN_STATE = ("seconds", "best_score", "lessons", "hardware")
_notice = logging.getLogger("troupe").warning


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
        """`start` gives the first weights, and with `resume` everything else as well."""
        require_budget(config)
        saved = start.run if start and resume else {}
        if start and resume:
            state.require_keys(
                saved, _RUN_STATE, "run", allowed=(*_RUN_STATE, "demos", "opponent_pool")
            )
        self.opponent_pool = None
        # A behavior with self-play may appear at any time.
        if isinstance(collector, LocalCollector) and (
            config.has_self_play or "opponent_pool" in saved
        ):
            self.opponent_pool = OpponentPool(config, saved.get("opponent_pool"))
            collector = LocalCollector(cast(Env, SelfPlayEnv(collector.env, self.opponent_pool)))
        self.collector, self.config = collector, config
        self._seconds: float = saved.get("seconds", 0.0)
        self.best_score: float | None = saved.get("best_score")
        self.learning_seconds = 0.0  # since this start
        self.has_begun = False
        self.saved_at = 0  # the `step` of its last checkpoint
        self.sound = True  # False from an update's start until its row has been taken
        self.learners = Learners(collector.env, config, start, resume, demos)
        self.learners.require_memory()
        if self.opponent_pool:
            self.opponent_pool.meet(self.learners)
        self._digests = [it.digest for it in demos]
        self.curriculum = Curriculum(config, saved.get("lessons"))
        self._retired = {name for name in self.learners if (self._own_share(name) or 0) >= 1}
        self.hardware = hardware.choose(config.run, self.policies().values(), saved.get("hardware"))
        if start and resume and not self.finished():
            if not config.is_offline:
                resuming.carry_on(start, config, self.learners, collector)
            resuming.note_new_budget(start, config, min(map(self.progress, self.learners)))
        self.learners.move_to(self.hardware.device)

    def ticks(self, stop: StopRequest | None = None) -> Iterator[list[Row]]:
        """Train until the budget is spent, or a person stops the game.

        Yields whenever the agents have acted, with a row for each update that is reported.
        """
        try:
            yield from self._ticks(stop or StopRequest())
        except EOFError as reason:
            _notice("%s", reason)
        if absent := self.learners.absent():
            _notice("%s never appeared.", ", ".join(absent))
        if self.opponent_pool and (idle := self.opponent_pool.untrained()):
            _notice("%s has had no turn to learn yet. Go on with --resume.", idle[0])

    def _ticks(self, stop: StopRequest) -> Iterator[list[Row]]:
        learners, env = self.learners, self.collector.env
        began = clock() - self._seconds
        deadline = self.config.run.seconds or math.inf
        self.has_begun = True
        self.curriculum.tell(env)
        sized: set[str] = set()
        while True:
            heard = self.collector.advance(learners, stop)
            learners.teams.link(heard)
            if not sized.issuperset(heard):
                sized.update(heard)
                learners.require_memory()
            ready = [it for it in heard if learners[it].ready()]
            self._seconds = clock() - began
            self.sound = not ready
            rows = [row for behavior in ready if (row := self._update(behavior))]
            self.curriculum.resample(env, learners)
            if self.opponent_pool:
                self.opponent_pool.follow(lambda: self._share_of(*BUDGETS))
            yield rows
            self.sound = True
            filling = any(it.buffer.is_prefilling() for it in learners.values())
            if (ready or filling or self._seconds >= deadline) and self.finished():
                if filling:
                    _notice("The budget ended within the prefill. Lower --prefill-steps to learn.")
                return
            stop.check(updated=any(it not in self._retired for it in ready))

    def total(self, counter: str) -> float:
        """Frames, updates or episodes over all behaviors, or seconds."""
        if counter == "seconds":
            return self._seconds
        return int(sum(getattr(learner, counter) for learner in self.learners.values()))

    @property
    def unit(self) -> str:
        """The counter that names its checkpoints and videos, and that its charts run along."""
        return "updates" if self.config.is_offline else "frames"

    def step(self) -> int:
        return int(self.total(self.unit))

    def share(self) -> float | None:
        """How much of the nearest limit is spent, if the run has any."""
        own = [it for it in map(self._own_share, self.learners) if it is not None]
        return _most(self._share_of(*BUDGETS), min(own, default=None))

    def progress(self, behavior: str) -> float:
        """How far along a behavior's schedules are, from 0 to 1."""
        share = _most(self._share_of(*COUNTED), self._own_share(behavior))
        # They follow the clock only where nothing else bounds the run, as it never repeats.
        return min((self._share_of("seconds") if share is None else share) or 0.0, 1.0)

    def score(self) -> float | None:
        """The mean return of the last 100 episodes, averaged over behaviors."""
        means = [statistics.fmean(it.returns) for it in self.learners.values() if it.returns]
        return statistics.fmean(means) if means else None

    def settled(self) -> bool:
        """Whether the score rests on enough episodes to be acted on."""
        return self.total("episodes") >= SCORE_WINDOW

    def finished(self) -> bool:
        target, score = self.config.run.target_score, self.score()
        if target is not None and score is not None and self.settled() and score >= target:
            return True
        return (self.share() or 0) >= 1 or self.stopped_early()

    def stopped_early(self) -> bool:
        return bool(self.learners) and all(
            it.algorithm.stops_early() for it in self.learners.values()
        )

    def policies(self) -> dict[str, Policy]:
        return {behavior: on_cpu(it.policy) for behavior, it in self.learners.items()}

    def checkpoint(self, whole: bool = True) -> Checkpoint:
        """Unless it is `whole`, it has no experience, open episodes or past brains."""
        behaviors = {
            name: {"spec": asdict(it.policy.spec), "state": state.capture(it)}
            for name, it in self.learners.items()
        }
        run = {
            "seconds": self._seconds,
            "best_score": self.best_score,
            "demos": self._digests,
            "lessons": self.curriculum.state(),
            "hardware": {"device": self.hardware.device, "threads": self.hardware.threads},
            **(
                {"opponent_pool": state.capture(self.opponent_pool)}
                if self.opponent_pool and whole
                else {}
            ),
        }
        in_flight = resuming.capture(self.learners, self.collector) if whole else None
        return Checkpoint(self.config.as_data(), behaviors, run, in_flight)

    def _share_of(self, *counters: str) -> float | None:
        limits = {counter: getattr(self.config.run, counter) for counter in counters}
        return max((self.total(name) / it for name, it in limits.items() if it), default=None)

    def _own_share(self, behavior: str) -> float | None:
        budget = self.config.behavior(behavior).frames
        return self.learners[behavior].frames / budget if budget else None

    def _update(self, behavior: str) -> Row | None:
        learner = self.learners[behavior]
        if behavior in self._retired:
            learner.buffer.discard()
            return None
        began, before, run = clock(), learner.updates, self.config.run
        most = max(run.updates - self.total("updates"), 1) if run.updates else math.inf
        metrics = learner.learn(self.progress(behavior), most)
        self.learning_seconds += clock() - began
        if (self._own_share(behavior) or 0) >= 1:
            self._retired.add(behavior)
        made, total = learner.updates - before, self.total("updates")
        # Checkpoints and videos are made when there is a row.
        saves = any(total % it < made for it in (run.save_frequency, run.video_frequency) if it)
        if learner.updates % learner.buffer.REPORT_EVERY < made:
            self.curriculum.advance(self.collector.env, self.learners, self.progress)
        elif not (saves or behavior in self._retired or self.finished()):
            return None
        pool = self.opponent_pool.pools.get(behavior) if self.opponent_pool else None
        return {
            "behavior": behavior,
            "frames": learner.frames,
            "updates": learner.updates,
            "episodes": learner.episodes,
            "seconds": self._seconds,
            "return_mean": statistics.fmean(learner.returns) if learner.returns else None,
            "length_mean": statistics.fmean(learner.lengths) if learner.lengths else None,
            **({"elo": pool.elo} if pool else {}),
            **metrics,
        }


def _most(*shares: float | None) -> float | None:
    return max((it for it in shares if it is not None), default=None)
