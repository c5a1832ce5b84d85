"""The policies of the actor-critic algorithms that learn from replay.

A critic is given *shares*: each discrete choice's probability, and not one draw. Its value is
linear in those, so the expectation over choices is exact, and has a gradient (Christodoulou 2019,
arXiv 1910.07207). Stored choices have shares of 0 and 1.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec
from ..networks.distributions.continuous import TanhNormal
from ..networks.distributions.head import LOG_STD_RANGE
from ..settings import OffPolicy, OnPolicy, setting, with_default
from .exploration import ExplorationPolicy


class Action(NamedTuple):
    values: Tensor  # [B, continuous], in [-1, 1]
    shares: Tensor  # [B, D, A]


class Draw(NamedTuple):
    action: Action
    log_density: Tensor  # [B], of the values
    log_shares: Tensor  # [B, D, A]

    def surprise(self) -> Tensor:
        """-log pi, [B], whose mean is the entropy."""
        return -self.log_density - (self.action.shares * self.log_shares).sum((1, 2))


@dataclass(frozen=True)
class ActorCritic(OffPolicy):
    critic_lr: float | None = with_default(OnPolicy, "critic_lr", None)
    tau: float = setting(0.005, "The share of the gap that a target closes in an update", 0, 1)

    def rates(self, progress: float) -> tuple[float, float]:
        """The actor's, and the critic's."""
        critic_lr = self.lr if self.critic_lr is None else self.critic_lr
        return self.lr * self.annealing(progress), critic_lr * self.annealing(progress)


@dataclass(frozen=True)
class WithActionNoise(ActorCritic):
    action_noise: float = setting(0.1, "Spread of noise on values; chance of a random choice", 0, 1)
    noise_correlation: float = setting(0.0, "Of that noise from one step to the next", 0, 1)
    spread: ClassVar = "fixed"  # type: ignore[misc]


class _Actor(ExplorationPolicy):
    def stored_action(self, choices: Tensor) -> Action:
        n, width = self.spec.continuous, self.spec.action_width
        return Action(choices[:, :n], self.branches.one_hot(choices[:, n:width]))

    def logits(self, outputs: Tensor) -> Tensor:
        return self.branches.table(outputs[:, outputs.shape[1] - sum(self.spec.branches) :])


class SquashedGaussianPolicy(_Actor):
    """A squashed normal over values, and a softmax over each branch."""

    def parts(self, outputs: Tensor, masks: Tensor | None) -> tuple[TanhNormal, Tensor]:
        """That normal, and the log shares."""
        n = self.spec.continuous
        log_std = (outputs[:, n : 2 * n] + self.settings.log_std).clamp(*LOG_STD_RANGE)
        logits = self.branches.legal(self.logits(outputs), masks)
        return TanhNormal(outputs[:, :n], log_std), logits.log_softmax(2)

    def draw(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> Draw:
        """With the gradient through the draw, from standard normal `noise` [B, continuous]."""
        normal, log_shares = self.parts(self.network(inputs), masks)
        unsquashed = normal.sample(noise)
        action = Action(unsquashed.tanh(), log_shares.exp())
        return Draw(action, normal.log_prob(unsquashed), log_shares)

    def log_prob(self, outputs: Tensor, masks: Tensor | None, choices: Tensor) -> Tensor:
        (normal, log_shares), action = self.parts(outputs, masks), self.stored_action(choices)
        unsquashed = action.values.clamp(-1 + 1e-6, 1 - 1e-6).atanh()
        return normal.log_prob(unsquashed) + (action.shares * log_shares).sum((1, 2))

    def log_choices(self, masks: Tensor | None) -> Tensor:
        """The log of the number of legal combinations of choices, [B] or for all rows []."""
        legal = self.branches.real if masks is None else self.branches.table(masks.float())
        return legal.sum(-1).clamp_min(1).log().sum(-1)

    def noise(self, rows: int, generator: torch.Generator) -> Tensor:
        return self.normal(rows, self.spec.continuous, generator=generator)

    def try_out(
        self,
        outputs: Tensor,
        masks: Tensor | None,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        normal, log_shares = self.parts(outputs, masks)
        values = normal.sample(self.noise(len(outputs), generator)).tanh()
        return torch.cat(
            [values, self.branches.draw(log_shares, masks, generator)], 1
        ), exploration_state


class DeterministicPolicy(_Actor):
    """It explores by noise on its actions, which with a correlation is Ornstein-Uhlenbeck's."""

    is_random = False

    def __init__(self, spec: Spec, settings: WithActionNoise, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.exploration_state = spec.continuous
        self._noise, self._correlation = settings.action_noise, settings.noise_correlation

    def action(self, outputs: Tensor, masks: Tensor | None) -> Action:
        shares = self.branches.legal(self.logits(outputs), masks).softmax(2)
        return Action(outputs[:, : self.spec.continuous].tanh(), shares)

    def try_out(
        self,
        outputs: Tensor,
        masks: Tensor | None,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        action, rows = self.action(outputs, masks), len(outputs)
        news = self.normal(*exploration_state.shape, generator=generator)
        exploration_state = (
            self._correlation * exploration_state + math.sqrt(1 - self._correlation**2) * news
        )
        values = (action.values + self._noise * exploration_state).clamp(-1, 1)
        if not self.branches.count:
            return values, exploration_state
        strays = torch.rand(rows, self.branches.count, generator=generator) < self._noise
        random = self.any_choice(rows, masks, generator)
        choices = random.where(strays.to(self.device), action.shares.argmax(2).float())
        return torch.cat([values, choices], 1), exploration_state
