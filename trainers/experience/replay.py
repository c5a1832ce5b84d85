"""Replay: old experience, drawn at random, and how many updates new experience has earned."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..batches import split_rows
from ..contract import Step, UserError
from ..state_keys import state_keys
from .buffer import RewardTransform, learned_from
from .memory_limit import Footprint, require_memory
from .priorities import Priorities
from .ring import Ring
from .sampler import Sampler
from .tape import NOWHERE

if TYPE_CHECKING:
    from ..policies.exploration import ExplorationPolicy
    from ..settings import OffPolicy

_USUAL_ROWS, _USUAL_BYTES = 1_000_000, 2e9
_BYTES_AT_ONCE = 2**20  # several minibatches are gathered together, up to this
_WORTH_SEEING = 0.01  # of the rows held
_LEAST_ERROR = 1e-6  # so that every row may come again


class ReplayBuffer:
    """An `update` gives each row's `error`, from which its priority follows."""

    REPORT_EVERY = 500  # updates
    STATE = state_keys("tape", "priorities", "random", "frames", "fresh", "owed", "seen")

    def __init__(self, policy: ExplorationPolicy, settings: OffPolicy) -> None:
        self._policy, self._settings = policy, settings
        shape = policy.spec, policy.stored, settings.memory_width
        row_bytes = Ring.row_bytes(*shape) + 5 * settings.prioritized
        capacity = settings.buffer_size or min(_USUAL_ROWS, int(_USUAL_BYTES / row_bytes))
        self._footprint = Footprint(capacity, row_bytes)
        require_memory([self._footprint])
        self.tape = Ring(*shape, capacity)
        self.priorities = Priorities(capacity) if settings.prioritized else None
        self.random = np.random.default_rng(policy.seed)
        self.frames = 0  # decisions whose outcome has come, ever
        self.fresh = 0  # of those, since the last update
        self.owed = 0.0  # updates
        self.seen = 0  # rows written, when the normalizer last moved
        self._sampler = Sampler(self.tape, policy, settings)
        alone = settings.prioritized or settings.rnn
        self._together = 1 if alone else max(_BYTES_AT_ONCE // row_bytes // settings.batch_size, 1)

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        settings = self._settings
        memory = memory[:, : settings.memory_width] if settings.rnn and memory is not None else None
        answered = self.tape.write(step, self._rewards(step), memory)
        if self.priorities:
            rows = np.concatenate([self.tape.newest(len(step.slots)), answered])
            self.priorities[rows] = self.priorities.highest * (self.tape.next[rows] != NOWHERE)
        self.frames += len(answered)
        self.fresh += min(len(answered), max(self.frames - settings.prefill_steps, 0))
        self._policy.epsilon.fill_(settings.epsilon_after(self.frames))

    def footprint(self) -> Footprint:
        return self._footprint

    def fit_capacity(self) -> None:
        """After a resume, which may have changed `buffer_size`."""
        ring, capacity = self.tape, self._footprint.rows
        if ring.size > capacity or ring.written > ring.size != capacity:
            raise UserError(
                f"The stored replay has {ring.size:,} rows, in an order that a buffer_size of "
                f"{capacity:,} would break. Leave buffer_size as it was, or start anew with --load."
            )
        if (stored := self.priorities) and len(stored) != len(fresh := Priorities(capacity)):
            fresh[np.arange(ring.size)] = stored[np.arange(ring.size)]
            self.priorities, fresh.highest = fresh, stored.highest

    def wanted(self) -> int:
        """How many more decisions earn an update."""
        settings, agents = self._settings, max(len(self.tape.latest), 1)
        if self.is_filling():
            return settings.prefill_steps - self.frames
        least = math.ceil((1 - self.owed) / settings.updates_per_frame)
        return max(max(settings.rollout * agents, least) - self.fresh, int(not self.fresh))

    def ready(self) -> bool:
        return self.wanted() <= 0 and self.tape.decisions > 0

    def is_filling(self) -> bool:
        return self.frames < self._settings.prefill_steps

    def forget(self) -> None:
        self.fresh = 0

    def serve(
        self,
        update: Callable[[Any], dict[str, Any]],
        payers: Collection[RewardTransform],
        progress: float,
        most: float,
    ) -> tuple[int, dict[str, Any]]:
        """Call `update` on what is ready, up to `most` times. Gives how often, and the figures."""
        self._move_normalizer()
        self.owed += self.fresh * self._settings.updates_per_frame
        count = int(min(max(self.owed, 1), most))
        self.owed, self.fresh = self.owed - count, 0
        paid: dict[str, float] = {}
        pay = [partial(payer.reward, metrics=paid) for payer in payers]
        for done in range(0, count, self._together):
            batches, size = min(self._together, count - done), self._sampler.anchors
            anchors, weights = self._draw(batches * size, progress)
            rows, batch = self._sampler.gather(anchors, weights, self.random, pay)
            edges = [*range(size, batches * size, size)]
            for part in split_rows(batch, edges) if edges else [batch]:
                metrics = update(part)
            if self.priorities:
                self._prioritize(self.priorities, rows, metrics["error"].cpu().numpy())
        epsilon = self._policy.epsilon
        return count, {**metrics, "error": metrics["error"].mean(), "epsilon": epsilon, **paid}

    def _rewards(self, step: Step) -> np.ndarray:
        return learned_from(step, self._settings, self._settings.reward_clip)

    def _draw(self, count: int, progress: float) -> tuple[np.ndarray, np.ndarray]:
        """Decisions, and their importance weights."""
        if self.priorities:
            rows = self.priorities.draw(count, self.random)
            chances, first = self.priorities[rows], self._settings.priority_correction
            return rows, (chances.min() / chances) ** (first + (1 - first) * progress)
        rows = self.random.integers(self.tape.size, size=count)
        while len(again := np.flatnonzero(self.tape.next[rows] == NOWHERE)):
            rows[again] = self.random.integers(self.tape.size, size=len(again))
        return rows, np.ones(count, np.float32)

    def _prioritize(self, priorities: Priorities, rows: np.ndarray, errors: np.ndarray) -> None:
        values = (errors + _LEAST_ERROR) ** self._settings.priority_power
        if math.isfinite(highest := float(values.max())):  # or the run is about to be stopped
            priorities[rows] = values * (self.tape.next[rows] != NOWHERE)
            priorities.highest = max(priorities.highest, highest)

    def _move_normalizer(self) -> None:
        """Only once there are enough new rows to make a difference."""
        if (news := self.tape.written - self.seen) < self.tape.size * _WORTH_SEEING:
            return
        if self._settings.normalize and self._policy.spec.width:
            rows = self.tape.newest(news)
            for part in np.split(rows, range(1024, len(rows), 1024)):
                self._policy.observe(self._sampler.observations(part))
        self.seen = self.tape.written
