"""Relabeling one copy's episodes with goals that they achieved (Andrychowicz et al. 2017).

As in that paper (arXiv 1707.01495, algorithm 1 and the "future" strategy), this is done once, as an
episode ends. The environment's functions are then called by the copy that played, between its own
steps and with its true `info`, and so need no second instance, no lock and no stored `info`.
"""

from copy import deepcopy
from typing import Any

import numpy as np

from ...errors import UserError
from ...hindsight import ACHIEVED, DESIRED, RelabeledSteps
from ..factory import EnvFactory
from ..spaces import Spaces
from .functions import GoalFunction
from .outcomes import GoalStep, Outcomes
from .wrapper_check import WrapperCheck

MAX_STEPS = 1000  # that are relabeled together, since an episode may never end
_MAX_INDIFFERENT = 10  # first episodes in which no reward depends on the goal


class Relabeler:
    """Each step gets `goals` goals, and for each the outcomes of `window` steps from it."""

    def __init__(
        self, factory: EnvFactory, env: Any, spaces: Spaces, slot: int, goals: int, window: int
    ) -> None:
        self._name, self._spaces, self._slot = factory.name, spaces, slot
        self._goals, self._window, self._frame_stack = goals, window, factory.options.frame_stack
        _require_goals(factory, spaces)
        if not (reward := GoalFunction.find(self._name, env, "compute_reward")):
            raise UserError(
                f"her works out rewards for other goals, and {self._name} has no compute_reward. "
                "Define compute_reward(self, achieved_goal, desired_goal, info), or leave out her."
            )
        self._reward, self._ends = reward, GoalFunction.find(self._name, env, "compute_terminated")
        self.stepper = WrapperCheck(self._name, env, reward.owner, "compute_reward", env)
        self._env, self._is_new = env, True
        self._steps: list[GoalStep] = []
        self._achieved: Any = None
        self._desired: Any = None
        self._indifferent: int | None = 0  # until a reward has depended on the goal
        self.episodes = 0  # that have ended, which seeds the choice of goals
        self.relabeled: RelabeledSteps | None = None  # by the last step

    def begin(self, observation: Any, info: Any) -> None:
        self._steps = []
        self._read(observation)
        if self._is_new and self._ends:
            if self._ends.is_stub(self._achieved, self._desired, info):
                self._ends = None
            elif (owner := self._ends.owner) is not self._reward.owner:
                method = "compute_terminated"
                self.stepper = WrapperCheck(self._name, self._env, owner, method, self.stepper)
        self._is_new = False

    def add(
        self, observation: Any, reward: float, terminated: bool, truncated: bool, info: Any
    ) -> bool:
        """Record a step, and return whether it is time to `relabel`."""
        desired, self.relabeled = self._desired, None
        # The copy puts the observation before it in place of a last one that is not valid.
        if not (terminated or truncated) or self._spaces.read_terminal(observation):
            self._read(observation)
        goals = desired, self._desired, self._achieved
        self._steps.append(GoalStep(*goals, reward, terminated, _copied(info)))
        self.episodes += terminated or truncated
        return terminated or truncated or len(self._steps) == MAX_STEPS

    def relabel(self, *seeds: int) -> None:
        steps, self._steps = self._steps, []
        outcomes = Outcomes(self._name, steps, self._reward, self._ends)
        self._require_dependence(outcomes)
        count, random = len(steps), np.random.default_rng([*seeds, self.episodes])
        firsts = np.arange(count)
        goals = random.integers(firsts[:, None], count, (count, self._goals))
        following = np.minimum(firsts[:, None, None] + np.arange(self._window), count - 1)
        self.relabeled = RelabeledSteps(
            self._slot,
            goals,
            *outcomes.under(*np.broadcast_arrays(following, goals[:, :, None])),
            *outcomes.under(firsts, np.full(count, count - 1)),
            outcomes.ended_at,
            outcomes.continued_at,
            outcomes.is_dense,
            self._frame_stack,
        )

    def _read(self, observation: Any) -> None:
        self._achieved, self._desired = (deepcopy(observation[key]) for key in (ACHIEVED, DESIRED))

    def _require_dependence(self, outcomes: Outcomes) -> None:
        if outcomes.depends_on_goal or self._indifferent is None:
            self._indifferent = None
            return
        self._indifferent += 1
        if self._indifferent == _MAX_INDIFFERENT:
            raise UserError(
                f"In {_MAX_INDIFFERENT} episodes, compute_reward() of {self._name} has given the "
                "same reward whether or not the goal was achieved, so her can learn nothing. Make "
                'it compare its two arguments, and not read self.goal or info["is_success"].'
            )


def _require_goals(factory: EnvFactory, spaces: Spaces) -> None:
    name, sensors = factory.name, spaces.spec.observations
    if any(label.startswith((f"{ACHIEVED}.", f"{DESIRED}.")) for label in sensors):
        raise UserError(
            f"her needs each goal as one array, and those of {name} are nested. Flatten them in a "
            "wrapper that has its own compute_reward(), or leave out her."
        )
    if not sensors.keys() >= {ACHIEVED, DESIRED}:
        raise UserError(
            f"her needs a goal environment, whose observation is a Dict with '{ACHIEVED}' and "
            f"'{DESIRED}', and {name} observes {', '.join(map(repr, sensors))}. Add those keys, "
            "remove any wrapper that flattens them, or leave out her."
        )
    if str(achieved := sensors[ACHIEVED]) != str(desired := sensors[DESIRED]):
        raise UserError(
            f"her puts an achieved goal in place of the desired one, and in {name} those are "
            f"{achieved} and {desired}. Give both the same space."
        )
    if factory.options.action_repeat > 1:
        raise UserError(
            "her works out the reward of one step, and action_repeat sums several. Leave it out, "
            "or repeat the action inside the environment's step()."
        )


def _copied(info: Any) -> Any:
    """An environment may reuse its `info` and the arrays in it. Others may not be copyable."""
    if isinstance(info, dict):
        return {key: _copied(value) for key, value in info.items()}
    return info.copy() if isinstance(info, np.ndarray | list) else info
