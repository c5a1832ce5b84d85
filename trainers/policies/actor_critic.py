"""The policies of the off-policy actor-critics.

A critic is given each discrete choice's probability instead of one sample. Its value is linear in
those, so the expectation over choices is exact and has a gradient (Christodoulou 2019, arXiv
1910.07207). A stored choice has probabilities of 0 and 1.
"""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec
from ..networks.distributions.continuous import TanhNormal
from ..networks.distributions.head import MIN_LOG_STD
from ..settings import DeterministicActorCritic
from .actor import Actor, Array, Explore, SquashingActor
from .exploration import ExplorationPolicy


class Action(NamedTuple):
    """As a critic reads it, for D branches of up to A choices."""

    values: Tensor  # [B, continuous], in [-1, 1]
    probs: Tensor  # [B, D, A]


class SampledAction(NamedTuple):
    action: Action
    log_density: Tensor  # [B], of the continuous values
    log_probs: Tensor  # [B, D, A]

    def entropy(self) -> Tensor:
        """-log pi, [B]: a one-sample estimate of the entropy, exact in the discrete part."""
        return -self.log_density - (self.action.probs * self.log_probs).sum((1, 2))


class ActorPolicy(ExplorationPolicy):
    def stored_action(self, choices: Tensor) -> Action:
        """From a batch's `choices`."""
        n = self.spec.continuous
        return Action(choices[:, :n], self.branches.one_hot(choices[:, n:]))

    def logits(self, outputs: Tensor) -> Tensor:
        return self.branches.table(outputs[:, outputs.shape[1] - sum(self.spec.branches) :])

    def cloning_losses(self, inputs: Inputs, masks: Tensor | None, actions: Tensor) -> Tensor:
        """Squared error for continuous actions, so that their spread is left to the algorithm."""
        outputs, expert = self.network(inputs), self.stored_action(actions)
        log_probs = self.branches.masked(self.logits(outputs), masks).log_softmax(2)
        errors = outputs[:, : self.spec.continuous].tanh() - expert.values
        return torch.sum(errors.square(), 1) - (expert.probs * log_probs).sum((1, 2))

    def _actor(self, explore: Explore, random: np.random.Generator | None) -> Actor:
        """`explore` is `exploratory_actions` in numpy, for continuous actions."""
        if self.spec.branches or not self._is_plain_mlp():
            return self.torch_actor(random)
        return SquashingActor(self.spec, self._numpy_network(), explore, self.epsilon, random)


class SquashedGaussianPolicy(ActorPolicy):
    """A tanh-squashed Gaussian over continuous values, and a softmax over each branch."""

    def distributions(self, outputs: Tensor, masks: Tensor | None) -> tuple[TanhNormal, Tensor]:
        """That Gaussian, and the branches' log probabilities."""
        n, limits = self.spec.continuous, (MIN_LOG_STD, self.settings.max_log_std)
        log_std = (outputs[:, n : 2 * n] + self.settings.log_std).clamp(*limits)
        logits = self.branches.masked(self.logits(outputs), masks)
        return TanhNormal(outputs[:, :n], log_std), logits.log_softmax(2)

    def sample(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> SampledAction:
        """A reparameterized sample, from standard normal `noise` [B, continuous]."""
        normal, log_probs = self.distributions(self.network(inputs), masks)
        unsquashed = normal.sample(noise)
        action = Action(unsquashed.tanh(), log_probs.exp())
        return SampledAction(action, normal.log_prob(unsquashed), log_probs)

    def log_prob(self, outputs: Tensor, masks: Tensor | None, choices: Tensor) -> Tensor:
        normal, log_probs = self.distributions(outputs, masks)
        action = self.stored_action(choices)
        unsquashed = action.values.clamp(-1 + 1e-6, 1 - 1e-6).atanh()
        return normal.log_prob(unsquashed) + (action.probs * log_probs).sum((1, 2))

    def with_random_actions(self, log_prob: Tensor, masks: Tensor | None, rate: Tensor) -> Tensor:
        """An action's log-probability, [B], if a uniform one takes the policy's place so often."""
        uniform = -self.spec.continuous * math.log(2) - self.max_discrete_entropy(masks)
        return torch.logaddexp((-rate).log1p() + log_prob, rate.log() + uniform)

    def max_discrete_entropy(self, masks: Tensor | None) -> Tensor:
        """The log of the number of allowed combinations of choices, [B], or [] without masks."""
        allowed = self.branches.valid if masks is None else self.branches.table(masks.float())
        return allowed.sum(-1).clamp_min(1).log().sum(-1)

    def noise(self, rows: int, generator: torch.Generator) -> Tensor:
        return self.normal(rows, self.spec.continuous, generator=generator)

    def exploratory_actions(
        self, outputs: Tensor, masks: Tensor | None, state: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        normal, log_probs = self.distributions(outputs, masks)
        values = normal.sample(self.noise(len(outputs), generator)).tanh()
        return torch.cat([values, self.branches.sample(log_probs, masks, generator)], 1), state

    def actor(self, random: np.random.Generator | None = None) -> Actor:
        def explore(outputs: Array, noise: Array, _: Array | None) -> tuple[Array, list[Array]]:
            n, limits = noise.shape[1], (MIN_LOG_STD, self.settings.max_log_std)
            log_std = (outputs[:, n:] + self.settings.log_std).clip(*limits)
            return np.tanh(outputs[:, :n] + np.exp(log_std) * noise), []

        return self._actor(explore, random)


class DeterministicPolicy(ActorPolicy):
    """It explores by Gaussian noise on its actions, or with a correlation, Ornstein-Uhlenbeck."""

    is_stochastic = False
    SPREAD: ClassVar = "fixed"

    def __init__(
        self,
        spec: Spec,
        settings: DeterministicActorCritic,
        generator: torch.Generator,
        network: Any = None,
    ) -> None:
        super().__init__(spec, settings, generator, network)
        self.exploration_width = spec.continuous
        self.follow_schedules(settings)

    def follow_schedules(self, settings: DeterministicActorCritic) -> None:
        super().follow_schedules(settings)
        self._noise_std, self._correlation = settings.action_noise, settings.noise_correlation

    def action(self, outputs: Tensor, masks: Tensor | None) -> Action:
        """From the outputs of its network, or of a target network of that."""
        probs = self.branches.masked(self.logits(outputs), masks).softmax(2)
        return Action(outputs[:, : self.spec.continuous].tanh(), probs)

    def exploratory_actions(
        self, outputs: Tensor, masks: Tensor | None, state: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        action, rows = self.action(outputs, masks), len(outputs)
        innovation = self.normal(*state.shape, generator=generator)
        noise = self._next_noise(state, innovation)
        values = (action.values + self._noise_std * noise).clamp(-1, 1)
        if not self.branches.count:
            return values, noise
        explores = torch.rand(rows, self.branches.count, generator=generator) < self._noise_std
        random = self.random_choices(rows, masks, generator)
        choices = random.where(explores.to(self.device), action.probs.argmax(2).float())
        return torch.cat([values, choices], 1), noise

    def actor(self, random: np.random.Generator | None = None) -> Actor:
        def explore(outputs: Array, noise: Array, state: Array | None) -> tuple[Array, list[Array]]:
            noise = self._next_noise(state, noise)
            return (np.tanh(outputs) + self._noise_std * noise).clip(-1, 1), [noise]

        return self._actor(explore, random)

    def _next_noise(self, state: Any, innovation: Any) -> Any:
        """From tensors or from arrays. Its variance tends to 1, whatever the correlation."""
        return self._correlation * state + math.sqrt(1 - self._correlation**2) * innovation
