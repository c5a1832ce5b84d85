"""What the training loop asks of an algorithm, and what the algorithms of one family share.

It also re-exports the five names that nearly every algorithm is written with.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .. import plugins
from ..batches import Inputs, Rollout, Transitions
from ..contract import Spec as Spec
from ..critics.action_value import ActionCritics, CriticEncoder
from ..critics.value import Critic
from ..experience.replay import ReplayBuffer
from ..experience.rollout import RolloutBuffer
from ..networks.distributions.base import Distribution
from ..optim.adam import CRITIC_METRICS
from ..optim.adam import Adam as Adam
from ..optim.compile import compilable as compilable
from ..optim.compile import rollout_pass
from ..optim.target import TargetNetwork as TargetNetwork
from ..policies import policy as policies
from ..policies.actor_critic import ActorPolicy
from ..settings import ActorCritic, AlgorithmSettings, OnPolicy
from ..state_keys import state_keys as state_keys

Metrics = dict[str, float | Tensor]


class Algorithm:
    """A policy and the rule that updates it. `STATE` declares what a checkpoint stores of it.

    It is built from a behavior's `Spec`, its `Settings`, and a random number generator.
    """

    Settings: ClassVar[type[AlgorithmSettings]]
    Buffer: ClassVar[Any]  # the class of `Buffer` that serves its batches
    Policy: ClassVar[Any] = policies.Policy  # builds an untrained policy, to load weights into
    actions: ClassVar[tuple[str, ...]] = ("continuous", "discrete")  # the kinds that it can learn
    observations: ClassVar[str] = "any"  # as --list describes them
    # Whether its critics see the agents of other behaviors. Its constructor is then also given
    # their specs as `team`, and it and its buffer have a method `join`.
    is_centralized: ClassVar[bool] = False
    # Whether it may learn in the background, from what the policy of one update ago did.
    allows_lag: ClassVar[bool] = True
    lags_on_ray: ClassVar[bool] = False  # whether it does so there by default

    policy: policies.Policy

    def update(self, batch: Any, progress: float) -> Mapping[str, float | Tensor]:
        """Learn from one batch, with `progress` of the budget spent. Returns the metrics to log."""
        raise NotImplementedError

    def stops_early(self) -> bool:
        """Whether further updates would only overfit."""
        return False


class RolloutDistribution:
    """As a policy's `distribution`, for all the rows of a rollout and with no gradient."""

    def __init__(self, policy: policies.Policy, settings: AlgorithmSettings) -> None:
        self._policy, self._outputs = policy, rollout_pass(policy.network, settings)

    def __call__(self, inputs: Inputs, masks: Tensor | None) -> Distribution:
        policy = self._policy
        return policy.head.distribution(self._outputs(inputs), policy.log_std, masks).detach()


class OnPolicyAlgorithm(Algorithm):
    """A policy and a separate value critic, which learn from fresh rollouts."""

    Buffer = RolloutBuffer
    Critic: ClassVar[Any] = Critic
    STATE = state_keys("policy", "critic")

    def __init__(self, spec: Spec, settings: OnPolicy, generator: torch.Generator) -> None:
        self.settings = settings
        self.policy = policies.Policy(spec, settings, generator)
        self.critic = self.Critic(spec, settings, generator)
        self._distribution = RolloutDistribution(self.policy, settings)

    @torch.no_grad()
    def distribution(self, rollout: Rollout) -> Distribution:
        """The present policy's, over a whole rollout and with no gradient."""
        if plugins.in_users_code.get():  # which may have replaced or changed the policy
            return self.policy.distribution(rollout.inputs, rollout.masks).detach()
        return self._distribution(rollout.inputs, rollout.masks)


class OffPolicyActorCritic(Algorithm):
    """An actor, and Q critics that regress on a TD target. They learn from a replay buffer."""

    Buffer = ReplayBuffer
    CRITICS = 1
    STATE = state_keys("generator", "policy", "critics", "optimizer", "critic_optimizer")
    policy: ActorPolicy

    def __init__(self, spec: Spec, settings: ActorCritic, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = policy = self.Policy(spec, settings, generator)
        self.critics = self.make_critics()
        self.critic_target: TargetNetwork[nn.Module] = TargetNetwork(self.critics)
        self.optimizer = Adam(policy.network.without_encoders(), self.actor_loss, settings)
        self.critic_optimizer = Adam(self.critics, self.critic_loss, settings)

    def make_critics(self) -> Any:
        encoder = self.critic_encoder()
        return ActionCritics(self.policy, self.settings, self.generator, self.CRITICS, encoder)

    def critic_encoder(self) -> CriticEncoder:
        return CriticEncoder(self.policy, self.settings, self.generator)

    def update_critics(self, batch: Transitions, noise: Any, lr: float) -> Metrics:
        errors = self.critic_optimizer.step((batch, noise), lr)
        return {"error": errors, **self.critic_optimizer.metrics(*CRITIC_METRICS)}

    @compilable
    def critic_loss(self, batch: Transitions, noise: Any) -> tuple[Tensor, Tensor]:
        """The mean squared TD error, and each row's absolute TD error, [B]."""
        with torch.no_grad():
            targets = self.td_target(batch.by_head(), noise)
        errors = self.critics(batch.inputs, self.policy.stored_action(batch.choices)) - targets
        return batch.mean(errors.square().sum(0)), errors.detach().abs().flatten(0, -2).mean(0)

    def td_target(self, batch: Transitions, noise: Any) -> Tensor:
        """[B] or [critics, B]. `update` samples any `noise`, as a compiled loss cannot."""
        raise NotImplementedError

    def actor_loss(self, batch: Transitions, noise: Any) -> tuple[Tensor, Tensor]:
        """The loss, and a tensor for the optimizer's step to return."""
        raise NotImplementedError
