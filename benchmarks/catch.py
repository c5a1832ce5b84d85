"""A game with Atari's observations that costs almost nothing, so that the trainer is timed."""

from typing import Any

import gymnasium
import numpy as np


class Catch(gymnasium.Env[np.ndarray, np.int64]):
    """Move a paddle under a falling ball. The channels are the last `stack` frames."""

    def __init__(self, cells: int = 21, block: int = 4, stack: int = 4) -> None:
        """The image has so many `cells` a side, each `block` pixels wide."""
        self._cells, self._block, self._stack = cells, block, stack
        self._shape = cells * block, cells * block, stack
        self.observation_space = gymnasium.spaces.Box(0, 255, self._shape, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self._column = int(self.np_random.integers(self._cells))
        self._paddles = [self._cells // 2]  # one for each row that the ball has been in
        return self._picture(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, Any]:
        self._paddles.append(min(max(self._paddles[-1] + int(action) - 1, 0), self._cells - 1))
        landed = len(self._paddles) == self._cells
        caught = landed and self._paddles[-1] == self._column
        return self._picture(), float(caught), landed, False, {}

    def _picture(self) -> np.ndarray:
        cells = np.full((*(self._cells, self._block) * 2, self._stack), 64, np.uint8)
        for channel, (row, paddle) in enumerate([*enumerate(self._paddles)][-self._stack :]):
            cells[row, :, self._column, :, channel] = cells[-1, :, paddle, :, channel] = 255
        return cells.reshape(self._shape)
