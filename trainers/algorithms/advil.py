"""Adversarial value-moment imitation (Swamy et al. 2021, arXiv 2103.03236).

The defaults are those of the authors' code, pillbox, but with smaller networks and minibatches, and
no orthogonal regularizer. The learning rates anneal, so they start at twice the authors' own.

The authors also penalize a slope under `SLOPE`. This does not, so that a slope can change its sign.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import OfflineBatch, Transitions, one_hot_actions
from ..contract import UserError
from ..experience.offline import OfflineBuffer
from ..networks.discriminator import Discriminator
from ..optim.adam import CRITIC_METRICS
from ..policies.policy import Policy
from ..setting_fields import setting
from ..settings import CriticLayers, Offline
from ..settings.networks import Activation
from .base import Adam, Algorithm, Metrics, Spec, compilable, state_keys

SLOPE = 0.4  # the largest norm of the critic's gradient that goes unpenalized


class AdVIL(Algorithm):
    """Offline imitation by adversarial value-moment matching (Swamy et al. 2021)."""

    @dataclass(frozen=True)
    class Settings(CriticLayers, Offline):
        activation: Activation | None = "relu"
        lr: float = 1.6e-5
        betas: tuple[float, float] = (0.5, 0.999)
        anneal: bool = True
        critic_lr: float = setting(1.6e-3, "The critic's learning rate")
        penalty: float = setting(10.0, "Weight of the critic's gradient penalty")
        gap_weight: float = setting(0.2, "Weight of the squared error from the expert's action")
        DEFAULT_UPDATES = 100_000

    Buffer = OfflineBuffer
    STATE = state_keys("generator", "policy", "discriminator", "optimizer", "critic_optimizer")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        if settings.rnn:
            raise UserError("advil's critic has no memory. Leave out -r, or choose -a bc.")
        self.settings, self.generator = settings, generator
        self.policy = Policy(spec, settings, generator)
        self.discriminator = Discriminator(
            spec, settings.for_critics(), spec.one_hot_width, generator, 1, settings.activation
        )
        self.optimizer = Adam(self.policy, self.actor_loss, settings)
        self.critic_optimizer = Adam(self.discriminator, self.critic_loss, settings)

    def update(self, offline: OfflineBatch, progress: float) -> Metrics:
        batch, settings = offline.transitions, self.settings
        critic_lr = settings.critic_lr * settings.annealing(progress, "critic_lr")
        mix = torch.rand(len(batch.choices), 1, generator=self.generator).to(self.policy.device)
        gap = self.critic_optimizer.step((batch, mix), critic_lr)
        error = self.optimizer.step((batch,), lr := settings.lr * settings.annealing(progress))
        losses = self.critic_optimizer.metrics(*CRITIC_METRICS) | self.optimizer.metrics()
        return {"lr": lr, "gap": gap, "error": error, **losses}

    @compilable
    def critic_loss(self, batch: Transitions, mix: Tensor) -> tuple[Tensor, Tensor]:
        """Maximizes E[f(s, pi(s)) - f(s, a)], with a gradient penalty between the two actions."""
        with torch.no_grad():
            own, expert = self._actions(batch)
        gap = (self._cost(batch, own) - self._cost(batch, expert)).mean()
        interpolated = batch.inputs.extended(own.lerp(expert, mix))
        _, squared_slopes = self.discriminator.with_gradient_penalty(interpolated)
        penalties = ((squared_slopes + 1e-12).sqrt() - SLOPE).relu().square()
        return self.settings.penalty * penalties.mean() - gap, gap

    @compilable
    def actor_loss(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """E[f(s, pi(s))] plus a weighted squared error from the expert's action, and that error."""
        own, expert = self._actions(batch)
        error = (own - expert).square().mean()
        return self._cost(batch, own).mean() + self.settings.gap_weight * error, error

    def _actions(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        own = self.policy.distribution(batch.inputs, batch.masks).mean_action()
        return own, one_hot_actions(batch.choices, self.policy.spec)

    def _cost(self, batch: Transitions, actions: Tensor) -> Tensor:
        costs: Tensor = self.discriminator(batch.inputs.extended(actions))
        return costs
