"""Normalizing rewards, as Engstrom et al. describe it (arXiv 2005.12729, appendix A.2)."""

import dataclasses

from ..batches import Rollout
from ..experience.returns import discounted_sums
from ..networks.normalizer import Normalizer
from ..state_keys import state_keys


class RewardNormalizer:
    """Divides by the running spread of discounted sums. The mean stays, as it values survival."""

    STATE = state_keys("sums")

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self.sums = Normalizer(1)

    def reward(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        self.sums.observe(discounted_sums(rollout.rewards, rollout.next, self._gamma)[:, None])
        # Sums that are all alike have no spread, so their size stands in for it.
        spread = self.sums.variance.maximum(0.01 * self.sums.mean.square()).sqrt().float()
        metrics["reward_spread"] = spread.item()
        return dataclasses.replace(rollout, rewards=rollout.rewards / spread.clamp_min(1e-30))
