"""The deterministic policy gradient (Silver et al. 2014), and DDPG (arXiv 1509.02971)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Transitions
from ..contract import Spec
from ..critics.action_value import ActionCritics, CriticEncoder, td_loss
from ..experience.replay import ReplayBuffer
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..optim.target import TargetNetwork
from ..policies.actor_critic import Action, DeterministicPolicy
from ..setting_fields import fixed
from ..settings import DeterministicActorCritic
from ..state_keys import state_keys
from .base import Algorithm, Metrics

_LOGIT_COST = 1e-3  # or a softmax that has once made up its mind has no gradient left


class DDPG(Algorithm):
    """Deterministic policy gradient with replay and target networks (Lillicrap et al. 2016)."""

    @dataclass(frozen=True)
    class Settings(DeterministicActorCritic):
        pass

    Policy = DeterministicPolicy
    Buffer = ReplayBuffer
    CRITICS = 1
    STATE = state_keys(
        "generator", "policy", "critics", "target", "critic_target", "optimizer", "critic_optimizer"
    )
    policy: DeterministicPolicy

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = policy = DeterministicPolicy(spec, settings, generator)
        self.critics = ActionCritics(
            policy, settings, generator, self.CRITICS, self.critic_encoder()
        )
        self.target = TargetNetwork(policy.network, shared=policy.network.encoders)
        self.critic_target = TargetNetwork(self.critics)
        self.optimizer = Adam(policy.network.without_encoders(), self.loss, settings)
        self.critic_optimizer = Adam(self.critics, self.critic_loss, settings)

    def critic_encoder(self) -> CriticEncoder:
        """What the critics know of a state."""
        return CriticEncoder(self.policy, self.settings, self.generator)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        lr, critic_lr = self.settings.rates(progress)
        errors = self.critic_optimizer.step((batch,), critic_lr)
        self.improve(batch, lr)
        return {"lr": lr, "error": errors}

    def improve(self, batch: Transitions, lr: float) -> Tensor:
        """Step the actor, and let the targets follow. Returns the critics' mean values."""
        values = self.optimizer.step((batch,), lr)
        self.target.update(self.settings.tau)
        self.critic_target.update(self.settings.tau)
        return values

    @compilable
    def critic_loss(self, batch: Transitions, *noise: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            future = self.critic_target.module(batch.next_inputs, self.next_action(batch))
        values = self.critics(batch.inputs, self.policy.stored_action(batch.choices))
        return td_loss(values, batch.rewards + batch.discounts * future, batch)

    def next_action(self, batch: Transitions) -> Action:
        return self.policy.action(self.target.module(batch.next_inputs), batch.next_masks)

    @compilable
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
    """Deterministic policy gradient with replay and no target networks (Silver et al. 2014)."""

    @dataclass(frozen=True)
    class Settings(DDPG.Settings):
        tau: float = fixed(1.0)
