"""Primal-dual DDPG (Liang et al. 2018, arXiv 1802.06480)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Transitions
from ..policies.actor_critic import Action
from ..setting_fields import setting
from ..settings import OneDiscount
from .base import Metrics, Spec, state_keys
from .ddpg import DDPG


class PrimalDualDDPG(DDPG):
    """Primal-dual DDPG, with a Lagrange multiplier on a cost constraint (Liang et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(OneDiscount, DDPG.Settings):
        cost_budget: float = setting(1.0, "Limit on the expected discounted cost", -math.inf)
        multiplier_lr: float = setting(1e-3, "Learning rate of the Lagrange multiplier")

    settings: Settings
    CRITICS = 2  # one for the reward and one for the cost
    STATE = state_keys("multiplier")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.multiplier = torch.zeros(())

    def update(self, batch: Transitions, progress: float) -> Metrics:
        settings, (lr, critic_lr) = self.settings, self.settings.rates(progress)
        metrics = self.update_critics(batch, None, critic_lr)
        _, cost = self.update_actor_and_targets(batch, lr)
        rate = settings.multiplier_lr * settings.annealing(progress, "multiplier_lr")
        self.multiplier.add_(cost - settings.cost_budget, alpha=rate).relu_()
        metrics |= {"cost": cost, "multiplier": self.multiplier}
        return {"lr": lr, **metrics, **self.optimizer.metrics()}

    def td_target(self, batch: Transitions, noise: None) -> Tensor:
        """DDPG's target for the reward and for the cost, [2, B]."""
        next_values: Tensor = self.critic_target.module(batch.next_inputs, self.next_action(batch))
        return torch.stack([batch.rewards, batch.costs]) + batch.discounts * next_values

    def actor_objective(self, batch: Transitions, action: Action) -> tuple[Tensor, Tensor]:
        """The Lagrangian Q_reward - multiplier * Q_cost, [B], and both values."""
        values = self.critics(batch.inputs, action)
        return values[0] - self.multiplier * values[1], values
