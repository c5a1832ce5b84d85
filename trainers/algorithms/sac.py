"""Soft actor-critic, with a learned temperature (Haarnoja et al. 2018, arXiv 1812.05905)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..batches import Inputs, Transitions
from ..policies.actor_critic import SampledAction, SquashedGaussianPolicy
from ..setting_fields import TINY, fixed, setting
from ..settings import ActorCritic, SignalDiscounts
from ..settings.networks import Activation
from .base import Adam, Metrics, OffPolicyActorCritic, Spec, compilable, state_keys


class SAC(OffPolicyActorCritic):
    """Soft actor-critic with twin critics and a learned temperature (Haarnoja et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(SignalDiscounts, ActorCritic):
        activation: Activation | None = "normalized_relu"
        anneal: bool = True
        n_step: int = 3
        tau: float = 0.02
        alpha: float = setting(0.02, "Initial temperature", TINY)
        tune_alpha: bool = setting(True, "Tune the temperature toward the target entropy")
        target_entropy: float = setting(-1.0, "Target entropy per continuous action", -20, 0.69)
        discrete_entropy: float = setting(
            0.3, "Target entropy of discrete actions, as a fraction of the maximum", 0, 1
        )
        actor_period: int = fixed(1)

        def constant_settings(self) -> set[str]:
            return super().constant_settings() | ({"alpha"} if self.tune_alpha else set())

        def in_reward_units(self) -> set[str]:
            return set() if self.tune_alpha else {"alpha"}

    Policy = SquashedGaussianPolicy
    CRITICS = 2
    STATE = state_keys("temperature_optimizer", temperature="log_alpha", target="critic_target")
    settings: Settings
    policy: SquashedGaussianPolicy

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.log_alpha = nn.ParameterList([torch.tensor(math.log(settings.alpha))])
        self.temperature_optimizer = Adam(self.log_alpha, self.temperature_loss, settings)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        (lr, critic_lr), rows = self.settings.rates(progress), len(batch.rewards)
        next_noise, noise = (self.policy.noise(rows, self.generator) for _ in range(2))
        metrics = self.update_critics(batch, next_noise, critic_lr)
        if self.critic_optimizer.steps % self.settings.actor_period == 0:
            metrics |= self.update_actor(batch, noise, lr)
        self.critic_target.update(self.settings.tau)
        return {"lr": lr, **metrics}

    def update_actor(self, batch: Transitions, noise: Tensor, lr: float) -> Metrics:
        metrics: Metrics = {}
        entropy, target_entropy = self.optimizer.step((batch, noise), lr)
        if self.settings.tune_alpha:
            metrics["alpha_loss"] = self.temperature_optimizer.step((entropy - target_entropy,), lr)
        return metrics | {"entropy": entropy, "alpha": self.alpha(), **self.optimizer.metrics()}

    def td_target(self, batch: Transitions, noise: Tensor) -> Tensor:
        """r + gamma V(s'), [B], by the target critics (eqs. 3 and 5)."""
        sample = self.policy.sample(batch.next_inputs, batch.next_masks, noise)
        next_values = self.soft_value(self.critic_target.module, batch.next_inputs, sample)
        return batch.rewards + batch.discounts * next_values

    @compilable
    def actor_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        """-V(s) for a reparameterized sample (eq. 9), and the mean entropy with its target."""
        settings, sample = self.settings, self.policy.sample(batch.inputs, batch.masks, noise)
        target = settings.discrete_entropy * self.policy.max_discrete_entropy(batch.masks)
        target = target + settings.target_entropy * self.policy.spec.continuous
        entropies = torch.stack([batch.mean(sample.entropy().detach()), batch.mean(target)])
        loss = -batch.mean(self.soft_value(self.critics, batch.inputs, sample))
        return loss, entropies / batch.weights.mean()

    @compilable
    def temperature_loss(self, excess_entropy: Tensor) -> Tensor:
        """Equation 18, in log alpha, which keeps the temperature positive."""
        return torch.mul(self.log_alpha[0], excess_entropy)

    def soft_value(self, critics: nn.Module, inputs: Inputs, sample: SampledAction) -> Tensor:
        """V(s) = min_i Q_i(s, a) - alpha log pi(a | s), [B]."""
        q = critics(inputs, sample.action).amin(0)
        return torch.addcmul(q, self.alpha(), self.entropy_bonus(sample))

    def entropy_bonus(self, sample: SampledAction) -> Tensor:
        return sample.entropy()

    def alpha(self) -> Tensor:
        if not self.settings.tune_alpha:
            return torch.scalar_tensor(self.settings.alpha, device=self.policy.device)
        return torch.exp(self.log_alpha[0].detach())
