"""Soft Q-learning for discrete actions, with twin critics as in SAC (arXiv 1812.05905)."""

import torch
from torch import Tensor, nn

from ..batches import Transitions
from ..policies.q_policy import Noise, gather_choices
from .base import Adam, Metrics, Spec, TargetNetwork, state_keys
from .sql import SoftQ


class MaxSQN(SoftQ):
    """Soft Q-learning with clipped double Q-networks, as in SAC (Haarnoja et al. 2018)."""

    STATE = state_keys("twin", "twin_target")

    def __init__(self, spec: Spec, settings: SoftQ.Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.twin = self.Policy(spec, settings, generator)
        self.twin_target = TargetNetwork(self.twin)
        self.optimizer = Adam(nn.ModuleList([self.policy, self.twin]), self.loss, settings)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        metrics = super().update(batch, progress)
        if self.optimizer.steps % self.settings.target_period == 0:
            self.twin_target.update(1)
        return metrics

    def values(self, batch: Transitions, noise: Noise) -> Tensor:
        """Each twin's Q(s, a), [B, D, 2]."""
        twins = (network.returns(batch.inputs, noise) for network in (self.policy, self.twin))
        return torch.cat([gather_choices(returns, batch.choices) for returns in twins], 2)

    def next_values(self, batch: Transitions, noise: Noise) -> Tensor:
        """min_i max_a Q_i(s', a) + alpha H(pi(s')), the same for both twins: [B, D, 2]."""
        alpha, masked = self.settings.alpha, self.policy.branches.masked
        first = self.target.module.returns(batch.next_inputs, noise).squeeze(3)
        second = self.twin_target.module.returns(batch.next_inputs, noise).squeeze(3)
        best = torch.minimum(*(masked(q, batch.next_masks).amax(2) for q in (first, second)))
        log_probs = masked(first / alpha, batch.next_masks).log_softmax(2)
        return (best - alpha * (log_probs.exp() * log_probs).sum(2))[:, :, None].expand(-1, -1, 2)
