"""A history of each copy's observations, as `frame_stack` gives on a Gymnasium task."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...batch import Array, Step
from ...errors import UserError
from ...preprocessing import MAX_VALUES
from .env import Recipe, TaskEnv


class StackedTaskEnv(TaskEnv):
    """Each observation is [copies, frames, ...], newest last. An episode's first one fills it."""

    def __init__(self, recipe: Recipe, copies: int = 16, seed: int = 0) -> None:
        super().__init__(recipe, copies, seed)
        self._frames, self._stacks = recipe.frame_stack, dict[str, Array]()
        [(behavior, spec)] = self.specs.items()
        if spec.width * self._frames > MAX_VALUES:
            self.close()
            problem = f"An observation would have over {MAX_VALUES:,} values."
            raise UserError(f"{problem} Lower frame_stack.")
        sensors = {
            key: replace(sensor, shape=(self._frames, *sensor.shape))
            for key, sensor in spec.observations.items()
        }
        self.specs = {behavior: replace(spec, observations=sensors)}

    def reset(self) -> Mapping[str, Step]:
        [(behavior, step)] = super().reset().items()
        observed = step.observations
        self._stacks = {key: observed[key][:, None].repeat(self._frames, 1) for key in observed}
        return {behavior: replace(step, observations=dict(self._stacks))}

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        [(behavior, step)] = super().step(actions).items()
        ended, observed = step.slots[: len(step.terminated)], {}
        for key, rows in step.observations.items():
            stacks = np.concatenate((self._stacks[key][step.slots, 1:], rows[:, None]), 1)
            observed[key], self._stacks[key] = stacks, stacks[len(ended) :]
            self._stacks[key][ended] = rows[len(ended) + ended, None]
        return {behavior: replace(step, observations=observed)}

    def snapshot(self) -> dict[str, Any]:
        return {**super().snapshot(), "stacks": dict(self._stacks)}

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        self._stacks = dict(snapshot.get("stacks", {}))
        return bool(self._stacks) and super().rewind(snapshot)
