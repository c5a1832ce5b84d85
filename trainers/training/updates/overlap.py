"""Learning on another thread while the environment plays on, with one update's lag.

An update has its learner's networks to itself, and a copy of the policy acts meanwhile. That copy
takes the new weights when the next update is due, however early they were ready. So no result
depends on a timing.
"""

import copy
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from itertools import chain
from threading import Semaphore
from typing import Any

import loky
import torch
from torch import Tensor

from ... import plugins
from ...algorithms.base import RolloutDistribution
from ...batches import Rollout
from ...checkpoint import state
from ...config.run_settings import UNITY
from ...config.schema import Config
from ...contract import warn
from ...critics.value import free_cores
from ...optim.compile.blocks import is_in_background
from ...policies.policy import Policy
from ...reports import Row, with_metrics
from ...settings import AlgorithmSettings
from ..collector import Collector
from ..learner import Learner
from ..scores.summary import Scores

_SWITCH_INTERVAL = 0.0005  # seconds that an update's Python may keep the environment waiting
_USERS_PARTS = ("network", "encoder", "reward_bonus")
_STORED = ("acting", "progress", "is_due", "row")


class BehaviorPolicy:
    """A copy of the policy that acted in the rollout that is being learned from."""

    def __init__(self, policy: Policy, settings: AlgorithmSettings) -> None:
        self.policy = _copy_of(policy)
        self._distribution = RolloutDistribution(self.policy, settings)

    @torch.no_grad()
    def log_probs(self, observations: Mapping[str, Tensor], rollout: Rollout) -> Tensor:
        """Of the rollout's choices, [N], with the observations normalized as they were then."""
        own = self.policy.inputs(observations)
        inputs = rollout.inputs._replace(vector=own.vector, sensors=own.sensors)
        return self._distribution(inputs, rollout.masks).log_prob(rollout.choices)


class BackgroundUpdates:
    """One behavior's updates. Each is due, then started, and then collected."""

    def __init__(self, learner: Learner, settings: AlgorithmSettings) -> None:
        self.is_due = False
        self.row: Row | None = None  # of the last update, until it is collected
        self._learner, self._settings, self._progress = learner, settings, 0.0
        self._acted: BehaviorPolicy | None = None
        self._thread: ThreadPoolExecutor | None = None
        self._update: Future[dict[str, float]] | None = None
        self._count = 0  # of the updates in `_update`
        self._error: BaseException | None = None
        self._cores, self._free_cores = loky.cpu_count(), Semaphore()

    def start(self, progress: float, limit: float) -> None:
        """Start the updates that are due, and count them at once, as if they were made."""
        learner, log_probs = self._learner, None
        if learner.lags and not learner.policy.is_off_policy:
            self._acted = self._acted or BehaviorPolicy(learner.policy, self._settings)
            _copy_of(learner.acting_policy, self._acted.policy)
            log_probs = self._acted.log_probs
        if learner.has_schedules:
            learner.follow_schedules(progress)
        learner.policy.schedule_exploration(learner.buffer.frames)
        self.take_weights()
        self.is_due, self._progress = False, progress
        self._count = learner.buffer.updates_due(limit)
        buffer, learner.in_flight.buffer = learner.buffer.split(progress, limit, log_probs)
        # A new thread does not inherit torch's number of threads.
        self._thread = self._thread or ThreadPoolExecutor(
            1, "learner", torch.set_num_threads, (torch.get_num_threads(),)
        )
        # A critic learns beside its policy from the start, if that leaves two cores for playing.
        self._free_cores = Semaphore(int(self._cores >= 2 * torch.get_num_threads() + 2))
        arguments = buffer, progress, limit, learner.frames, learner.updates
        self._update = self._thread.submit(self._learn, *arguments)
        learner.updates += self._count

    def take_weights(self) -> None:
        """Act with the weights of the last update, which must have ended."""
        learner = self._learner
        learner.act_with(_copy_of(learner.policy, learner.acting_policy if learner.lags else None))

    def wait(self) -> None:
        """Until the learner's state can be read. The weights that act stay as they are."""
        learner = self._learner
        if update := self._update:
            self._free_cores.release()  # the game's, which now waits
            self._error, self._update = update.exception(), None
            if self._error:
                learner.updates -= self._count
            elif self.row:
                self.row = with_metrics(self.row, update.result())
            try:
                learner.in_flight.buffer = learner.buffer.merged()
            except Exception as error:  # no checkpoint may hold a backlog in place of its buffer
                self._error = self._error or error
        learner.policy.spec = learner.acting_policy.spec

    def require_success(self) -> None:
        """Wait, and raise an update's error. That is never forgotten: its state is half-changed."""
        self.wait()
        if self._error:
            raise self._error

    def close(self) -> None:
        self.wait()
        if self._thread:
            self._thread.shutdown()
            self._thread = None

    def state(self) -> dict[str, Any]:
        acting = self._learner.acting_policy if self._learner.lags else None
        return dict(zip(_STORED, (acting, self._progress, self.is_due, self.row), strict=True))

    def restore(self, saved: Mapping[str, Any], path: str) -> None:
        learner, self._progress, self.is_due = self._learner, saved["progress"], saved["is_due"]
        if saved["acting"] is not None:
            if learner.has_schedules:
                learner.follow_schedules(self._progress)
            learner.act_with(state.restore(_copy_of(learner.policy), saved["acting"], path))

    def _learn(self, *arguments: Any) -> dict[str, float]:
        free_cores.set(self._free_cores)
        is_in_background.set(True)
        return self._learner.learn_from(*arguments)[0]


