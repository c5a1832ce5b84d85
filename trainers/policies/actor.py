"""Acting on every tick, where a call into torch costs more than the sums it does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from .. import unity
from ..contract import Step
from ..networks.distributions.base import FORBIDDEN
from ..networks.mlp import MLP
from ..networks.network import Network
from ..networks.normalizer import Normalizer
from .exploration import ExplorationPolicy
from .options import OptionPolicy
from .policy import Policy
from .q_policy import QPolicy

if TYPE_CHECKING:
    from ..experience.recurrent_state import RecurrentState

_PLAIN_PARTS = (Policy, Normalizer, Network, MLP, nn.ModuleList, nn.Linear)


class Actor:
    """Computes `Policy.forward` on numpy arrays. Call `refresh` when the policy has changed.

    The usual policy or Q-network over plain numbers runs in numpy. Any other runs in torch, on its
    own device.
    """

    def __init__(self, policy: Policy, random: np.random.Generator | None = None) -> None:
        """Without `random`, it always makes the most typical choice."""
        self._policy, self._random = policy, random
        self._continuous, self._branches = policy.spec.continuous, policy.spec.branches
        self._range = [bound.numpy() for bound in policy.action_range()]
        self._is_greedy = isinstance(policy, QPolicy)
        self._activate = _relu if self._is_greedy else np.tanh
        self._in_numpy, self._limit = _is_plain(policy), policy.settings.observation_clip
        self._count = 0.0  # of the normalizer, when its moments were read
        self._parameters = [*policy.network.parameters()]
        self._columns: np.ndarray | slice = slice(None)  # of the outputs, one for each choice
        if isinstance(policy, QPolicy):
            self._parameters += policy.top.parameters()
            self._columns = policy.advantage_columns().numpy()
        self.refresh()

    def refresh(self) -> None:
        if not self._in_numpy:
            return
        policy = self._policy
        if (count := policy.normalizer.count.item()) != self._count:
            self._mean, self._spread = (it.cpu().numpy() for it in policy.normalizer.moments())
            self._count = count
        weights = [it.numpy(force=True).T.copy() for it in self._parameters]
        self._layers = list(zip(weights[::2], weights[1::2], strict=True))
        if self._continuous:
            self._std = policy.log_std.detach().exp().cpu().numpy()

    def answer(
        self, step: Step, recurrent_state: RecurrentState
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slots, choices and actions of a step's waiting agents."""
        step, first = unity.as_learned(self._policy.spec, step), len(step.terminated)
        slots = step.slots[first:]
        return slots, *self(step.observations, step.masks, first, recurrent_state.of(slots))

    def __call__(
        self,
        observations: Mapping[str, np.ndarray],
        masks: np.ndarray | None,
        first: int = 0,
        memory: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Choices and actions for the rows from `first` on."""
        sensors = [values[first:] for values in observations.values()]
        masks = None if masks is None else masks[first:]
        if self._in_numpy:
            outputs = self._outputs(sensors)
            if self._is_greedy:
                choices = actions = self._best(self._strayed(outputs[:, self._columns]), masks)
            else:
                choices = actions = self._sample(outputs, masks, self._noise(len(outputs)))
        else:
            choices, actions = self._choose_in_torch(sensors, masks, memory)
        middle, reach, low, high = self._range
        return choices, np.minimum(np.maximum(middle + reach * actions, low), high)

    def _noise(self, rows: int) -> np.ndarray:
        head = self._policy.head
        if self._random is None:
            return np.zeros((rows, head.widths.noise), np.float32)
        normal = self._random.standard_normal((rows, head.normals), np.float32)
        if not self._branches:
            return normal
        gumbel = self._random.gumbel(size=(rows, sum(self._branches)))
        return np.concatenate([normal, gumbel], axis=1, dtype=np.float32)

    @torch.no_grad()
    def _choose_in_torch(
        self, sensors: list[np.ndarray], masks: np.ndarray | None, memory: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        policy = self._policy

        def placed(values: np.ndarray) -> torch.Tensor:
            return torch.tensor(values).to(policy.device)

        observations = dict(zip(policy.spec.observations, map(placed, sensors), strict=True))
        allowed, remembered = (None if it is None else placed(it) for it in (masks, memory))
        if self._random and isinstance(policy, ExplorationPolicy):
            generator = torch.Generator().manual_seed(int(self._random.integers(2**63)))
            choices, actions = policy.explore(observations, allowed, remembered, generator)
        else:
            noise = placed(self._noise(len(sensors[0])))
            inputs = policy.inputs(observations, remembered)
            if self._random and isinstance(policy, OptionPolicy):
                gumbel = self._random.gumbel(size=(len(noise), policy.count + 1)).astype("f")
                choices, actions = policy.choose(inputs, allowed, noise, placed(gumbel))
            else:
                choices, actions = policy.choose(inputs, allowed, noise)
        return choices.cpu().numpy(), actions.cpu().numpy()

    def _outputs(self, sensors: list[np.ndarray]) -> np.ndarray:
        x = sensors[0]
        if len(sensors) > 1 or x.ndim != 2:
            x = np.concatenate([values.reshape(len(x), -1) for values in sensors], axis=1)
        if self._count:
            x = (x - self._mean) / self._spread
            x = np.minimum(np.maximum(x, -self._limit), self._limit) if self._limit else x
        for weight, bias in self._layers[:-1]:
            x = self._activate(x.dot(weight) + bias)
        weight, bias = self._layers[-1]
        return np.asarray(x.dot(weight) + bias)

    def _sample(
        self, outputs: np.ndarray, masks: np.ndarray | None, noise: np.ndarray
    ) -> np.ndarray:
        if not self._branches:
            return np.asarray(outputs + self._std * noise)
        n = self._continuous
        indices = self._best(outputs[:, n:] + noise[:, n:], masks)
        return (
            np.concatenate([outputs[:, :n] + self._std * noise[:, :n], indices], 1)
            if n
            else indices
        )

    def _strayed(self, scores: np.ndarray) -> np.ndarray:
        """In training, a share epsilon of the rows get random ones."""
        if self._random is not None and isinstance(self._policy, ExplorationPolicy):
            blind = self._random.random(len(scores)) < self._policy.epsilon.item()
            if count := np.count_nonzero(blind):
                scores[blind] = self._random.random((count, scores.shape[1]))
        return scores

    def _best(self, scores: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        if masks is not None:
            scores[~masks] = FORBIDDEN
        indices = np.empty((len(scores), len(self._branches)), np.float32)
        for column, size in enumerate(self._branches):
            indices[:, column], scores = scores[:, :size].argmax(1), scores[:, size:]
        return indices


def _is_plain(policy: Policy) -> bool:
    """Whether it is one perceptron, whose outputs are means, logits or values."""
    spec, design = policy.spec, policy.settings
    if design.memory_width or design.network or design.normalize_at != "before":
        return False
    if not all(it.is_flat and not it.categories for it in spec.observations.values()):
        return False
    if isinstance(policy, ExplorationPolicy):
        return type(policy) is QPolicy and policy.atoms == 1 and not policy.top.noise_width
    if any(type(part) not in _PLAIN_PARTS or is_hooked(part) for part in policy.modules()):
        return False  # a user's algorithm has changed it
    usual = (design.distribution, design.discrete) == ("normal", "categorical")
    return usual and not spec.switches and design.spread != "state"


def is_hooked(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def _relu(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(x, 0, out=x))
