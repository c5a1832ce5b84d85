"""Gymnasium environments, which have one agent in each copy."""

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
from .goals.relabeler import Relabeler
from .observations.masks import ActionMasks, mask_column
from .spaces import Spaces
from .wrappers.statistics import Wrappers

_REQUIRED = ("observation_space", "action_space", "reset", "step")
_STEP_RULE = "its step() must return (observation, reward, terminated, truncated, info)"


class SingleAgentCopy(EnvCopy):
    """One copy. Any breach of Gymnasium's API is reported as a UserError."""

    def __init__(self, factory: EnvFactory, env: Any, seed: int) -> None:
        super().__init__(factory, env, seed)
        name, options = factory.name, factory.options
        self._repeats = range(options.action_repeat)
        self._max_idle = options.idle_steps or math.inf
        self._idle_steps = 0  # the environment's own steps since the last positive reward
        self.cost = 0.0  # of the last step
        self.info: object = None  # of the last step
        self.mask: Array | None = None  # of the last observation
        self._parts: list[Array] = []  # the last observation, before any preprocessing
        if missing := [member for member in _REQUIRED if not hasattr(env, member)]:
            raise UserError(
                f"{name} made a {type(env).__name__} with no {' or '.join(missing)}. "
                f"An environment needs {', '.join(_REQUIRED)}, as in gymnasium.Env."
            )
        may_defer = options.action_repeat > 1 and factory.instance is None  # it alters `env`
        self._render = third_party.defer_rendering(env) if may_defer else None
        self.spaces = Spaces(name, env.observation_space, env.action_space)
        self.spec, self._preprocessor = self.spaces.spec, None
        if options.needs_preprocessor:
            self._preprocessor = Preprocessor(name, self.spec.observations, options)
            self.spec = replace(self.spec, observations=self._preprocessor.sensors)
        self._masks = ActionMasks(name, self.spec, env)
        self.wrappers = Wrappers(env)
        self._relabeler: Relabeler | None = None

    def relabel_goals(self, slot: int, goals: int, window: int) -> Relabeler:
        self._relabeler = Relabeler(self._factory, self.env, self.spaces, slot, goals, window)
        return self._relabeler

    def reset(self) -> list[Array]:
        self._idle_steps = 0
        self.wrappers.begin_episode()
        observation, info = self._reset_env("(observation, info), with info a dict")
        self.mask = self._masks.read(observation, info)
        parts = self._observe(observation)
        if self._relabeler:
            self._relabeler.begin(observation, info)
        return parts

    def step(self, action: Any) -> tuple[list[Array], float, bool, bool]:
        """Return the observation, the reward, and whether the episode terminated or truncated."""
        self.state.activate()
        total = self.cost = 0.0
        for _ in self._repeats:
            observation, reward, terminated, truncated = self._step_once(action)
            total += reward
            if terminated or truncated:
                break
        self.steps += 1
        self._return += total
        self._idle_steps = 0 if total > 0 else self._idle_steps + len(self._repeats)
        timed_out = self.steps >= self._time_limit or self._idle_steps >= self._max_idle
        self.mask = None if terminated else self._masks.read(observation, self.info)
        truncated = truncated or timed_out
        parts, relabeler = self._observe(observation, terminated, truncated), self._relabeler
        if relabeler and relabeler.add(observation, total, terminated, truncated, self.info):
            relabeler.relabel(self._seed, self.steps)
        return parts, total, terminated, truncated

    def replay(self, row: Array) -> bool:
        *_, terminated, truncated = self.step(*self.spaces.to_env_actions(row[None]))
        return not (terminated or truncated)

    def noop_actions(self) -> list[float]:
        spec = self.spec
        allowed = np.ones(sum(spec.branches)) if self.mask is None else self.mask
        branches = np.split(allowed, np.cumsum(spec.branches, dtype=int))[:-1]
        return [*np.clip(0, spec.low, spec.high), *(float(mask.argmax()) for mask in branches)]

    def snapshot(self) -> dict[str, Any]:
        # Stored runs have the fingerprints of these images as floats.
        parts = zip(self._observation, self.spec.observations.values(), strict=False)
        self._observation = [x.astype(np.float32) if sensor.axes else x for x, sensor in parts]
        wrappers = {"wrappers": self.wrappers.snapshot()} if self.wrappers else {}
        relabeled = {"relabeled": self._relabeler.episodes} if self._relabeler else {}
        return super().snapshot() | wrappers | relabeled

    def restart_episode(self, snapshot: Mapping[str, Any]) -> None:
        with self.wrappers.replaying(snapshot.get("wrappers", {})):
            super().restart_episode(snapshot)
        if self._relabeler:
            self._relabeler.episodes = snapshot.get("relabeled", 0)

    def _observe(
        self, observation: Any, terminated: bool = False, truncated: bool = False
    ) -> list[Array]:
        try:
            observation = self._render() if self._render else observation
        except Exception as error:
            raise explain(self._name, "while drawing", error) from error
        # Nothing is learned from a terminal observation, so the one before it can stand in.
        if terminated:
            self._parts = self.spaces.read_terminal(observation) or self._parts
        elif not (truncated and observation is None):
            self._parts = self.spaces.read(observation)
        self._observation = self._parts
        if self._preprocessor:
            self._observation = self._preprocessor.process(self._observation, first=not self.steps)
        return self._observation

    def _step_once(self, action: Any) -> tuple[Any, float, bool, bool]:
        try:
            result = (self._relabeler.stepper if self._relabeler else self.env).step(action)
        except Exception as error:
            if "not enough values to unpack (expected 5" in str(error):  # inside a wrapper
                raise self._api_error(_STEP_RULE) from error
            raise explain(self._name, "in step()", error) from error
        if not isinstance(result, (tuple, list)) or len(result) != 5:
            raise self._api_error(_STEP_RULE)
        observation, reward, terminated, truncated, info = result
        self.info = info
        if isinstance(info, dict) and info:
            infos.add(self.infos, info)
            self.cost += infos.cost(info)
        try:
            if not isinstance(reward, float) and hasattr(reward, "item"):
                reward = reward.item()
            reward = float(reward)
            return observation, reward, bool(terminated), bool(truncated)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{self._name} returned reward {result[1]!r}, terminated {result[2]!r} and "
                f"truncated {result[3]!r}. Make step() return one number and two booleans."
            ) from error

    def _api_error(self, rule: str) -> UserError:
        return UserError(f"{self._name} seems to follow the old Gym API. In Gymnasium's, {rule}.")


