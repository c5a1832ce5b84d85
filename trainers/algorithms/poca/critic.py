"""A critic of a whole group, with a baseline for each member (Cohen et al. 2022, 2111.05992)."""

import dataclasses
import math
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...batches import Inputs, concatenate, minibatches, select_rows, tensors
from ...contract import Spec
from ...critics.value import child_generator, while_fitting
from ...experience.returns import generalized_advantages
from ...networks.attention import HEADS, MemberAttention
from ...networks.distributions.action_likelihood import one_hot_actions
from ...networks.distributions.head import Head
from ...networks.mlp import MLP, linear, tanh
from ...networks.network import Network
from ...networks.normalizer import Normalizer
from ...optim.adam import Adam
from ...optim.compile import compilable
from ...settings import OnPolicy
from ...state_keys import state_keys
from .buffer import GroupRollout

_NUMBERS_AT_ONCE = 2**22  # in one pass; attention's share grows with the square of a group's size


class GroupValues(nn.Module):
    """V of the members' observations, and Q of those and of all actions but the first member's."""

    def __init__(self, spec: Spec, settings: OnPolicy, generator: torch.Generator) -> None:
        super().__init__()
        self._spec, self._head = spec, Head(spec, settings)
        width = HEADS * math.ceil(max(settings.hidden, default=64) / HEADS)
        design = dataclasses.replace(settings, hidden=settings.hidden[:1])
        self.width = width
        self.observation_encoder = Network(spec, design, width, 1.0, generator, reads_memory=True)
        self.action_encoder = linear(spec.one_hot_width + 1, width, 1.0, generator)
        self.attention = MemberAttention(width, generator)
        self.output_layers = MLP([width + 1, width, 2], 1.0, generator)

    def forward(self, inputs: Inputs, choices: Tensor, present: Tensor) -> Tensor:
        """[B, 2], for B groups of S seats. `inputs` and `choices` have B S rows."""
        seen = self.observation_encoder(inputs).unflatten(0, present.shape)
        actions = one_hot_actions(self._head.actions(choices), self._spec)
        actions = torch.cat([actions, actions.new_ones(len(actions), 1)], 1)  # marks it as known
        done = self.action_encoder(actions).unflatten(0, present.shape)
        acting = torch.cat([seen[:, :1], seen[:, 1:] + done[:, 1:]], 1)
        present = present.repeat(2, 1)  # one pass for both: V's groups, and then Q's
        pooled = self.attention(tanh(torch.cat([seen, acting])), present)
        size = present.float().sum(1, keepdim=True).log1p()  # which a mean would hide
        values, baselines = self.output_layers(torch.cat([pooled, size], 1)).chunk(2)
        return torch.stack([values[:, 0], baselines[:, 1]], 1)


class GroupCritic:
    """As `Critic`, on rollouts that know their groups."""

    STATE = state_keys("network", "returns", "optimizer", "generator")

    def __init__(self, spec: Spec, settings: OnPolicy, generator: torch.Generator) -> None:
        self.settings = settings
        self.network = GroupValues(spec, settings, generator)
        self.returns = Normalizer(1)
        self.optimizer = Adam(self.network, self.loss, settings)
        self.generator = child_generator(generator)

    def learning(
        self, rollout: GroupRollout, progress: float, metrics: dict[str, float], epochs: int = 0
    ) -> AbstractContextManager[Tensor]:
        if not self.network.observation_encoder.has_statistics():
            self.network.observation_encoder.update_normalizer(rollout.inputs)
        returns, advantages = self.appraise(rollout)
        fit = partial(self._fit, rollout, returns[:, None], epochs or self.settings.epochs)
        return while_fitting(fit, returns, advantages, self.settings, progress, metrics)

    @torch.no_grad()
    def appraise(self, rollout: GroupRollout) -> tuple[Tensor, Tensor]:
        """The group's lambda-returns [N], and how far each is above its member's baseline.

        A member that has left is worth what those who remain are: that is its posthumous credit.
        """
        settings, count, rows = self.settings, len(rollout.rewards), _all_rows(rollout)
        every = torch.arange(len(rollout.all_choices), device=rollout.all_choices.device)
        # Made at once: small results between large temporaries would fragment the heap.
        judged, is_over = rollout.rewards.new_empty(len(every), 2), every < 0
        for part in every.split(min(self._rows_at_once(rollout), 4096)):
            seats, present = rollout.seats(part)
            judged[part] = self.network(*select_rows(rows, seats.flatten()), present)
            is_over[part] = ~present.any(1)
        values, baselines = self.returns.denormalize(judged).unbind(1)
        team = dataclasses.replace(rollout, terminal=is_over[rollout.next])
        returns = values[:count] + generalized_advantages(
            team, values[:count], values[count:], settings.gamma, settings.gae_lambda
        )
        return returns, returns - baselines[:count]

    @compilable
    def loss(self, inputs: Inputs, choices: Tensor, present: Tensor, returns: Tensor) -> Tensor:
        errors: Tensor = self.network(inputs, choices, present) - returns
        return self.settings.value_weight * errors.square().mean()

    def _fit(self, rollout: GroupRollout, returns: Tensor, epochs: int, lr: float) -> float:
        self.returns.update(returns)
        rows, at_once = _all_rows(rollout), self._rows_at_once(rollout)
        columns = torch.arange(len(returns), device=returns.device), self.returns(returns)

        def batch(decisions: Tensor, targets: Tensor) -> tuple[Any, ...]:
            seats, present = rollout.seats(decisions)
            return *select_rows(rows, seats.flatten()), present, targets

        for _ in range(epochs):
            for decisions, targets in minibatches(
                columns, self.settings.batch_size, self.generator
            ):
                if len(decisions) <= at_once:
                    loss = self.optimizer.step(batch(decisions, targets), lr)
                    continue
                parts = zip(decisions.split(at_once), targets.split(at_once), strict=True)
                shares = ((batch(*part), len(part[0]) / len(decisions)) for part in parts)
                loss = self.optimizer.step_in_parts(shares, lr)
        self.network.observation_encoder.update_normalizer(rollout.inputs)
        return loss.item()

    def _rows_at_once(self, rollout: GroupRollout) -> int:
        """So that the critic's memory has a bound, whatever the size of a group."""
        seen = sum(math.prod(column.shape[1:]) for column in tensors(rollout.last_inputs))
        each = seen + 8 * self.network.width + HEADS * rollout.most_members
        return max(_NUMBERS_AT_ONCE // (each * rollout.most_members), 1)


def _all_rows(rollout: GroupRollout) -> tuple[Any, Tensor]:
    """The inputs and choices that seats point to."""
    return concatenate(rollout.inputs, rollout.last_inputs), rollout.all_choices
