"""Soft Q-learning for discrete actions, with twin critics as in SAC (arXiv 1812.05905)."""

import torch
from torch import Tensor, nn

from ..batches import Transitions
from ..contract import Spec
from ..optim.adam import Adam
from ..optim.target import TargetNetwork
from ..policies.q_policy import Noise, of_choice
from ..state_keys import state_keys
from .sql import SoftQ


class MaxSQN(SoftQ):
    """Twins step toward the smaller of their best next values, plus alpha times entropy."""

    STATE = state_keys("twin", "twin_target")

    def __init__(self, spec: Spec, settings: SoftQ.Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.twin = self.Policy(spec, settings, generator)
        self.twin_target = TargetNetwork(self.twin)
        self.optimizer = Adam(nn.ModuleList([self.policy, self.twin]), self.loss, settings)

    def update(self, batch: Transitions, progress: float) -> dict[str, float | Tensor]:
        metrics = super().update(batch, progress)
        if self.optimizer.steps % self.settings.target_period == 0:
            self.twin_target.follow(1)
        return metrics

    def loss(self, batch: Transitions, noise: Noise, next_noise: Noise) -> tuple[Tensor, Tensor]:
        twins = (it.returns(batch.inputs, noise) for it in (self.policy, self.twin))
        predicted = torch.cat([of_choice(it, batch.choices) for it in twins], 2)
        with torch.no_grad():
            future = self.future(batch, next_noise).expand_as(predicted)
        losses, errors = self.compare(predicted, future, batch, noise)
        return batch.mean(losses), errors

    def future(self, batch: Transitions, noise: Noise) -> Tensor:
        alpha, legal = self.settings.alpha, self.policy.branches.legal
        first, second = (
            it.module.returns(batch.next_inputs, noise).squeeze(3)
            for it in (self.target, self.twin_target)
        )
        best = torch.minimum(*(legal(it, batch.next_masks).amax(2) for it in (first, second)))
        log_shares = legal(first / alpha, batch.next_masks).log_softmax(2)
        return (best - alpha * (log_shares.exp() * log_shares).sum(2))[:, :, None]
