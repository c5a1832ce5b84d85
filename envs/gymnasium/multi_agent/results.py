"""What a parallel environment's `step` returns, in PettingZoo's spelling or in RLlib's."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from ...errors import UserError

ByAgent = Mapping[Any, Any]
ALL = "__all__"  # RLlib's key for a flag that ends every agent's episode
_STEP_RESULT = "(observations, rewards, terminations, truncations, infos), each a dict by agent"


class StepResult:
    """An agent that a dictionary leaves out has no reward, or goes on."""

    def __init__(self, name: str, result: object, agents: Collection[Hashable]) -> None:
        self._name, self._agents = name, agents
        parts: list[Any] = [*result] if isinstance(result, tuple | list) else []
        if len(parts) == 5:
            parts[2:] = *map(_by_agent, parts[2:4]), {} if parts[4] is None else parts[4]
        if len(parts) != 5 or not all(isinstance(part, Mapping) for part in parts):
            raise api_error(name, f"its step() must return {_STEP_RESULT}")
        self.observations, self._rewards, self._terminations, self._truncations, self.infos = parts
        if self._rewards and not any(key in agents for key in self._rewards):
            raise self._stray_key("rewards", next(iter(self._rewards)))

    def outcome(self, agent: Hashable) -> tuple[float, bool, bool]:
        """Return the agent's reward, and whether it terminated or was truncated."""
        reward = self._rewards.get(agent, 0.0)
        terminations, truncations = self._terminations, self._truncations
        try:
            truncated = bool(truncations.get(agent) or truncations.get(ALL))
            # In RLlib, a time limit often sets ALL in both, and only its agents' own truncations.
            terminated = terminations.get(agent) or (terminations.get(ALL) and not truncated)
            return as_number(reward), bool(terminated), truncated
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{self._name} gave {agent!r} reward {reward!r}, terminated "
                f"{terminations.get(agent)!r} and truncated {truncations.get(agent)!r}. "
                "Make step() give each agent one number and two booleans."
            ) from error

    def require_no_stray_ending(self) -> None:
        """Call this if the episode goes on: a flag under an unknown key was meant to end it."""
        for part, flags in ("terminations", self._terminations), ("truncations", self._truncations):
            for key, flag in flags.items():
                if key not in self._agents and np.any(flag):
                    raise self._stray_key(part, key)

    def _stray_key(self, part: str, key: object) -> UserError:
        example = next(iter(self._agents))
        rule = f"the keys of its {part} must be agents, such as {example!r}, and not {key!r}"
        return api_error(self._name, rule)


def as_number(reward: Any) -> float:
    return float(reward.item() if hasattr(reward, "item") else reward)


def api_error(name: str, rule: str) -> UserError:
    return UserError(f"{name} departs from PettingZoo's API: {rule}.")


def _by_agent(flags: object) -> object:
    return {ALL: flags} if isinstance(flags, bool | np.bool_) else flags
