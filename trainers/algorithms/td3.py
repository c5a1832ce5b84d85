"""Twin delayed DDPG (Fujimoto et al. 2018, arXiv 1802.09477)."""

from dataclasses import dataclass

from torch import Tensor

from ..batches import Transitions
from ..setting_fields import setting
from .base import Metrics
from .ddpg import DDPG


class TD3(DDPG):
    """DDPG with twin critics, target smoothing and delayed actor updates (Fujimoto et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(DDPG.Settings):
        target_noise: float = setting(0.2, "Std of the target policy smoothing noise")
        target_noise_clip: float = setting(0.5, "Clip the smoothing noise to this magnitude")
        actor_period: int = setting(2, "Critic updates per actor update (policy delay)", 1)

    settings: Settings
    CRITICS = 2

    def update(self, batch: Transitions, progress: float) -> Metrics:
        lr, critic_lr = self.settings.rates(progress)
        shape = len(batch.rewards), self.policy.spec.continuous
        noise = self.policy.normal(*shape, generator=self.generator)
        metrics = self.update_critics(batch, noise, critic_lr)
        if self.critic_optimizer.steps % self.settings.actor_period == 0:
            self.update_actor_and_targets(batch, lr)
            metrics |= self.optimizer.metrics()
        return {"lr": lr, **metrics}

    def td_target(self, batch: Transitions, noise: Tensor) -> Tensor:
        """Clipped double Q-learning: r + gamma min_i Q'_i(s', mu'(s') + noise), [B]."""
        action = self.next_action(batch)
        action = action._replace(values=smoothed(action.values, noise, self.settings))
        next_values: Tensor = self.critic_target.module(batch.next_inputs, action).amin(0)
        return batch.rewards + batch.discounts * next_values


def smoothed(values: Tensor, noise: Tensor, settings: TD3.Settings) -> Tensor:
    """Target policy smoothing (eq. 14), from standard normal `noise`."""
    limit = settings.target_noise_clip
    return (values + (settings.target_noise * noise).clamp(-limit, limit)).clamp(-1, 1)
