"""Refusing wrappers that change what a goal environment's functions are defined on."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from ...errors import UserError
from ...hindsight import ACHIEVED, DESIRED
from ..wrappers.layers import layers

_HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
_REWARD_WRAPPERS = (gymnasium.RewardWrapper, wrappers.NormalizeReward)
_REWARD_FIX = "To scale or clip rewards, set reward_scale or reward_clip in its place."


class WrapperCheck:
    """Steps `env`, and compares the result with that of its layer `owner`, which has `method`.

    A wrapper can change anything in its `step`, so only the two results can tell.
    """

    def __init__(self, name: str, env: Any, owner: Any, method: str, stepper: Any) -> None:
        """`stepper` is `env`, or another check around it."""
        self._name, self._owner, self._method, self._stepper = name, owner, method, stepper
        outer = layers(env)[: layers(env).index(owner)]
        self._suspects = [layer for layer in outer if type(layer) not in _HARMLESS]
        self._checks_rewards = method == "compute_reward"
        if self._checks_rewards and any(isinstance(layer, _REWARD_WRAPPERS) for layer in outer):
            raise self._refusal("its rewards", _REWARD_FIX)

    def step(self, action: Any) -> Any:
        if not self._suspects:
            return self._stepper.step(action)
        inner: list[tuple[dict[str, Any], Any]] = []
        members, step = vars(self._owner), self._owner.step
        replaced = {"step": members["step"]} if "step" in members else {}

        def watched(*arguments: Any, **keywords: Any) -> Any:
            result = step(*arguments, **keywords)
            inner.append((deepcopy(_goals(result[0])), result[1]))  # a wrapper may work in place
            return result

        members["step"] = watched
        try:
            result = self._stepper.step(action)
        finally:  # the environment may be the user's own object
            del members["step"]
            members.update(replaced)
        if inner:
            self._compare(*inner[-1], result)
        return result

    def _compare(self, goals: Mapping[str, Any], reward: Any, result: Any) -> None:
        for key, outer in _goals(result[0]).items():
            if key in goals and not _is_same(goals[key], outer):
                raise self._refusal(f"its {key}", "troupe normalizes observations by itself.")
        if self._checks_rewards and not _is_same(reward, result[1]):
            raise self._refusal("its rewards", _REWARD_FIX)

    def _refusal(self, what: str, advice: str) -> UserError:
        names = ", ".join(type(layer).__name__ for layer in self._suspects)
        return UserError(
            f"A wrapper of {self._name} ({names}) changes {what}, so her cannot use the "
            f"{self._method}() beneath it. Give that wrapper its own, or remove it. {advice}"
        )


def _goals(observation: Any) -> dict[str, Any]:
    if not isinstance(observation, Mapping):
        return {}
    return {key: observation[key] for key in (ACHIEVED, DESIRED) if key in observation}


def _is_same(inner: Any, outer: Any) -> bool:
    """But for rounding to float32."""
    if np.array_equal(inner := np.ravel(inner), outer := np.ravel(outer)):
        return True
    return len(inner) == len(outer) and np.allclose(inner, outer, 1e-6, 0, equal_nan=True)
