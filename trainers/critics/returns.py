"""What a critic keeps of the rewards and returns that it has seen."""

import math

import torch
from torch import Tensor

from ..batches import Rollout
from ..networks.normalizer import Normalizer
from ..state_keys import state_keys

_MAX_LOG = 15.0  # so that no output of a critic overflows


class ReturnNormalizer(Normalizer):
    """Standardizes returns G [N, heads], or if it `compresses` them, scale * asinh(G / scale).

    That is linear for typical returns, and logarithmic for those of a rare, large bonus, which
    would otherwise leave the critic no precision for the rest (Pohlen et al. 2018, 1805.11593).
    """

    scale: Tensor  # twice the largest median return so far, or 0 for no compression

    def __init__(self, heads: int, compresses: bool) -> None:
        super().__init__(heads)
        self._compresses = compresses
        self.register_buffer("scale", torch.zeros(()))

    def start(self, rewards: Tensor, returns: Tensor) -> None:
        """Only a new critic starts to compress, since that changes what its outputs mean.

        Where most steps pay nothing, there is no smaller reward for a bonus to hide.
        """
        if self._compresses and not self.count and rewards.abs().median():
            self.scale.copy_(2 * returns.abs().median())

    def update(self, rows: Tensor) -> None:
        if self.scale:
            self.scale.clamp_(min=2 * rows.sum(1).abs().median())
        super().update(self._compressed(rows))

    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(self._compressed(rows))

    def denormalize(self, normalized: Tensor) -> Tensor:
        values, scale = super().denormalize(normalized), self.scale
        return scale * (values / scale).clamp(-_MAX_LOG, _MAX_LOG).sinh() if scale else values

    def slope(self, values: Tensor) -> Tensor | float:
        """The compression's derivative at these values, as a weight for their states' advantages.

        A weight that depends only on the state leaves the best action in that state the same.
        """
        return (1 + (values / self.scale).square()).rsqrt() if self.scale else 1.0

    def _compressed(self, returns: Tensor) -> Tensor:
        return self.scale * (returns / self.scale).asinh() if self.scale else returns


class RewardRange:
    """Until two rewards differ, every policy is as good as any other, and advantages are noise."""

    STATE = state_keys("low", "high")

    def __init__(self) -> None:
        self.low, self.high = math.inf, -math.inf

    @property
    def has_varied(self) -> bool:
        return self.low < self.high

    def update(self, rollout: Rollout) -> None:
        if not self.has_varied:
            low, high = rollout.reward_range()
            self.low, self.high = min(self.low, low), max(self.high, high)
