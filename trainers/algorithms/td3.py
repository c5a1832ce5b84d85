"""Twin delayed DDPG (Fujimoto et al. 2018, arXiv 1802.09477)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Transitions
from ..critics.action_value import td_loss
from ..optim.compile import compilable
from ..setting_fields import setting
from .base import Metrics
from .ddpg import DDPG


class TD3(DDPG):
    """DDPG with twin critics, target smoothing and delayed actor updates (Fujimoto et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(DDPG.Settings):
        target_noise: float = setting(0.2, "Spread of the noise on a target's action")
        target_noise_clip: float = setting(0.5, "That noise is cut to this size")
        actor_period: int = setting(2, "Updates for each of the actor's steps", 1)

    settings: Settings
    CRITICS = 2

    def update(self, batch: Transitions, progress: float) -> Metrics:
        lr, critic_lr = self.settings.rates(progress)
        shape = len(batch.rewards), self.policy.spec.continuous
        noise = self.policy.normal(*shape, generator=self.generator)
        errors = self.critic_optimizer.step((batch, noise), critic_lr)
        if self.critic_optimizer.steps % self.settings.actor_period == 0:
            self.improve(batch, lr)
        return {"lr": lr, "error": errors}

    @compilable
    def critic_loss(self, batch: Transitions, *noise: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            action = self.next_action(batch)
            action = action._replace(values=self.smoothed(action.values, *noise))
            future = self.critic_target.module(batch.next_inputs, action).amin(0)
        values = self.critics(batch.inputs, self.policy.stored_action(batch.choices))
        return td_loss(values, batch.rewards + batch.discounts * future, batch)

    def smoothed(self, values: Tensor, noise: Tensor) -> Tensor:
        """Equation 14, from standard normal `noise`."""
        limit = self.settings.target_noise_clip
        return (values + (self.settings.target_noise * noise).clamp(-limit, limit)).clamp(-1, 1)
