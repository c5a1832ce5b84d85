"""One ring that serves two levels: single steps to a worker, and stretches to its manager."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor

from ...batches import Transitions
from ...experience.buffer import RewardTransform
from ...experience.replay import ReplayBuffer
from ...experience.sampler import Pay, Sampler
from ...experience.tape import NOWHERE
from ...settings import OffPolicy
from ...state_keys import state_keys

if TYPE_CHECKING:
    from .algorithm import HIRO
    from .policy import HierarchicalPolicy


class GoalSegments(NamedTuple):
    """N times that a goal was set, each with the C steps that served it."""

    whole: Transitions  # from there to where the next goal was due, or the episode ended
    states: Tensor  # [C, N, width]
    places: Tensor  # [C, N, goals]
    actions: Tensor  # [C, N, continuous]
    real: Tensor  # [C, N], false for the steps that a short stretch lacks


class HierarchicalReplayBuffer(ReplayBuffer):
    """An update is given the worker's steps, and the manager's stretches if it is their turn.

    Priorities are the worker's. Rewards, and any bonus for curiosity, are the manager's.
    """

    STATE = state_keys("served", "paid")

    def __init__(self, policy: HierarchicalPolicy, settings: HIRO.Settings) -> None:
        super().__init__(policy, dataclasses.replace(settings, gamma=settings.worker_gamma))
        self.served = 0  # updates
        self.paid: dict[str, float] = {}  # the payers' figures, at the manager's last turn
        self._steps, self._period = settings.goal_steps, settings.manager_period
        above = OffPolicy(gamma=settings.gamma, n_step=settings.goal_steps)
        self._stretcher = _Stretcher(self.tape, policy, above)

    def serve(
        self,
        update: Callable[[Any], dict[str, Any]],
        payers: Collection[RewardTransform],
        progress: float,
        most: float,
    ) -> tuple[int, dict[str, Any]]:
        pay = [partial(payer.reward, metrics=self.paid) for payer in payers]
        count, metrics = super().serve(lambda it: update((it, self._turn(pay))), (), progress, most)
        return count, metrics | self.paid

    def _turn(self, pay: Pay) -> GoalSegments | None:
        self.served += 1
        if (self.served - 1) % self._period:
            return None
        # At least about one row in `_steps` begins a stretch, but a tiny ring may hold none.
        ring, count = self.tape, self._settings.batch_size
        rows = self.random.integers(ring.size, size=2 * count * self._steps)
        starts = rows[(ring.choices[rows, -1] == self._steps - 1) & (ring.next[rows] != NOWHERE)]
        if not len(starts):
            return None
        return self._stretcher.stretches(np.resize(starts, count), self.random, pay)


class _Stretcher(Sampler):
    def stretches(self, starts: np.ndarray, random: np.random.Generator, pay: Pay) -> GoalSegments:
        _, whole = self.gather(starts, np.ones(len(starts), np.float32), random, pay)
        path = self._ring.onward(starts, self._settings.n_step)
        rows, actions = path[:-1], self._policy.spec.continuous
        states, places = (it.unflatten(0, rows.shape) for it in self._inputs(rows.ravel()))
        taken, real = self._ring.choices[rows, :actions], rows != path[1:]
        return GoalSegments(whole, states, places, self._placed(taken), self._placed(real))
