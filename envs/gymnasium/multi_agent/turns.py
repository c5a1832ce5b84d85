"""Turn-based games (PettingZoo's AEC API), as parallel ones that ask one agent at a time."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from .results import ALL, api_error, as_number


def is_turn_based(env: object) -> bool:
    return hasattr(type(env), "agent_iter")


class Turns:
    """A step is one move. It returns observations of the next to move, and of those that ended."""

    def __init__(self, name: str, env: Any) -> None:
        self._name, self.env = name, env
        self._since_move: dict[Hashable, float] = defaultdict(float)  # the sums of `rewards`
        self._since_reset: dict[Hashable, float] = defaultdict(float)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    @property
    def is_simultaneous(self) -> bool:
        """Whether it declares that it is a parallel game, whose actions are collected in turn."""
        return bool((getattr(self.env, "metadata", None) or {}).get("is_parallelizable"))

    def reset(self, seed: int | None = None) -> tuple[dict[Any, Any], dict[Any, Any]]:
        self.env.reset(seed=seed)
        self._since_move.clear()
        self._since_reset.clear()
        observations, *_, infos = self._report()
        return observations, infos

    def step(self, actions: Mapping[Hashable, Any]) -> tuple[dict[Any, Any], ...]:
        [(mover, action)] = actions.items()
        self.env.step(action)
        rewards = dict(self.env.rewards)
        self._since_move[mover] = 0.0
        for agent, reward in rewards.items():
            number = as_number(reward)
            self._since_move[agent] += number
            self._since_reset[agent] += number
        observations, terminations, truncations, infos = self._report()
        return observations, rewards, terminations, truncations, infos

    def _report(self) -> tuple[dict[Any, Any], ...]:
        """Retire the agents that have ended, until it is a live agent's turn or the game is over.

        One that has ended is reported on its turn, since it may be rewarded until then.
        """
        env = self.env
        reported: dict[Hashable, tuple[Any, ...]] = {}  # as `last` returns, without the reward
        while not self._is_over():
            if (agent := env.agent_selection) in reported:
                raise api_error(
                    self._name,
                    f"{agent!r} has ended, so step(None) must remove it. "
                    "Begin step() with a call of _was_dead_step for such an agent",
                )
            observation, reward, terminated, truncated, info = env.last()
            self._require_same_reward(agent, as_number(reward))
            reported[agent] = observation, terminated, truncated, info
            if not (terminated or truncated):
                break
            env.step(None)
        else:
            for agent in dict.fromkeys([*env.agents, *env.terminations, *env.truncations]):
                observation = env.observe(agent) if agent in env.agents else None
                flags = env.terminations.get(agent), env.truncations.get(agent)
                reported.setdefault(agent, (observation, *flags, env.infos.get(agent)))
        # Some games remove an agent at once, without that last turn.
        for agent in env.terminations.keys() - {*env.agents, *reported}:
            reported[agent] = None, env.terminations[agent], env.truncations.get(agent), None
        return tuple({agent: row[part] for agent, row in reported.items()} for part in range(4))

    def _is_over(self) -> bool:
        terminations, truncations = self.env.terminations, self.env.truncations
        if terminations.get(ALL) or truncations.get(ALL):
            return True
        return all(terminations.get(agent) or truncations.get(agent) for agent in self.env.agents)

    def _require_same_reward(self, agent: Hashable, reward: float) -> None:
        """Games often forget to accumulate or to reset `last`'s reward. That leaves no doubt."""
        earned = self._since_move[agent]
        explained = (earned, self._since_reset[agent], 0.0)
        agrees = any(math.isclose(reward, each, rel_tol=1e-3, abs_tol=1e-4) for each in explained)
        if not agrees and math.isfinite(reward):  # NaN has a message of its own
            raise api_error(
                self._name,
                f"last() gives {agent!r} the reward {reward:g}, but its `rewards` since it moved "
                f"add up to {earned:g}. In each step(), set `rewards` for every agent, and then "
                "call _accumulate_rewards",
            )
