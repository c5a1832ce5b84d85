"""The rewards and endings of recorded steps, under other goals."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...batch import Array
from ...errors import warn
from ...hindsight import ALWAYS_ENDS, NEVER_ENDS, NO_SUCCESS
from .functions import GoalFunction

_SUCCESS_KEYS = ("is_success", "success")


class GoalStep(NamedTuple):
    """One real step. Its goals are as the environment gave them, before any rounding."""

    desired: Any  # before the step
    next_desired: Any
    achieved: Any  # after the step
    reward: float
    terminated: bool
    info: Any


class Outcomes:
    """What of a real outcome did not come from its goal, such as a crash, stays under any goal."""

    def __init__(
        self, name: str, steps: Sequence[GoalStep], reward: GoalFunction, ends: GoalFunction | None
    ) -> None:
        self._name, self._steps, self._reward, self._ends = name, steps, reward, ends
        self._achieved, self._infos = [step.achieved for step in steps], [s.info for s in steps]
        given = np.array([step.reward for step in steps])
        desired, computed = self._real_goals(given)
        self._best = reward(self._achieved, self._achieved, self._infos)
        self._unexplained = np.where(np.isclose(given, computed, 1e-5, 1e-6), 0, given - computed)
        shortfalls = np.maximum(self._best - computed, 0).astype(np.float32)
        self.depends_on_goal = bool((self._best != computed).any())

        is_terminal = steps[-1].terminated
        succeeded = is_terminal and self._is_success(desired[-1], shortfalls[-1])
        self._has_failed = is_terminal and not succeeded
        self.ended_at = float(shortfalls[-1]) if succeeded else NO_SUCCESS
        self.continued_at = float(shortfalls[: len(steps) - is_terminal].min(initial=NEVER_ENDS))
        misses = shortfalls[shortfalls > 0]
        self.is_dense = not np.allclose(misses, misses[:1], 1e-4, 0)
        self._warn_of_doubts(shortfalls)

    def under(self, steps: Array, goals: Array) -> tuple[Array, Array]:
        """The rewards and shortfalls of `steps`, with the goals that the steps `goals` achieved.

        All four arrays have one shape.
        """
        count = len(self._steps)
        pairs, places = np.unique((steps * count + goals).ravel(), return_inverse=True)
        own, others = np.divmod(pairs, count)
        achieved, desired = ([self._achieved[i] for i in each.tolist()] for each in (own, others))
        arguments = achieved, desired, [self._infos[index] for index in own.tolist()]
        rewards = self._reward(*arguments)
        if self._ends:
            shortfalls = np.where(self._ends(*arguments), ALWAYS_ENDS, NEVER_ENDS)
        else:
            shortfalls = np.maximum(self._best[own] - rewards, 0)
        if self._has_failed:
            shortfalls[own == count - 1] = ALWAYS_ENDS
        columns = np.array([rewards + self._unexplained[own], shortfalls], np.float32)
        return columns[0, places].reshape(steps.shape), columns[1, places].reshape(steps.shape)

    def _real_goals(self, given: Array) -> tuple[list[Any], Array]:
        """Each step's goal and computed reward. One that changes may count before or after it."""
        desired = [step.desired for step in self._steps]
        computed = self._reward(self._achieved, desired, self._infos)
        for index in np.flatnonzero(~np.isclose(given, computed)).tolist():
            step = self._steps[index]
            [later] = self._reward([step.achieved], [step.next_desired], [step.info])
            if abs(later - step.reward) < abs(computed[index] - step.reward):
                desired[index], computed[index] = step.next_desired, later
        return desired, computed

    def _is_success(self, desired: Any, shortfall: float) -> bool:
        """Whether it was the goal that ended the episode."""
        last = self._steps[-1]
        if self._ends and self._ends([last.achieved], [desired], [last.info])[0]:
            return True
        reported = _reported_success(last.info)
        return bool(shortfall == 0) if reported is None else reported

    def _warn_of_doubts(self, shortfalls: Array) -> None:
        # A failure's own penalty is plainly not the goal's.
        if self._unexplained[: len(self._steps) - self._has_failed].any():
            _warn_once(
                f"step() of {self._name} gives other rewards than its compute_reward(). her keeps "
                "the difference under every goal, which is right for a cost of actions and wrong "
                "for a bonus on success. Move whatever depends on the goal into compute_reward()."
            )
        is_unexplained = not self._ends and _reported_success(self._steps[-1].info) is None
        is_closest = len(shortfalls) > 1 and shortfalls[-1] < shortfalls[:-1].min()
        if self._has_failed and is_unexplained and is_closest:
            _warn_once(
                f"An episode of {self._name} ended near its goal, and her cannot tell whether the "
                'goal ended it, so it ends there under every goal. Report info["is_success"], or '
                "define compute_terminated()."
            )


def _reported_success(info: Any) -> bool | None:
    keys = [key for key in _SUCCESS_KEYS if isinstance(info, Mapping) and key in info]
    return bool(np.all(info[keys[0]])) if keys else None


@functools.cache
def _warn_once(message: str) -> None:
    warn("%s", message)
