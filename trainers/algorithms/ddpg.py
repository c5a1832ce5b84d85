"""The deterministic policy gradient (Silver et al. 2014), and DDPG (arXiv 1509.02971)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ..batches import Transitions
from ..contract import Spec
from ..critics.action_value import ActionCritics, CriticEncoder, body_of, squared_errors
from ..experience.replay import ReplayBuffer
from ..optim.adam import Adam
from ..optim.target import TargetNetwork
from ..policies.actor_critic import Action, DeterministicPolicy, WithActionNoise
from ..state_keys import state_keys

_LOGIT_COST = 1e-3  # or a softmax that has once made up its mind has no gradient left


class DDPG:
    """The actor climbs the critic's slope, and the critic's targets come from slow copies."""

    @dataclass(frozen=True)
    class Settings(WithActionNoise):
        pass

    Policy = DeterministicPolicy
    Buffer: type[ReplayBuffer] = ReplayBuffer
    actions = ("continuous", "discrete")
    CRITICS = 1
    STATE = state_keys(
        "generator", "policy", "critics", "target", "critic_target", "optimizer", "critic_optimizer"
    )

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = policy = DeterministicPolicy(spec, settings, generator)
        self.critics = ActionCritics(policy, settings, generator, self.CRITICS, self.senses())
        self.target = TargetNetwork(policy.network, shared=body_of(policy.network).encoders)
        self.critic_target = TargetNetwork(self.critics)
        self.optimizer = Adam(policy.network.beyond_encoders(), self.loss, settings)
        self.critic_optimizer = Adam(self.critics, self.critic_loss, settings)

    def senses(self) -> CriticEncoder:
        """What the critics know of a state."""
        return CriticEncoder(self.policy, self.settings, self.generator)

    def update(self, batch: Transitions, progress: float) -> dict[str, float | Tensor]:
        lr, critic_lr = self.settings.rates(progress)
        errors = self.critic_optimizer.step((batch,), critic_lr)
        self.improve(batch, lr)
        return {"lr": lr, "error": errors}

    def improve(self, batch: Transitions, lr: float) -> Tensor:
        """Step the actor, and let the targets follow. Returns the critics' mean values."""
        values = self.optimizer.step((batch,), lr)
        self.target.follow(self.settings.tau)
        self.critic_target.follow(self.settings.tau)
        return values

    def critic_loss(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            future = self.critic_target.module(batch.next_inputs, self.next_action(batch))
        values = self.critics(batch.inputs, self.policy.stored_action(batch.choices))
        return squared_errors(values, batch.rewards + batch.discounts * future, batch)

    def next_action(self, batch: Transitions) -> Action:
        return self.policy.action(self.target.module(batch.next_inputs), batch.next_masks)

    def loss(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        outputs = self.policy.network(batch.inputs)
        gain, values = self.gain(batch, self.policy.action(outputs, batch.masks))
        if self.policy.branches.count:
            gain = gain - _LOGIT_COST * self.policy.logits(outputs).square().sum((1, 2))
        return -batch.mean(gain), (batch.weights * values).sum(1) / batch.weights.sum()

    def gain(self, batch: Transitions, action: Action) -> tuple[Tensor, Tensor]:
        """What the actor climbs, [B], and the values that it is made of."""
        values = self.critics(batch.inputs, action, count=1)
        return values[0], values


class DPG(DDPG):
    """DDPG with no slow copies: the critic's targets come from the online networks."""

    @dataclass(frozen=True)
    class Settings(DDPG.Settings):
        tau: ClassVar = 1.0  # type: ignore[misc]
