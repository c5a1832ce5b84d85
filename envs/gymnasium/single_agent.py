"""One copy of a Gymnasium environment, held to the API."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..batch import Array, Step
from ..errors import UserError
from ..preprocessing import Preprocessor
from . import infos, third_party
from .episode_replay import EnvCopy
from .factory import EnvFactory
from .failures import explain
from .spaces import Spaces

_MEMBERS = ("observation_space", "action_space", "reset", "step")


class SingleAgentCopy(EnvCopy):
    """Whatever the environment does wrong comes out as a UserError."""

    def __init__(self, recipe: EnvFactory, env: Any, seed: int) -> None:
        super().__init__(recipe, env, seed)
        name = recipe.name
        self._repeats = range(recipe.tweaks.action_repeat)
        self._patience = recipe.tweaks.idle_steps or math.inf
        self._idle = 0  # the environment's own steps since the last positive reward
        self.cost = 0.0  # of the last step
        if missing := [member for member in _MEMBERS if not hasattr(env, member)]:
            raise UserError(
                f"{name} made a {type(env).__name__} with no {' or '.join(missing)}. "
                f"An environment needs {', '.join(_MEMBERS)}, as in gymnasium.Env."
            )
        self._draw = third_party.defer_drawing(env) if recipe.tweaks.action_repeat > 1 else None
        self.spaces = Spaces(name, env.observation_space, env.action_space)
        self.spec, self._lens = self.spaces.spec, None
        if {*recipe.tweaks.in_use()} - {"env_kwargs", "action_repeat", "idle_steps"}:
            self._lens = Preprocessor(name, self.spec.observations, recipe.tweaks)
            self.spec = replace(self.spec, observations=self._lens.sensors)

    def reset(self) -> list[Array]:
        self._idle = 0
        return self._see(self._open("(observation, info), with info a dict")[0])

    def step(self, action: Any) -> tuple[list[Array], float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or was cut short."""
        total = self.cost = 0.0
        for _ in self._repeats:
            observation, reward, terminated, truncated = self._step_once(action)
            total += reward
            if terminated or truncated:
                break
        self.steps += 1
        self._earned += total
        self._idle = 0 if total > 0 else self._idle + len(self._repeats)
        cut = self.steps >= self._time_limit or self._idle >= self._patience
        return self._see(observation), total, terminated, truncated or cut

    def replay(self, row: Array) -> bool:
        *_, terminated, truncated = self.step(*self.spaces.spell_actions(row[None]))
        return not (terminated or truncated)

    def idle_row(self) -> list[float]:
        return [*np.clip(0, self.spec.low, self.spec.high), *(0 for _ in self.spec.branches)]

    def _see(self, observation: Any) -> list[Array]:
        try:
            observation = self._draw() if self._draw else observation
        except Exception as error:
            raise explain(self._name, "while drawing", error) from error
        parts = self.spaces.read(observation)
        self._seen = self._lens.see(parts, first=not self.steps) if self._lens else parts
        return self._seen

    def _step_once(self, action: Any) -> tuple[Any, float, bool, bool]:
        try:
            result = self.env.step(action)
        except Exception as error:
            if "not enough values to unpack (expected 5" in str(error):  # inside a wrapper
                raise self._old_step() from error
            raise explain(self._name, "in step()", error) from error
        if not isinstance(result, tuple | list) or len(result) != 5:
            raise self._old_step()
        observation, reward, terminated, truncated, info = result
        if isinstance(info, dict) and info:
            infos.add(self.infos, info)
            self.cost += infos.cost(info)
        try:
            reward = float(reward.item() if hasattr(reward, "item") else reward)
            return observation, reward, bool(terminated), bool(truncated)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{self._name} returned reward {result[1]!r}, terminated {result[2]!r} and "
                f"truncated {result[3]!r}. Make step() return one number and two booleans."
            ) from error

    def _old_step(self) -> UserError:
        return self._broke(
            "its step() must return (observation, reward, terminated, truncated, info)"
        )

    def _broke(self, rule: str) -> UserError:
        return UserError(f"{self._name} seems to follow the old Gym API. In Gymnasium's, {rule}.")


class SingleAgent:
    """Gymnasium's auto-reset modes differ between versions, so finished copies restart here."""

    def __init__(self, copies: Mapping[int, SingleAgentCopy]) -> None:
        self._slots, self._copies = [*copies], [*copies.values()]
        self._spaces = self._copies[0].spaces
        self.specs = {"agent": self._copies[0].spec}

    def reset(self) -> dict[str, Step]:
        observations = [copy.reset() for copy in self._copies]
        return {"agent": self._report(self._slots, observations, [0.0] * len(observations), [])}

    def step(self, actions: Array) -> dict[str, Step]:
        observations, rewards = [], []
        ended, last_observations, last_rewards, terminations = [], [], [], []
        spelt = self._spaces.spell_actions(actions)
        for slot, copy, action in zip(self._slots, self._copies, spelt, strict=True):
            observation, reward, terminated, truncated = copy.step(action)
            if terminated or truncated:
                ended.append(slot)
                last_observations.append(observation)
                last_rewards.append(reward)
                terminations.append(terminated)
                observation, reward = copy.reset(), 0.0
            observations.append(observation)
            rewards.append(reward)
        step = self._report(
            ended + self._slots,
            last_observations + observations,
            last_rewards + rewards,
            terminations,
        )
        if not any(copy.cost for copy in self._copies):
            return {"agent": step}
        costs = {slot: copy.cost for slot, copy in zip(self._slots, self._copies, strict=True)}
        last_costs = [costs.pop(slot) for slot in ended]
        column = last_costs + [costs.get(slot, 0.0) for slot in self._slots]
        return {"agent": replace(step, costs=np.array(column, np.float32))}

    def _report(
        self, slots: list[int], rows: list[list[Array]], rewards: list[float], flags: list[bool]
    ) -> Step:
        return Step(
            np.array(slots, np.int64),
            self._spaces.stack(rows),
            np.array(rewards, np.float32),
            np.array(flags, bool),
        )
