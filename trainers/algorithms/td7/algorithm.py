"""TD7 (Fujimoto et al. 2023, arXiv 2306.02451).

The paper stops learning while it assesses a policy. Here a copy is assessed while learning goes on,
and only late in the budget, since one episode says little where episodes start at random.
"""

import copy
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ...batches import Transitions
from ...optim.adam import CRITIC_METRICS
from ..base import Adam, Algorithm, Metrics, Spec, TargetNetwork, compilable, state_keys
from ..td3 import smoothed
from .buffer import AssessingReplayBuffer
from .networks import ActorSnapshot, CheckpointedPolicy, EmbeddingCritics, Embeddings
from .settings import TD7Settings


class TD7(Algorithm):
    """TD3 with learned embeddings, LAP and policy checkpoints (Fujimoto et al. 2023)."""

    Settings = TD7Settings
    Policy = CheckpointedPolicy
    Buffer = AssessingReplayBuffer
    actions = ("continuous",)
    observations = "discrete or vector"
    STATE = state_keys(
        *("generator", "policy", "embeddings", "fixed", "fixed_target", "embedding_optimizer"),
        *("actor", "actor_target", "optimizer", "critics", "critic_target", "critic_optimizer"),
    )
    policy: CheckpointedPolicy

    def __init__(self, spec: Spec, settings: TD7Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = CheckpointedPolicy(spec, settings, generator)
        self.embeddings = Embeddings(spec, settings, generator)
        self.actor = copy.deepcopy(cast(ActorSnapshot, self.policy.network).actor)
        self.critics = EmbeddingCritics(spec, settings, generator)
        self.fixed = TargetNetwork(self.embeddings)  # what the actor and the critics read
        self.fixed_target = TargetNetwork(self.fixed.module)  # and what their targets do
        self.actor_target = TargetNetwork(self.actor)
        self.critic_target = TargetNetwork(self.critics)
        self.embedding_optimizer = Adam(self.embeddings, self.embedding_loss, settings)
        self.optimizer = Adam(self.actor, self.actor_loss, settings)
        self.critic_optimizer = Adam(self.critics, self.critic_loss, settings)
        self.renew_policy("replace", was_accepted=False)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        settings, (lr, critic_lr) = self.settings, self.settings.rates(progress)
        assessed, batch = batch.extras, batch._replace(extras={})
        metrics: Metrics = {"embedding_loss": self.embedding_optimizer.step((batch,), critic_lr)}
        noise = self.policy.normal(*batch.choices.shape, generator=self.generator)
        metrics["error"] = self.critic_optimizer.step((batch, noise), critic_lr)
        if self.critic_optimizer.steps % settings.actor_period == 0:
            self.optimizer.step((batch,), lr)
            metrics |= self.optimizer.metrics()
        if self.critic_optimizer.steps % settings.target_period == 0:
            for target in (self.actor_target, self.critic_target, self.fixed_target, self.fixed):
                target.update(1)
            self.critic_target.module.value_range.copy_(self.critics.value_range)
        self.renew_policy(assessed["verdict"], assessed["was_accepted"])
        return {"lr": lr, **metrics, **self.critic_optimizer.metrics(*CRITIC_METRICS)}

    def renew_policy(self, verdict: str, was_accepted: bool) -> None:
        """Until a candidate has been accepted, the checkpoint is the newest actor."""
        candidate = cast(ActorSnapshot, self.policy.network)
        checkpoint = cast(ActorSnapshot, self.policy.checkpoint)
        if verdict == "accept":
            checkpoint.copy_from(candidate.f, candidate.actor)
        elif not was_accepted:
            checkpoint.copy_from(self.fixed.module.f, self.actor)
        if verdict != "hold":
            candidate.copy_from(self.fixed.module.f, self.actor)

    @compilable
    def embedding_loss(self, batch: Transitions) -> Tensor:
        """The squared error of z_sa from the next state's z_s, which gets no gradient."""
        with torch.no_grad():
            targets = self.embeddings.of_state(batch.next_inputs)
        predicted = self.embeddings.of_action(self.embeddings.of_state(batch.inputs), batch.choices)
        return batch.mean((predicted - targets).square().mean(1))

    @compilable
    def critic_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The Huber loss, and each row's larger absolute TD error, [B]."""
        with torch.no_grad():
            targets, seen = self.td_target(batch, noise), self.critics.value_range
            seen.copy_(
                torch.stack([seen[0].minimum(targets.amin()), seen[1].maximum(targets.amax())])
            )
            state = self.fixed.module.of_state(batch.inputs)
            action = self.fixed.module.of_action(state, batch.choices)
        values, delta = (
            self.critics(batch.inputs, batch.choices, state, action),
            self.settings.huber,
        )
        losses = huber_loss(values, targets.expand_as(values), reduction="none", delta=delta)
        return batch.mean(losses.sum(0) / delta), (values.detach() - targets).abs().amax(0)

    def td_target(self, batch: Transitions, noise: Tensor) -> Tensor:
        """TD3's, [B], with the next value clipped to the range of earlier targets.

        Embeddings give the critics many more inputs, and so more room to extrapolate.
        """
        embeddings, critics = self.fixed_target.module, self.critic_target.module
        state = embeddings.of_state(batch.next_inputs)
        actions = self.actor_target.module(batch.next_inputs, state).tanh()
        actions = smoothed(actions, noise, self.settings)
        values: Tensor = critics(
            batch.next_inputs, actions, state, embeddings.of_action(state, actions)
        )
        return batch.rewards + batch.discounts * values.amin(0).clamp(*critics.value_range)

    @compilable
    def actor_loss(self, batch: Transitions) -> Tensor:
        """Minus the mean of both critics."""
        with torch.no_grad():
            state = self.fixed.module.of_state(batch.inputs)
        actions = self.actor(batch.inputs, state).tanh()
        action = self.fixed.module.of_action(state, actions)
        return -batch.mean(self.critics(batch.inputs, actions, state, action).mean(0))
