"""Soft actor-critic as first published (Haarnoja et al. 2018, arXiv 1801.01290)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..batches import Transitions
from ..networks.network import hidden_layers
from ..settings import OneDiscount
from .base import Adam, Metrics, Spec, TargetNetwork, compilable, state_keys
from .sac import SAC


class SACV(SAC):
    """The original soft actor-critic, with a state-value network (Haarnoja et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(OneDiscount, SAC.Settings):
        tune_alpha: bool = False

    STATE = state_keys("value")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        encoder = self.critics.encoder
        head = hidden_layers(settings.for_critics(), encoder.width, 1, 1.0, generator)
        self.value = nn.Sequential(encoder, head)
        self.critic_target = TargetNetwork(self.value)
        both = nn.ModuleList([self.critics, self.value])
        self.critic_optimizer = Adam(both, self.critic_loss, settings)
        self._explained_variance = torch.zeros(())  # `critic_loss` writes to it

    def update(self, batch: Transitions, progress: float) -> Metrics:
        return super().update(batch, progress) | {"explained_variance": self._explained_variance}

    def td_target(self, batch: Transitions, noise: Tensor) -> Tensor:
        """r + gamma V(s'), [B], by the target value network."""
        next_values: Tensor = self.critic_target.module(batch.next_inputs).squeeze(1)
        return batch.rewards + batch.discounts * next_values

    @compilable
    def critic_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The loss of Q (eq. 7), plus the squared error of V from the soft value (eq. 5)."""
        with torch.no_grad():
            sample = self.policy.sample(batch.inputs, batch.masks, noise)
            soft_value = self.soft_value(self.critics, batch.inputs, sample)
        loss, errors = super().critic_loss(batch, noise)
        value_errors = self.value(batch.inputs).squeeze(1) - soft_value
        both = torch.stack([value_errors.detach(), soft_value])
        residual, total = _variances(both, batch.weights)
        self._explained_variance.copy_(1 - residual / (total + 1e-8))
        return loss + batch.mean(value_errors.square()), errors


def _variances(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted variance of each row of `values`, [K, B]. Padding has a weight of 0."""
    shares = weights / weights.sum()
    return (values - (values @ shares)[:, None]).square() @ shares
