"""For BipedalWalker's long run: an added cost of torque in training, and a count of falls."""

from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from torch import Tensor

from trainers.batches import Rollout

TORQUE_COST = 0.028  # the task's own, for each unit of action
FALL_REWARD = -100


class Effort:
    """Three and a half times the task's cost of torque again, phased in once there is a gait.

    Every finished episode earns the same for its distance, so scores differ only in this cost. A
    discounted return instead pays for speed, and the cost is a seventh of that.
    """

    def __init__(self, *_: object) -> None:
        pass

    def bonus(self, rollout: Rollout, metrics: dict[str, float]) -> Tensor:
        weight = float(np.interp(rollout.progress, [0.3, 0.55], [0, 3.5]))
        return -weight * TORQUE_COST * rollout.choices.clamp(-1, 1).abs().sum(1)


class CountFalls(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The unchanged task, with `fell` in the info of an episode's last step."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("BipedalWalker-v3"))

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            info = {**info, "fell": float(reward == FALL_REWARD)}
        return observation, reward, terminated, truncated, info
