"""The T-maze (Bakker 2001): a sign at the start says which way to turn at the corridor's end."""

from typing import Any

import gymnasium
import numpy as np

LENGTH = 10


class TMaze(gymnasium.Env[np.ndarray, np.int64]):
    """The agent walks by itself, so only its last action counts. A guess earns 0.5 on average."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))  # the sign, and whether it must turn
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self._side, self._steps = int(self.np_random.integers(2)), 0
        return np.array([2 * self._side - 1, 0], np.float32), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, Any]:
        self._steps += 1
        seen, has_turned = np.array([0, self._steps == LENGTH], np.float32), self._steps > LENGTH
        return seen, float(has_turned and action == self._side), has_turned, False, {}
