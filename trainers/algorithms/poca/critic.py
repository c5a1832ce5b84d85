"""A critic of a whole group, with a baseline for each member (Cohen et al. 2022, 2111.05992)."""

import dataclasses
import math
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...batches import Inputs, concatenate, minibatches, one_hot_actions, select_rows, tensors
from ...critics.reward_range import RewardRange
from ...critics.value import (
    child_generator,
    estimate_metrics,
    output_gain,
    while_fitting,
)
from ...experience.returns import advantages_by_head
from ...networks.attention import HEADS, MemberAttention
from ...networks.distributions.head import Head
from ...networks.mlp import MLP, linear, tanh
from ...networks.network import Network
from ...networks.normalizer import ReturnNormalizer
from ...optim.adam import CRITIC_METRICS, as_floats
from ...settings import OnPolicy
from ..base import Adam, Spec, compilable, state_keys
from .buffer import GroupRollout

_MAX_FLOATS = 2**22  # floats per forward pass; attention's grow with a group's size squared


class GroupValues(nn.Module):
    """V of a group's observations, and a baseline that also sees all but the first's action."""

    def __init__(self, spec: Spec, settings: OnPolicy, generator: torch.Generator) -> None:
        super().__init__()
        self._spec, self._head = spec, Head(spec, settings)
        self.width = width = HEADS * math.ceil(max(settings.hidden, default=64) / HEADS)
        shallow = dataclasses.replace(settings, hidden=settings.hidden[:1])
        self.observation_encoder = Network(spec, shallow, width, 1.0, generator, reads_memory=True)
        self.action_encoder = linear(spec.one_hot_width + 1, width, 1.0, generator)
        self.attention = MemberAttention(width, generator)
        heads = settings.value_heads
        self.output_layers = MLP([width + 1, width, 2 * heads], output_gain(heads), generator)

    def forward(self, inputs: Inputs, choices: Tensor, present: Tensor) -> Tensor:
        """[B, 2 H]: V by each of H heads, and then the baselines, for B groups of up to S members.

        `inputs` and `choices` have B S rows.
        """
        states = self.observation_encoder(inputs).unflatten(0, present.shape)
        actions = one_hot_actions(self._head.actions(choices), self._spec)
        actions = torch.cat([actions, actions.new_ones(len(actions), 1)], 1)  # marks it as known
        action_codes = self.action_encoder(actions).unflatten(0, present.shape)
        state_actions = torch.cat([states[:, :1], states[:, 1:] + action_codes[:, 1:]], 1)
        present = present.repeat(2, 1)  # one pass computes both V and the baseline
        pooled = self.attention(tanh(torch.cat([states, state_actions])), present)
        size = present.float().sum(1, keepdim=True).log1p()  # which mean pooling would hide
        values, baselines = self.output_layers(torch.cat([pooled, size], 1)).chunk(2)
        return torch.cat([values[:, 0::2], baselines[:, 1::2]], 1)


class GroupCritic:
    """Has the interface of `Critic`, for a `GroupRollout`."""

    STATE = state_keys("network", "returns", "rewards", "optimizer", "generator")

    def __init__(self, spec: Spec, settings: OnPolicy, generator: torch.Generator) -> None:
        self.settings = settings
        self.network = GroupValues(spec, settings.for_critics(), generator)
        self.returns = ReturnNormalizer(settings.value_heads)
        self.rewards = RewardRange()
        self.optimizer = Adam(self.network, self.loss, settings)
        self.generator = child_generator(generator)

    def learning(
        self, rollout: GroupRollout, progress: float, metrics: dict[str, float], epochs: int = 0
    ) -> AbstractContextManager[Tensor]:
        if not self.network.observation_encoder.has_statistics():
            self.network.observation_encoder.update_normalizer(rollout.inputs)
        returns, advantages = self.returns_and_advantages(rollout, metrics)
        epochs, lr = epochs or self.settings.epochs, self.settings.critic_rate(progress)
        fit = partial(self._fit, rollout, returns, epochs, lr)
        is_signal = self.rewards.update(rollout)
        return while_fitting(fit, returns.sum(1), advantages.sum(1), is_signal, metrics)

    @torch.no_grad()
    def returns_and_advantages(
        self, rollout: GroupRollout, metrics: dict[str, float] | None = None
    ) -> tuple[Tensor, Tensor]:
        """The group's lambda-returns [N, H], and each member's advantage over its baseline.

        A terminated member bootstraps from the rest of its group, which is its posthumous credit.
        """
        settings, count, rows = self.settings, len(rollout.rewards), _all_rows(rollout)
        indices = torch.arange(len(rollout.all_choices), device=rollout.all_choices.device)
        # Preallocated, since small results between large temporaries would fragment the heap.
        outputs = rollout.rewards.new_empty(len(indices), 2 * settings.value_heads)
        group_ended = indices < 0
        for part in indices.split(min(self._max_rows(rollout), 4096)):
            members, present = rollout.group_rows(part)
            group_ended[part] = ended = ~present.any(1)
            present[:, 0] |= ended  # a head that is not episodic goes on from the last observation
            outputs[part] = self.network(*select_rows(rows, members.flatten()), present)
        values, baselines = map(self.returns.denormalize, outputs.chunk(2, 1))
        team = dataclasses.replace(rollout, terminal=group_ended[rollout.next])
        returns = values[:count] + advantages_by_head(
            team, values[:count], values[count:], settings
        )
        if metrics is not None:
            metrics |= estimate_metrics("value", values[:count], returns, settings)
            metrics |= estimate_metrics("baseline", baselines[:count], returns, settings)
        return returns, returns - baselines[:count]

    @compilable
    def loss(self, inputs: Inputs, choices: Tensor, present: Tensor, returns: Tensor) -> Tensor:
        errors: Tensor = self.network(inputs, choices, present) - torch.cat([returns, returns], 1)
        return self.settings.value_weight * errors.square().mean()

    def _fit(
        self, rollout: GroupRollout, returns: Tensor, epochs: int, lr: float
    ) -> dict[str, float]:
        self.returns.update(returns)
        rows, max_rows = _all_rows(rollout), self._max_rows(rollout)
        batch_size = self.settings.batch_size
        columns = torch.arange(len(returns), device=returns.device), self.returns(returns)

        def batch(decisions: Tensor, targets: Tensor) -> tuple[Any, ...]:
            members, present = rollout.group_rows(decisions)
            return *select_rows(rows, members.flatten()), present, targets

        for _ in range(epochs):
            for decisions, targets in minibatches(columns, batch_size, self.generator):
                if len(decisions) <= max_rows:
                    self.optimizer.step(batch(decisions, targets), lr)
                    continue
                parts = zip(decisions.split(max_rows), targets.split(max_rows), strict=True)
                weighted = ((batch(*part), len(part[0]) / len(decisions)) for part in parts)
                self.optimizer.step_in_parts(weighted, lr)
        self.network.observation_encoder.update_normalizer(rollout.inputs)
        return as_floats(self.optimizer.metrics(*CRITIC_METRICS))

    def _max_rows(self, rollout: GroupRollout) -> int:
        """Bounds the critic's memory, whatever the size of a group."""
        observed = sum(math.prod(column.shape[1:]) for column in tensors(rollout.last_inputs))
        per_member = observed + 8 * self.network.width + HEADS * rollout.max_members
        return max(_MAX_FLOATS // (per_member * rollout.max_members), 1)


def _all_rows(rollout: GroupRollout) -> tuple[Any, Tensor]:
    """The inputs and choices that `group_rows` indexes."""
    return concatenate(rollout.inputs, rollout.last_inputs), rollout.all_choices
