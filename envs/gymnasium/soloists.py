"""A batch from copies that have one agent each."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..batch import Array, Step
from .copy import Copy


class Soloists:
    """Gymnasium's auto-reset modes differ between versions, so finished copies restart here."""

    def __init__(self, copies: Mapping[int, Copy]) -> None:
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
