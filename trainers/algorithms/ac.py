"""Off-policy actor-critic (Degris et al. 2012, arXiv 1205.4839), with a Q critic from replay."""

import math
from dataclasses import dataclass
from types import MappingProxyType

import torch
from torch import Tensor

from ..batches import Transitions
from ..contract import Spec
from ..critics.action_value import ActionCritics, td_loss
from ..experience.replay import ReplayBuffer
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..optim.target import TargetNetwork
from ..policies.actor_critic import SquashedGaussianPolicy
from ..setting_fields import TINY, setting
from ..settings import ActorCritic
from ..state_keys import state_keys
from .base import Algorithm, Metrics


class Noting(SquashedGaussianPolicy):
    """It stores log mu: how likely each action was when it was made."""

    extras = MappingProxyType({"log_prob": 1})

    def extra_columns(
        self, outputs: Tensor, masks: Tensor | None, actions: Tensor, generator: torch.Generator
    ) -> list[Tensor]:
        own = self.log_prob(outputs, masks, actions)
        even = -self.spec.continuous * math.log(2) - self.max_discrete_entropy(masks)
        return [torch.logaddexp((-self.epsilon).log1p() + own, self.epsilon.log() + even)[:, None]]


class AC(Algorithm):
    """Off-policy actor-critic with importance weights and a Q critic (Degris et al. 2012)."""

    @dataclass(frozen=True)
    class Settings(ActorCritic):
        hidden: tuple[int, ...] = (128, 128)
        buffer_size: int | None = 20_000
        updates_per_frame: float = 0.25
        tau: float = 0.02
        ratio_clip: float = setting(3.0, "Cut pi / mu to this, to bound its variance", TINY)
        entropy: float = setting(0.02, "Weight of the entropy bonus")

    Policy = Noting
    Buffer = ReplayBuffer
    STATE = state_keys("generator", "policy", "critics", "target", "optimizer", "critic_optimizer")
    policy: Noting

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = Noting(spec, settings, generator)
        self.critics = ActionCritics(self.policy, settings, generator, count=1)
        self.target = TargetNetwork(self.critics)
        self.optimizer = Adam(self.policy.network.without_encoders(), self.loss, settings)
        self.critic_optimizer = Adam(self.critics, self.critic_loss, settings)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        lr, critic_lr = self.settings.rates(progress)
        noise, next_noise = (
            self.policy.noise(len(batch.rewards), self.generator) for _ in range(2)
        )
        errors = self.critic_optimizer.step((batch, next_noise), critic_lr)
        ratio = self.optimizer.step((batch, noise), lr)
        self.target.update(self.settings.tau)
        return {"lr": lr, "error": errors, "ratio": ratio}

    @compilable
    def critic_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            draw = self.policy.sample(batch.next_inputs, batch.next_masks, noise)
            future = self.target.module(batch.next_inputs, draw.action)
        values = self.critics(batch.inputs, self.policy.stored_action(batch.choices))
        return td_loss(values, batch.rewards + batch.discounts * future, batch)

    @compilable
    def loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Its baseline is the value of a fresh draw."""
        policy, settings = self.policy, self.settings
        log_prob = policy.log_prob(policy.network(batch.inputs), batch.masks, batch.choices)
        draw = policy.sample(batch.inputs, batch.masks, noise)
        with torch.no_grad():
            ratio = (log_prob - batch.extras["log_prob"][:, 0]).exp().clamp_max(settings.ratio_clip)
            value = self.critics(batch.inputs, policy.stored_action(batch.choices))[0]
            advantage = value - self.critics(batch.inputs, draw.action)[0]
        gain = ratio * advantage * log_prob + settings.entropy * draw.entropy()
        return -batch.mean(gain), batch.mean(ratio)
