"""Soft Q-learning for discrete actions, with twin critics as in SAC (arXiv 1812.05905)."""

import torch
from torch import Tensor, nn

from ..batches import Transitions
from ..contract import Spec
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..optim.target import TargetNetwork
from ..policies.q_policy import Noise, gather_choices
from ..state_keys import state_keys
from .base import Metrics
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

    @compilable
    def loss(self, batch: Transitions, noise: Noise, next_noise: Noise) -> tuple[Tensor, Tensor]:
        twins = (it.returns(batch.inputs, noise) for it in (self.policy, self.twin))
        predicted = torch.cat([gather_choices(it, batch.choices) for it in twins], 2)
        with torch.no_grad():
            future = self.future(batch, next_noise).expand_as(predicted)
        losses, errors = self.compare(predicted, future, batch, noise)
        return batch.mean(losses), errors

    def future(self, batch: Transitions, noise: Noise) -> Tensor:
        alpha, masked = self.settings.alpha, self.policy.branches.masked
        first, second = (
            it.module.returns(batch.next_inputs, noise).squeeze(3)
            for it in (self.target, self.twin_target)
        )
        best = torch.minimum(*(masked(it, batch.next_masks).amax(2) for it in (first, second)))
        log_probs = masked(first / alpha, batch.next_masks).log_softmax(2)
        return (best - alpha * (log_probs.exp() * log_probs).sum(2))[:, :, None]
