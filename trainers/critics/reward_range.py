"""Whether a behavior has been paid anything that it could learn from."""

import math

from ..batches import Rollout
from ..state_keys import state_keys


class RewardRange:
    """Until two rewards differ, every policy is as good as any other, and advantages are noise."""

    STATE = state_keys("low", "high")

    def __init__(self) -> None:
        self.low, self.high = math.inf, -math.inf

    @property
    def has_varied(self) -> bool:
        return self.low < self.high

    def is_perfect(self, rollout: Rollout) -> bool:
        """Whether every step earned the same, and at least the top of the range."""
        low, high = rollout.reward_range()
        return low == high >= self.high

    def update(self, rollout: Rollout) -> bool:
        """Returns `has_varied`. Rollouts are not compared, since each may have its own scale."""
        if not self.has_varied:
            self.low, self.high = rollout.reward_range()
        return self.has_varied
