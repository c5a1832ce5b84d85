"""Off-policy actor-critic (Degris et al. 2012, arXiv 1205.4839), with a Q critic from replay."""

from dataclasses import dataclass
from types import MappingProxyType

import torch
from torch import Tensor

from ..batches import Transitions
from ..policies.actor_critic import SquashedGaussianPolicy
from ..setting_fields import TINY, setting
from ..settings import ActorCritic
from .base import Metrics, OffPolicyActorCritic, compilable, state_keys


class LogProbPolicy(SquashedGaussianPolicy):
    """It stores log mu with each action: its log probability under the behavior policy."""

    extras = MappingProxyType({"log_prob": 1})

    def extra_columns(
        self, outputs: Tensor, masks: Tensor | None, actions: Tensor, generator: torch.Generator
    ) -> list[Tensor]:
        own = self.log_prob(outputs, masks, actions)
        return [self.with_random_actions(own, masks, self.epsilon)[:, None]]


class AC(OffPolicyActorCritic):
    """Off-policy actor-critic with importance weights and a Q critic (Degris et al. 2012)."""

    @dataclass(frozen=True)
    class Settings(ActorCritic):
        hidden: tuple[int, ...] = (128, 128)
        buffer_size: int | None = 20_000
        updates_per_frame: float = 0.25
        tau: float = 0.02
        ratio_clip: float = setting(3.0, "Upper bound on the importance ratio pi / mu", TINY)
        entropy: float = setting(0.002, "Weight of the entropy bonus")

        def in_reward_units(self) -> set[str]:
            return {"entropy"}

    Policy = LogProbPolicy
    STATE = state_keys(target="critic_target")
    settings: Settings
    policy: LogProbPolicy

    def update(self, batch: Transitions, progress: float) -> Metrics:
        (lr, critic_lr), rows = self.settings.rates(progress), len(batch.rewards)
        noise, next_noise = (self.policy.noise(rows, self.generator) for _ in range(2))
        metrics = self.update_critics(batch, next_noise, critic_lr)
        ratio = self.optimizer.step((batch, noise), lr)
        self.critic_target.update(self.settings.tau)
        return {"lr": lr, **metrics, "ratio": ratio, **self.optimizer.metrics()}

    def td_target(self, batch: Transitions, noise: Tensor) -> Tensor:
        """r + gamma Q(s', a'), [1, B], by the target critic and for a sampled a'."""
        sample = self.policy.sample(batch.next_inputs, batch.next_masks, noise)
        next_values: Tensor = self.critic_target.module(batch.next_inputs, sample.action)
        return batch.rewards + batch.discounts * next_values

    @compilable
    def actor_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        """-(pi / mu) A log pi, and the mean ratio. A's baseline is the Q of a sampled action."""
        policy, settings = self.policy, self.settings
        log_prob = policy.log_prob(policy.network(batch.inputs), batch.masks, batch.choices)
        sample = policy.sample(batch.inputs, batch.masks, noise)
        with torch.no_grad():
            ratio = (log_prob - batch.extras["log_prob"][:, 0]).exp().clamp_max(settings.ratio_clip)
            value = self.critics(batch.inputs, policy.stored_action(batch.choices))[0]
            advantage = value - self.critics(batch.inputs, sample.action)[0]
        objective = ratio * advantage * log_prob + settings.entropy * sample.entropy()
        return -batch.mean(objective), batch.mean(ratio)
