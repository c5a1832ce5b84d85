"""A maze with dead ends, whose only reward is 60 steps from the start."""

from typing import Any

import gymnasium
import numpy as np

LAYOUT = (
    "S..#.....#.....#.....",
    "##.#.###.#.#.#.#.###.",
    "...#.#...#.#.#.#.#...",
    ".###.#.###.#.#.#.#.##",
    ".....#.....#.#...#..G",
    "##.###.#####.########",
    "...#.......#......###",
)
TIME_LIMIT = 120
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
_CELLS = [(y, x) for y, row in enumerate(LAYOUT) for x, mark in enumerate(row) if mark != "#"]
_INDICES = {cell: number for number, cell in enumerate(_CELLS)}
_OBSERVATIONS = np.eye(len(_CELLS), dtype=np.float32)


class Maze(gymnasium.Env[np.ndarray, Any]):
    """The agent sees which cell it is in, one-hot."""

    observation_space = gymnasium.spaces.Box(0, 1, (len(_CELLS),))
    action_space = gymnasium.spaces.Discrete(len(_MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.cell, self.steps = (0, 0), 0
        return _OBSERVATIONS[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        (y, x), (down, right) = self.cell, _MOVES[action]
        if (y + down, x + right) in _INDICES:
            y, x = self.cell = y + down, x + right
        self.steps += 1
        arrived = LAYOUT[y][x] == "G"
        return _OBSERVATIONS[_INDICES[y, x]], float(arrived), arrived, self.steps >= TIME_LIMIT, {}
