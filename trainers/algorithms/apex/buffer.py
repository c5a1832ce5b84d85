"""Prioritized replay in which a new row's priority comes from the values that its actor saw."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...experience.buffer import Relabel
from ...experience.replay import ReplayBuffer
from ...experience.tape import NOWHERE
from ...state_keys import state_keys


class ActorPriorityBuffer(ReplayBuffer):
    """With the highest priority instead, many actors' new rows would crowd out all others."""

    STATE = state_keys("prioritized_rows")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.prioritized_rows = 0  # rows written, when first priorities were last given

    def batches(self, progress: float, limit: float, relabel: Relabel | None) -> Iterator[Any]:
        self.give_first_priorities()
        return super().batches(progress, limit, relabel)

    def give_first_priorities(self) -> None:
        """To the decisions whose n-step returns the new rows have changed."""
        ring = self.tape
        new, self.prioritized_rows = ring.newest(ring.written - self.prioritized_rows), ring.written
        rows = np.unique(ring.backward(new, self._settings.n_step + 1))
        if self._goal_ring:  # the actor saw no values for a relabeled row's new goals
            rows = rows[self._goal_ring.known_steps[rows] == 0]
        if self.priorities and len(rows := rows[ring.next[rows] != NOWHERE]):
            ReplayBuffer._prioritize(self, self.priorities, rows, self.first_errors(rows))

    def first_errors(self, rows: np.ndarray) -> np.ndarray:
        """The size of each decision's n-step TD error, by the Q-values that the actor stored."""
        ring, steps, gamma = self.tape, self._settings.n_step, self._settings.gamma
        path = ring.forward(rows, steps)
        moved, ends = path[1:] != path[:-1], path[-1]
        rewards = gamma ** np.arange(steps) @ (moved * ring.rewards[path[1:]])
        rewards /= self.scale.divisor if self._settings.normalize_rewards else 1
        # A row that has no outcome may have no values either. Those before it stand in.
        valued = np.where(ring.next[ends] == NOWHERE, ring.previous[ends], ends)
        discounts = gamma ** moved.sum(0) * ~ring.terminal[ends]
        targets = self.targets(rewards, discounts, ring.choices[valued, -1])
        return np.asarray(np.abs(targets - ring.choices[rows, -2]))

    def targets(self, rewards: np.ndarray, discounts: np.ndarray, best: np.ndarray) -> np.ndarray:
        return np.asarray(rewards + discounts * best)
