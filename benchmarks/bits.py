"""Bit flipping (Andrychowicz et al. 2017, arXiv 1707.01495, section 3.1)."""

from typing import Any

import gymnasium
import numpy as np

Observation = dict[str, np.ndarray]


class Bits(gymnasium.Env[Observation, Any]):
    """An action flips a bit. A step costs 1 unless it reaches the goal, which ends the episode."""

    def __init__(self, bits: int = 20) -> None:
        self.bits, keys = bits, ("observation", "achieved_goal", "desired_goal")
        space = gymnasium.spaces.MultiBinary(bits)
        self.observation_space: Any = gymnasium.spaces.Dict(dict.fromkeys(keys, space))
        self.action_space = gymnasium.spaces.Discrete(bits)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Any]:
        super().reset(seed=seed)
        self.state = self.goal = self.np_random.integers(2, size=self.bits, dtype=np.int8)
        while np.array_equal(self.state, self.goal):
            self.goal = self.np_random.integers(2, size=self.bits, dtype=np.int8)
        self.steps = 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Any]:
        self.state[action] ^= 1
        self.steps += 1
        reward = self.compute_reward(self.state, self.goal, {})
        arrived = reward == 0
        return self._observe(), reward, arrived, self.steps >= self.bits, {"is_success": arrived}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, _: Any) -> float:
        return -float((achieved_goal != desired_goal).any())

    def _observe(self) -> Observation:
        state = self.state.copy()
        return {"observation": state, "achieved_goal": state, "desired_goal": self.goal}
