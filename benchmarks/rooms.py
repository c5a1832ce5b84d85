"""Four rooms (Sutton et al. 1999, section 2), whose only reward is in the east hallway."""

from typing import Any

import gymnasium
import numpy as np

LAYOUT = (
    "#############",
    "#.....#.....#",
    "#.....#.....#",
    "#...........#",
    "#.....#.....#",
    "#.....#.....#",
    "##.####.....#",
    "#.....###G###",
    "#.....#.....#",
    "#.....#.....#",
    "#...........#",
    "#.....#.....#",
    "#############",
)
TIME_LIMIT = 60
SLIP = 1 / 3  # the chance of moving in one of the other three directions
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
_CELLS = [(y, x) for y, row in enumerate(LAYOUT) for x, mark in enumerate(row) if mark != "#"]
_STARTS = [(y, x) for y, x in _CELLS if LAYOUT[y][x] != "G"]
_INDICES = {cell: number for number, cell in enumerate(_CELLS)}
_OBSERVATIONS = np.eye(len(_CELLS), dtype=np.float32)


class Rooms(gymnasium.Env[np.ndarray, Any]):
    """The agent starts anywhere, and sees which cell it is in, one-hot."""

    observation_space = gymnasium.spaces.Box(0, 1, (len(_CELLS),))
    action_space = gymnasium.spaces.Discrete(len(_MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.cell, self.steps = _STARTS[self.np_random.integers(len(_STARTS))], 0
        return _OBSERVATIONS[_INDICES[self.cell]], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        if self.np_random.random() < SLIP:
            action = (action + self.np_random.integers(1, len(_MOVES))) % len(_MOVES)
        (y, x), (down, right) = self.cell, _MOVES[action]
        if (y + down, x + right) in _INDICES:
            y, x = self.cell = y + down, x + right
        self.steps += 1
        arrived = LAYOUT[y][x] == "G"
        return _OBSERVATIONS[_INDICES[y, x]], float(arrived), arrived, self.steps >= TIME_LIMIT, {}
