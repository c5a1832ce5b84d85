"""Soft actor-critic, with a learned temperature (Haarnoja et al. 2018, arXiv 1812.05905)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..batches import Inputs, Transitions
from ..contract import Spec
from ..critics.action_value import ActionCritics, td_loss
from ..experience.replay import ReplayBuffer
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..optim.target import TargetNetwork
from ..policies.actor_critic import SampledAction, SquashedGaussianPolicy
from ..setting_fields import TINY, setting
from ..settings import ActorCritic
from ..state_keys import state_keys
from .base import Algorithm, Metrics


class SAC(Algorithm):
    """Soft actor-critic with twin critics and a learned temperature (Haarnoja et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(ActorCritic):
        alpha: float = setting(0.2, "The temperature at first: reward for a nat of entropy", TINY)
        tune_alpha: bool = setting(True, "Move the temperature to hold the entropy at its target")
        target_entropy: float = setting(-1.0, "For each continuous action", -20, 0.69)
        discrete_entropy: float = setting(
            0.3, "The target for choices, as a share of the most", 0, 1
        )

    Policy = SquashedGaussianPolicy
    Buffer = ReplayBuffer
    STATE = state_keys(
        "generator",
        "policy",
        "critics",
        "target",
        "temperature",
        "optimizer",
        "critic_optimizer",
        "temperature_optimizer",
    )
    policy: SquashedGaussianPolicy

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = SquashedGaussianPolicy(spec, settings, generator)
        self.critics = ActionCritics(self.policy, settings, generator, count=2)
        self.target: TargetNetwork[nn.Module] = TargetNetwork(self.critics)
        self.temperature = nn.ParameterList([torch.tensor(math.log(settings.alpha))])  # its log
        self.optimizer = Adam(self.policy.network.without_encoders(), self.loss, settings)
        self.critic_optimizer = Adam(self.critics, self.critic_loss, settings)
        self.temperature_optimizer = Adam(self.temperature, self.temperature_loss, settings)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        lr, critic_lr = self.settings.rates(progress)
        errors = self.critic_optimizer.step((batch, self.noise(batch)), critic_lr)
        entropy, wanted = self.optimizer.step((batch, self.noise(batch)), lr)
        if self.settings.tune_alpha:
            self.temperature_optimizer.step((entropy - wanted,), lr)
        self.target.update(self.settings.tau)
        return {"lr": lr, "error": errors, "entropy": entropy, "alpha": self.alpha()}

    @compilable
    def critic_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Equations 3 and 5."""
        with torch.no_grad():
            draw = self.policy.sample(batch.next_inputs, batch.next_masks, noise)
            future = self.soft_value(self.target.module, batch.next_inputs, draw)
        values = self.critics(batch.inputs, self.policy.stored_action(batch.choices))
        return td_loss(values, batch.rewards + batch.discounts * future, batch)

    @compilable
    def loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 9, and the entropy with its target."""
        settings, draw = self.settings, self.policy.sample(batch.inputs, batch.masks, noise)
        wanted = settings.discrete_entropy * self.policy.max_discrete_entropy(batch.masks)
        wanted = wanted + settings.target_entropy * self.policy.spec.continuous
        entropies = torch.stack([batch.mean(draw.entropy().detach()), batch.mean(wanted)])
        loss = -batch.mean(self.soft_value(self.critics, batch.inputs, draw))
        return loss, entropies / batch.weights.mean()

    @compilable
    def temperature_loss(self, excess: Tensor) -> Tensor:
        """Equation 18, in the temperature's log, which keeps it positive."""
        return torch.mul(self.temperature[0], excess)

    def soft_value(self, critics: nn.Module, inputs: Inputs, draw: SampledAction) -> Tensor:
        return torch.addcmul(critics(inputs, draw.action).amin(0), self.alpha(), self.bonus(draw))

    def bonus(self, draw: SampledAction) -> Tensor:
        return draw.entropy()

    def alpha(self) -> Tensor:
        if not self.settings.tune_alpha:
            return torch.scalar_tensor(self.settings.alpha, device=self.policy.device)
        return torch.exp(self.temperature[0].detach())

    def noise(self, batch: Transitions) -> Tensor:
        return self.policy.noise(len(batch.rewards), self.generator)
