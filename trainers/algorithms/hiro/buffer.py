"""One replay buffer for both levels: transitions for the worker, and segments for the manager."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ...batches import Inputs, Transitions, map_tensors
from ...experience.buffer import BufferSpec, InputPipeline, Relabel
from ...experience.replay import ReplayBuffer
from ...experience.sampler import Sampler
from ...experience.tape import NOWHERE
from ...settings import OffPolicy
from ...state_keys import state_keys
from .settings import HIROSettings


class GoalSegments(NamedTuple):
    """N goals that the manager set, each with the C steps that pursued it."""

    transitions: Transitions  # to where the next goal was due, or the episode ended
    inputs: Inputs  # [C, N, ...]
    actions: Tensor  # [C, N, continuous]
    valid: Tensor  # [C, N], false for the steps that a short segment lacks


class HierarchicalReplayBuffer(ReplayBuffer):
    """A batch has the worker's transitions, and the manager's segments when they are due.

    Priorities are the worker's. The environment's rewards, and any bonus, are the manager's.
    """

    STATE = state_keys("updates", "manager_reward_metrics")

    def __init__(
        self, columns: BufferSpec, pipeline: InputPipeline, settings: HIROSettings, expert: None
    ) -> None:
        worker = dataclasses.replace(settings, gamma=settings.worker_gamma)
        super().__init__(columns, pipeline, worker)
        self.updates = 0
        self.manager_reward_metrics: dict[str, float] = {}
        self._goal_steps, self._period = settings.goal_steps, settings.manager_period
        manager = OffPolicy(gamma=settings.gamma, n_step=settings.goal_steps, her=settings.her)
        self._manager_gamma = settings.gamma
        self._manager_sampler = Sampler(self.tape, columns, pipeline, manager)
        # The worker has goals and rewards of its own, so hindsight is only for the manager.
        worker = dataclasses.replace(worker, her=False)
        self._sampler = Sampler(self.tape, columns, pipeline, worker)

    def batches(
        self, progress: float, limit: float, relabel: Relabel | None
    ) -> Iterator[tuple[Transitions, GoalSegments | None]]:
        for transitions in super().batches(progress, limit, None):
            is_due, self.updates = self.updates % self._period == 0, self.updates + 1
            yield transitions, self._segments(relabel) if is_due else None

    def reward_metrics(self) -> dict[str, float]:
        return self.manager_reward_metrics | self._scale_metrics()

    @property
    def _gamma(self) -> float:
        return self._manager_gamma

    def _segments(self, relabel: Relabel | None) -> GoalSegments | None:
        # At least about one row in `goal_steps` begins a segment, but a tiny ring may hold none.
        ring, sampler, count = self.tape, self._manager_sampler, self._settings.batch_size
        rows = self.random.integers(ring.size, size=2 * count * self._goal_steps)
        steps_left = ring.choices[rows, -1]
        starts = rows[(steps_left == self._goal_steps - 1) & (ring.next[rows] != NOWHERE)]
        if not len(starts):
            return None
        starts, weights = np.resize(starts, count), np.ones(count, np.float32)
        metrics = self.manager_reward_metrics
        bonus = partial(self._with_bonuses, relabel, metrics) if relabel else None
        _, transitions = sampler.gather(starts, weights, self.random, bonus)
        path = ring.forward(starts, self._goal_steps)
        rows = path[:-1]
        flat, valid = sampler.inputs(rows.ravel()), sampler.tensor(rows != path[1:])
        inputs = map_tensors(lambda column: column.unflatten(0, rows.shape), flat)
        return GoalSegments(self._scaled(transitions), inputs, sampler.choices(rows), valid)
