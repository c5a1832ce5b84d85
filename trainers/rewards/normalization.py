"""Reward normalization, as Engstrom et al. describe it (arXiv 2005.12729, appendix A.2)."""

import dataclasses

import torch

from ..batches import Rollout
from ..experience.returns import discounted_sums
from ..networks.normalizer import Normalizer
from ..policies.policy import Policy
from ..settings import OnPolicy
from ..state_keys import state_keys


class RewardNormalizer:
    """Divides by the running standard deviation of returns. The mean stays: it rewards survival."""

    STATE = state_keys("returns")

    def __init__(
        self, policy: Policy, settings: OnPolicy, generator: torch.Generator, expert: object
    ) -> None:
        self._settings = settings
        self.returns = Normalizer(1)

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        gamma = self._settings.gamma
        self.returns.update(discounted_sums(rollout.rewards, rollout.next, gamma)[:, None])
        # If all returns are alike they have no variance, so their size stands in for it.
        std = self.returns.variance.maximum(0.01 * self.returns.mean.square()).sqrt().float()
        metrics["reward_spread"] = std.item()
        return dataclasses.replace(rollout, rewards=rollout.rewards / std.clamp_min(1e-30))