class Overlap:
    """Which behaviors learn in the background, and their updates."""

    def __init__(
        self, learners: Mapping[str, Learner], config: Config, collector: Collector, device: str
    ) -> None:
        self._learners, self._config, self._device = learners, config, device
        self._is_unity, self._collector = collector.env.kind in UNITY, collector
        self._may_be_on = config.run.overlap or (
            config.run.overlap is None and (self._is_unity or collector.is_remote)
        )
        self._updates: dict[str, BackgroundUpdates] = {}
        self._covered: dict[str, bool] = {}
        self.due_scores: dict[str, Scores] = {}  # for the row of an update that is yet to start
        self.was_due = set[str]()  # in the checkpoint that the run resumed

    def __getitem__(self, behavior: str) -> BackgroundUpdates:
        if behavior not in self._updates:
            settings = self._config.behavior(behavior).settings
            self._updates[behavior] = BackgroundUpdates(self._learners[behavior], settings)
        return self._updates[behavior]

    def covers(self, behavior: str) -> bool:
        if behavior not in self._covered:
            is_on = bool(self._may_be_on)
            if self._collector.is_remote and self._config.run.overlap is None:
                is_on = self._learners[behavior].algorithm.lags_on_ray
            obstacle = self._obstacle(behavior) if is_on else None
            if obstacle and self._config.run.overlap:
                warn("The environment waits while %s learns, since %s.", behavior, obstacle)
            self._covered[behavior] = is_on and not obstacle
        return self._covered[behavior]

    def due(self) -> list[str]:
        return [behavior for behavior, own in self._updates.items() if own.is_due]

    def unlogged(self) -> list[str]:
        """The behaviors whose last update has a row that is yet to be collected."""
        return [behavior for behavior, own in self._updates.items() if own.row]

    def collect(self, behaviors: Iterable[str] | None = None) -> list[Row]:
        """Finish the updates of these behaviors, or of all, and return their rows."""
        names = self._updates if behaviors is None else behaviors
        chosen = [self._updates[name] for name in names if name in self._updates]
        for own in chosen:
            own.require_success()
        rows = [own.row for own in chosen if own.row]
        for own in chosen:
            own.row = None
        return rows

    def skip(self, behavior: str) -> None:
        """Drop the updates that are due, once the last has been collected."""
        self._learners[behavior].buffer.discard()
        if self._learners[behavior].lags:
            self[behavior].take_weights()

    def wait(self) -> None:
        for own in self._updates.values():
            own.wait()

    def require_success(self) -> None:
        for own in self._updates.values():
            own.require_success()

    @contextmanager
    def running(self) -> Iterator[None]:
        """No update outlasts the block."""
        interval = sys.getswitchinterval()
        if self._may_be_on:
            sys.setswitchinterval(min(interval, _SWITCH_INTERVAL))
        try:
            yield
        finally:
            sys.setswitchinterval(interval)
            for own in self._updates.values():
                own.close()

    def state(self) -> dict[str, Any]:
        saved = {behavior: own.state() for behavior, own in self._updates.items()}
        for behavior, scores in self.due_scores.items():
            saved[behavior]["scores"] = asdict(scores)
        return saved

    def restore(self, saved: Mapping[str, Any]) -> None:
        for behavior, own in saved.items():
            state.require_keys(own, _STORED, f"overlap.{behavior}", (*_STORED, "scores"))
            if own["is_due"]:
                self.was_due.add(behavior)
            if "scores" in own:
                self.due_scores[behavior] = Scores.from_data(own["scores"])
            self[behavior].row = own["row"]
            if self.covers(behavior):
                self[behavior].restore(own, f"overlap.{behavior}.acting")

    def abandon(self) -> None:
        """Once episodes start afresh, an update is due only when its behavior reports again."""
        for own in self._updates.values():
            own.is_due = False

    def _obstacle(self, behavior: str) -> str | None:
        own = self._config.behavior(behavior)
        if not (self._collector.local_env or self._collector.is_remote):
            return "it takes no steps in the environment"
        if self._device != "cpu":
            return "it learns on a GPU"
        if plugins.names_code(own.algorithm) or not self._learners[behavior].algorithm.allows_lag:
            return f"{own.algorithm} makes no allowance for a policy that lags"
        for name in () if self._is_unity or self._collector.is_remote else _USERS_PARTS:
            if getattr(own.settings, name, None):
                return f"its {name} would share the global random generators with the environment"
        return None


@torch.no_grad()
def _copy_of(policy: Policy, reused: Policy | None = None) -> Policy:
    """A new copy, or an earlier one that is overwritten."""
    if reused is None:
        return copy.deepcopy(policy)
    for target, source in zip(_tensors(reused), _tensors(policy), strict=True):
        target.copy_(source)
    reused.spec = policy.spec
    return reused


def _tensors(policy: Policy) -> Iterator[Tensor]:
    return chain(policy.parameters(), policy.buffers())
