"""A game with Atari's observations that costs almost nothing, so that the trainer is timed."""

from typing import Any

import gymnasium
import numpy as np

SIDE, STACK, BLOCK = 84, 4, 4  # pixels, frames and pixels
CELLS = SIDE // BLOCK


class Catch(gymnasium.Env[np.ndarray, np.int64]):
    """Move a paddle under a falling ball. The channels are the last four frames."""

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, STACK), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self._column = int(self.np_random.integers(CELLS))
        self._paddles = [CELLS // 2]  # one for each row that the ball has been in
        return self._picture(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, Any]:
        self._paddles.append(min(max(self._paddles[-1] + int(action) - 1, 0), CELLS - 1))
        landed = len(self._paddles) == CELLS
        caught = landed and self._paddles[-1] == self._column
        return self._picture(), float(caught), landed, False, {}

    def _picture(self) -> np.ndarray:
        cells = np.full((CELLS, BLOCK, CELLS, BLOCK, STACK), 64, np.uint8)
        for channel, (row, paddle) in enumerate([*enumerate(self._paddles)][-STACK:]):
            cells[row, :, self._column, :, channel] = cells[-1, :, paddle, :, channel] = 255
        return cells.reshape(SIDE, SIDE, STACK)
