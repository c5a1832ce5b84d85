"""Primal-dual DDPG (Liang et al. 2018, arXiv 1802.06480)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Transitions
from ..contract import Spec
from ..critics.action_value import td_loss
from ..optim.compile import compilable
from ..policies.actor_critic import Action
from ..setting_fields import setting
from ..state_keys import state_keys
from .base import Metrics
from .ddpg import DDPG


class PrimalDual(DDPG):
    """Primal-dual DDPG, with a Lagrange multiplier on a cost constraint (Liang et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(DDPG.Settings):
        cost_budget: float = setting(1.0, "The discounted cost that is allowed", -math.inf)
        multiplier_lr: float = setting(1e-3, "The multiplier's step for each unit of excess")

    settings: Settings
    CRITICS = 2  # of reward, and of cost
    STATE = state_keys("multiplier")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.multiplier = torch.zeros(())

    def update(self, batch: Transitions, progress: float) -> Metrics:
        settings, (lr, critic_lr) = self.settings, self.settings.rates(progress)
        errors = self.critic_optimizer.step((batch,), critic_lr)
        _, cost = self.improve(batch, lr)
        rate = settings.multiplier_lr * settings.annealing(progress)
        self.multiplier.add_(cost - settings.cost_budget, alpha=rate).relu_()
        return {"lr": lr, "error": errors, "cost": cost, "multiplier": self.multiplier}

    @compilable
    def critic_loss(self, batch: Transitions, *noise: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            future = self.critic_target.module(batch.next_inputs, self.next_action(batch))
            wanted = torch.stack([batch.rewards, batch.costs]) + batch.discounts * future
        values = self.critics(batch.inputs, self.policy.stored_action(batch.choices))
        return td_loss(values, wanted, batch)

    def gain(self, batch: Transitions, action: Action) -> tuple[Tensor, Tensor]:
        values = self.critics(batch.inputs, action)
        return values[0] - self.multiplier * values[1], values
