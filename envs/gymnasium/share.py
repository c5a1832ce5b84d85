"""The copies that one process steps, one after another."""

from collections.abc import Mapping

import numpy as np

from ..batch import Array, Step
from .copy import Copy, Recipe


class Share:
    """Gymnasium's auto-reset modes differ between versions, so finished copies restart here."""

    def __init__(self, recipe: Recipe, seeds: Mapping[int, int]) -> None:
        """Build a copy for each slot in `seeds`. The one in slot 0 can be drawn."""
        self._slots = list(seeds)
        self.copies: list[Copy] = []
        try:
            for slot, seed in seeds.items():
                self.copies.append(Copy(recipe, seed, drawable=slot == 0))
        except BaseException:
            self.close()
            raise
        self.spaces = self.copies[0].spaces

    def reset(self) -> Step:
        observations = [copy.reset() for copy in self.copies]
        return self._report(self._slots, observations, [0.0] * len(observations), [])

    def step(self, actions: Array) -> Step:
        observations, rewards = [], []
        ended, last_observations, last_rewards, terminations = [], [], [], []
        spelt = self.spaces.spell_actions(actions)
        for slot, copy, action in zip(self._slots, self.copies, spelt, strict=True):
            observation, reward, terminated, truncated = copy.step(action)
            if terminated or truncated:
                ended.append(slot)
                last_observations.append(observation)
                last_rewards.append(reward)
                terminations.append(terminated)
                observation, reward = copy.reset(), 0.0
            observations.append(observation)
            rewards.append(reward)
        return self._report(
            ended + self._slots,
            last_observations + observations,
            last_rewards + rewards,
            terminations,
        )

    def close(self) -> None:
        while self.copies:
            self.copies.pop().close()

    def _report(
        self, slots: list[int], rows: list[list[Array]], rewards: list[float], flags: list[bool]
    ) -> Step:
        return Step(
            np.array(slots, np.int64),
            self.spaces.stack(rows),
            np.array(rewards, np.float32),
            np.array(flags, bool),
        )
