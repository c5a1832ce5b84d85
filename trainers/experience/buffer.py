"""From what an environment pays to what is learned from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np

from ..contract import Step

if TYPE_CHECKING:
    from ..batches import Rollout
    from ..settings import Learning


class RewardTransform(Protocol):
    def reward(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        """The rollout with other rewards."""


def earned(step: Step) -> np.ndarray:
    """What scores, ratings and recordings count: an agent's own reward, plus its group's."""
    return step.rewards if step.group_rewards is None else step.rewards + step.group_rewards


def learned_from(
    step: Step, settings: Learning, limit: float | None, rewards: np.ndarray | None = None
) -> np.ndarray:
    """Any `rewards` stand in for the step's own."""
    rewards = step.rewards if rewards is None else rewards
    if step.group_rewards is not None:
        rewards = rewards + settings.group_reward * step.group_rewards
    if limit:
        rewards = np.minimum(np.maximum(rewards, -limit), limit)
    if step.shaping is not None:
        rewards = rewards + settings.shaping * step.shaping
    return rewards if settings.reward_scale == 1 else settings.reward_scale * rewards