class SingleAgent:
    """Steps copies as one batch. It resets them itself, as Gymnasium's auto-reset modes vary."""

    def __init__(self, copies: Mapping[int, SingleAgentCopy]) -> None:
        self._slots, self._copies = [*copies], [*copies.values()]
        self._spaces = self._copies[0].spaces
        self.specs = {"agent": self._copies[0].spec}
        self._relabelers: list[Relabeler] = []

    def relabel_goals(self, goals: int, window: int) -> None:
        pairs = zip(self._slots, self._copies, strict=True)
        self._relabelers = [copy.relabel_goals(slot, goals, window) for slot, copy in pairs]

    def reset(self) -> dict[str, Step]:
        observations = [copy.reset() for copy in self._copies]
        return {"agent": self._batch(self._slots, observations, [0.0] * len(observations), [], [])}

    def step(self, actions: Array) -> dict[str, Step]:
        observations, rewards = [], []
        ended, last_observations, last_rewards, terminations, successes = [], [], [], [], []
        last_masks = []
        converted = self._spaces.to_env_actions(actions)
        for slot, copy, action in zip(self._slots, self._copies, converted, strict=True):
            observation, reward, terminated, truncated = copy.step(action)
            if terminated or truncated:
                ended.append(slot)
                last_observations.append(observation)
                last_masks.append(copy.mask)
                last_rewards.append(reward)
                terminations.append(terminated)
                successes.append(infos.add_success(copy.infos, copy.info))
                observation, reward = copy.reset(), 0.0
            observations.append(observation)
            rewards.append(reward)
        slots, rows = ended + self._slots, last_observations + observations
        step = self._batch(slots, rows, last_rewards + rewards, terminations, last_masks)
        if self._relabelers:
            step.hindsight = [each.relabeled for each in self._relabelers if each.relabeled]
        if ended and (succeeded := infos.success_column(successes, len(slots))) is not None:
            step = replace(step, successes=succeeded)
        if not any(copy.cost for copy in self._copies):
            return {"agent": step}
        costs = {slot: copy.cost for slot, copy in zip(self._slots, self._copies, strict=True)}
        last_costs = [costs.pop(slot) for slot in ended]
        column = last_costs + [costs.get(slot, 0.0) for slot in self._slots]
        return {"agent": replace(step, costs=np.array(column, np.float32))}

    def _batch(
        self,
        slots: list[int],
        rows: list[list[Array]],
        rewards: list[float],
        endings: list[bool],
        last_masks: list[Array | None],
    ) -> Step:
        observations, terminated = self._spaces.stack(rows), np.array(endings, bool)
        ids = np.array(slots, np.int64)
        masks = mask_column(last_masks + [copy.mask for copy in self._copies])
        return Step(ids, observations, np.array(rewards, np.float32), terminated, masks)
