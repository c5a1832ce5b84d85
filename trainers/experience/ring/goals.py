"""A ring for hindsight experience replay (Andrychowicz et al. 2017, arXiv 1707.01495)."""

from typing import NamedTuple

import numpy as np

from ...batches import horizon
from ...contract import (
    ACHIEVED,
    DESIRED,
    NEVER_ENDS,
    NO_SUCCESS,
    RelabeledSteps,
    Spec,
    Step,
    UserError,
)
from ...settings import OffPolicy
from ...state_keys import state_keys
from ..tape import NOWHERE
from . import Ring


class HindsightPaths(NamedTuple):
    """N paths of n steps, some of which have another goal."""

    path: np.ndarray  # [n + 1, N], as `Ring.forward` gives it, but stopping at any new ending
    rewards: np.ndarray  # [n, N]
    terminal: np.ndarray  # [n, N]
    goals: np.ndarray  # [N], the row whose achieved goal is desired, or NOWHERE for the real goal
    is_learned: np.ndarray  # [N], false in a sequence that has passed its goal or its new ending


class GoalRing(Ring):
    """Once its episode has ended, a row has K goals, and under each the outcomes of W steps.

    A goal is a later row of the same episode, and so is never overwritten before the row itself.
    """

    _HINDSIGHT = ("goals", "goal_rewards", "shortfalls", "known_steps")
    COLUMNS = (*Ring.COLUMNS, *_HINDSIGHT)
    STATE = state_keys(*_HINDSIGHT, "ended_at", "continued_at", "is_dense", "frame_stack")

    def __init__(
        self, spec: Spec, choices: int, memory: int, capacity: int, settings: OffPolicy
    ) -> None:
        super().__init__(spec, choices, memory, capacity, links_back=True)
        self._goal_sensor = spec.observations[DESIRED]
        self._achieved, self._desired = map([*spec.observations].index, (ACHIEVED, DESIRED))
        self._table = settings.her_goals, settings.her_window
        self.goals = np.empty((0, settings.her_goals), np.int32)
        self.goal_rewards = np.empty((0, *self._table), np.float32)
        self.shortfalls = np.empty((0, *self._table), np.float32)
        self.known_steps = np.empty(0, np.int32)  # of those W; 0 until the row is relabeled
        # The largest shortfall of a real success that ended an episode; the least that ended none.
        self.ended_at, self.continued_at = NO_SUCCESS, NEVER_ENDS
        self.is_dense = False
        self.frame_stack = 1

    @staticmethod
    def added_bytes(settings: OffPolicy) -> int:
        """To each row."""
        return 4 * (1 + settings.her_goals * (1 + 2 * settings.her_window))

    def require_same_table(self) -> None:
        """A resume may have changed the settings that shape it."""
        if (stored := self.goal_rewards.shape[1:]) != self._table:
            raise UserError(
                f"The stored replay has {stored[0]} hindsight goals for each step, with rewards "
                f"for {stored[1]} steps each. Leave her_goals, n_step and sequence_length as they "
                "were, or start anew with --load."
            )

    def write(self, step: Step, rewards: np.ndarray, memory: np.ndarray | None) -> np.ndarray:
        completed = super().write(step, rewards, memory)
        self.known_steps[self.newest(len(step.slots))] = 0
        return completed

    def add_goals(self, step: Step, relabeled: RelabeledSteps) -> np.ndarray:
        """Store one entry of `step.hindsight`, after `write`. Returns the rows that it is for."""
        last = self.newest(len(step.slots))[(step.slots == relabeled.slot).argmax()]
        path = self._path_to(int(last), len(relabeled.goals))
        rows, lost = path[:-1], len(relabeled.goals) + 1 - len(path)
        self.goals[rows] = path[relabeled.goals[lost:] - lost + 1]
        self.goal_rewards[rows] = relabeled.rewards[lost:]
        self.shortfalls[rows] = relabeled.shortfalls[lost:]
        self.known_steps[rows] = np.minimum(np.arange(len(rows), 0, -1), self._table[1])
        self.ended_at = max(self.ended_at, relabeled.ended_at)
        self.continued_at = min(self.continued_at, relabeled.continued_at)
        self.is_dense |= relabeled.is_dense
        self.frame_stack = relabeled.frame_stack
        return rows

    def largest_return(self, relabeled: RelabeledSteps, gamma: float) -> float:
        """The largest size of a discounted sum of past rewards, under the last achieved goal."""
        rewards = relabeled.final_rewards.tolist()
        decay, total, largest = 1 - 1 / horizon(gamma), 0.0, 0.0
        for reward, ends in zip(rewards, self._ends(relabeled.final_shortfalls), strict=True):
            total = decay * total + reward
            largest, total = max(largest, abs(total)), 0.0 if ends else total
        return largest

    def relabel(self, path: np.ndarray, count: int, random: np.random.Generator) -> HindsightPaths:
        """Give each of `count` sequences its real goal or one of its first row's K, all as likely.

        `path` is [n + 1, L * count], for sequences of L rows, time-major. L may be 1.
        """
        (per_row, window), steps, length = self._table, len(path) - 1, path.shape[1] // count
        starts, picks = path[0, :count], (random.random(count) * (per_row + 1)).astype(np.int64)
        known = self.known_steps[starts]
        is_chosen = np.tile((picks < per_row) & (known > 0), length)
        starts, picks = np.tile(starts, length), np.tile(np.minimum(picks, per_row - 1), length)
        positions, columns = np.arange(length).repeat(count), np.arange(path.shape[1])
        offsets = positions + np.arange(steps)[:, None]  # [n, N], within the window
        entries = (starts * per_row + picks) * window + offsets
        rewards = np.where(is_chosen, self.goal_rewards.take(entries), self.rewards[path[1:]])
        ends = self._ends(self.shortfalls.take(entries))

        is_taken = (offsets < np.tile(known, length)) & (ends.cumsum(0) == ends)
        taken = np.where(is_chosen, is_taken.sum(0), steps)
        reached = np.minimum(np.arange(steps + 1)[:, None], taken)
        ends_since = ends[np.maximum(reached[1:] - 1, 0), columns]
        terminal = np.where(is_chosen, ends_since, self.terminal[path[1:]])
        goals = np.where(is_chosen, self.goals[starts, picks], NOWHERE)

        is_learned = np.ones(len(goals), bool)
        if length > 1:
            first_ends = ends[0].reshape(length, count)
            is_open = (first_ends.cumsum(0) == first_ends).ravel()
            is_before = self.write_index(path[0]) < self.write_index(goals)
            is_learned = ~is_chosen | (is_open & is_before)
        return HindsightPaths(path[reached, columns], rewards, terminal, goals, is_learned)

    def replace_goals(self, observations: list[np.ndarray], goals: np.ndarray) -> None:
        """Change the desired goals of some rows' sensors. `goals` repeats to cover all the rows."""
        goals = np.tile(goals, len(observations[0]) // len(goals))
        [chosen] = (goals != NOWHERE).nonzero()
        achieved = self.observations[self._achieved].take(goals[chosen], axis=0)
        # A desired goal is the same in all of its stacked frames, of which the newest is last.
        if (frames := self._goal_sensor.frames) > 1:
            achieved = np.tile(achieved[..., -(achieved.shape[-1] // frames) :], frames)
        elif self.frame_stack > 1:
            achieved = achieved[:, -1:]
        observations[self._desired][chosen] = achieved

    def _ends(self, shortfalls: np.ndarray) -> np.ndarray:
        """Where the environment cannot say, a goal ends an episode as real ones have done.

        Until one is reached, a sparse goal does. That keeps values bounded, and if it is wrong, the
        first real success shows it. A dense goal is never hit exactly, so nothing would show it.
        """
        ended_at = self.ended_at if self.is_dense else max(self.ended_at, 0)
        return np.asarray((shortfalls <= ended_at) & (shortfalls < self.continued_at))

    def _path_to(self, last: int, steps: int) -> np.ndarray:
        """The rows of so many `steps` up to `last`, but for those that have been overwritten."""
        rows = [last]
        while len(rows) <= steps:
            earlier = self.previous.item(rows[-1])
            if earlier == NOWHERE or self.next.item(earlier) != rows[-1]:
                break
            rows.append(earlier)
        return np.array(rows[::-1])
