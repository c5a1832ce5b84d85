"""A point in a U-shaped maze, laid out as the Ant Maze of Nachum et al. 2018 (arXiv 1805.08296).

T . .      It starts at S. In training it is shown a target anywhere in the square, and each
# # .      step costs the distance to that. With `test`, the target is T, where arriving pays 1
S . .      and ends the episode, so the mean return is the fraction of episodes that get there.
"""

import math
from typing import Any

import gymnasium
import numpy as np

LOW, HIGH = -4.0, 20.0  # of both coordinates; a cell is 8 wide
TEST_TARGET, GOAL_RADIUS = (0.0, 16.0), 4.0
TIME_LIMIT = 100
_RESPONSE = 0.3  # the fraction of the gap to the wanted velocity that a step closes


class Bend(gymnasium.Env[np.ndarray, np.ndarray]):
    """It sees its position, its velocity and the target, and chooses the velocity that it wants."""

    observation_space = gymnasium.spaces.Box(LOW, HIGH, (6,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, test: bool = False) -> None:
        self.test = test

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-2, 2, 2).tolist()
        self.target = TEST_TARGET if self.test else self.np_random.uniform(LOW, HIGH, 2).tolist()
        self.velocity, self.steps = [0.0, 0.0], 0
        return self._observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Any]:
        for axis, wanted in enumerate(action.tolist()):  # one at a time, so it slides along walls
            self.velocity[axis] += _RESPONSE * (wanted - self.velocity[axis])
            moved = [*self.position]
            moved[axis] += self.velocity[axis]
            if _is_open(*moved):
                self.position = moved
            else:
                self.velocity[axis] = 0.0
        self.steps += 1
        distance = math.dist(self.position, self.target)
        arrived = self.test and distance < GOAL_RADIUS
        reward = float(arrived) if self.test else -distance
        return self._observation(), reward, arrived, self.steps >= TIME_LIMIT, {}

    def _observation(self) -> np.ndarray:
        return np.array([*self.position, *self.velocity, *self.target], np.float32)


def _is_open(x: float, y: float) -> bool:
    return LOW < x < HIGH and LOW < y < HIGH and not (x < 12 and 4 < y < 12)
