"""The deterministic policy gradient (Silver et al. 2014), and DDPG (arXiv 1509.02971)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..batches import Transitions
from ..policies.actor_critic import Action, DeterministicPolicy
from ..setting_fields import fixed
from ..settings import DeterministicActorCritic, SignalDiscounts
from ..settings.networks import Activation
from .base import Metrics, OffPolicyActorCritic, Spec, TargetNetwork, compilable, state_keys

_LOGIT_PENALTY = 1e-3  # without it, a saturated softmax has no gradient left


class DDPG(OffPolicyActorCritic):
    """Deterministic policy gradient with replay and target networks (Lillicrap et al. 2016)."""

    @dataclass(frozen=True)
    class Settings(SignalDiscounts, DeterministicActorCritic):
        activation: Activation | None = "normalized_relu"
        anneal: bool = True

    Policy = DeterministicPolicy
    STATE = state_keys("critic_target", target="actor_target")
    policy: DeterministicPolicy

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.actor_target = TargetNetwork(self.policy.network, shared=self.policy.network.encoders)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        lr, critic_lr = self.settings.rates(progress)
        metrics = self.update_critics(batch, None, critic_lr)
        self.update_actor_and_targets(batch, lr)
        return {"lr": lr, **metrics, **self.optimizer.metrics()}

    def update_actor_and_targets(self, batch: Transitions, lr: float) -> Tensor:
        """Returns the mean value by each critic that `actor_objective` uses."""
        values = self.optimizer.step((batch, None), lr)
        self.actor_target.update(self.settings.tau)
        self.critic_target.update(self.settings.tau)
        return values

    def td_target(self, batch: Transitions, noise: Any) -> Tensor:
        """r + gamma Q'(s', mu'(s')), [1, B], where Q' and mu' are the target networks."""
        next_values: Tensor = self.critic_target.module(batch.next_inputs, self.next_action(batch))
        return batch.rewards + batch.discounts * next_values

    def next_action(self, batch: Transitions) -> Action:
        return self.policy.action(self.actor_target.module(batch.next_inputs), batch.next_masks)

    @compilable
    def actor_loss(self, batch: Transitions, noise: None) -> tuple[Tensor, Tensor]:
        outputs = self.policy.network(batch.inputs)
        objective, values = self.actor_objective(batch, self.policy.action(outputs, batch.masks))
        if self.policy.branches.count:
            penalty = self.policy.logits(outputs).square().sum((1, 2))
            objective = objective - _LOGIT_PENALTY * penalty
        return -batch.mean(objective), (batch.weights * values).sum(1) / batch.weights.sum()

    def actor_objective(self, batch: Transitions, action: Action) -> tuple[Tensor, Tensor]:
        """Q(s, mu(s)), [B], and the critics' values that it is computed from."""
        values = self.critics(batch.inputs, action, count=1)
        return values[0], values


class DPG(DDPG):
    """Deterministic policy gradient with replay and no target networks (Silver et al. 2014)."""

    @dataclass(frozen=True)
    class Settings(DDPG.Settings):
        tau: float = fixed(1.0)
