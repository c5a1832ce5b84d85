"""Acting on every tick, where a call into torch costs more than the sums it does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch

from .distributions import FORBIDDEN
from .explorer import Explorer
from .policy import Policy

if TYPE_CHECKING:
    from envs.batch import Step

    from ..experience.memories import Memories


class Actor:
    """Computes `Policy.forward` on numpy arrays. Make a new one when the policy has changed.

    The usual policy over plain numbers runs in numpy. Any other runs in torch, on its own device.
    """

    def __init__(self, policy: Policy, random: np.random.Generator | None = None) -> None:
        """Without `random`, it always makes the most typical choice."""
        self._policy, self._random = policy, random
        layout, design = policy.layout, policy.design
        self._continuous, self._branches = layout.continuous, layout.branches
        self._range = [bound.numpy() for bound in policy.action_range()]
        self._in_numpy = (
            not isinstance(policy, Explorer)
            and all(it.is_flat and not it.categories for it in layout.observations.values())
            and not (design.rnn or design.network or layout.switches or design.spread == "state")
            and (design.distribution, design.discrete) == ("normal", "categorical")
            and design.normalize_at == "before"
        )
        if self._in_numpy:
            self._standardize, self._limit = bool(policy.normalizer.count), design.observation_clip
            self._mean, self._spread = (it.cpu().numpy() for it in policy.normalizer.moments())
            weights = [it.detach().cpu().numpy().T.copy() for it in policy.network.parameters()]
            self._layers = list(zip(weights[::2], weights[1::2], strict=True))
            self._std = policy.log_std.detach().exp().cpu().numpy()

    def answer(self, step: Step, memories: Memories) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slots, choices and actions of a step's waiting agents."""
        first = len(step.terminated)
        slots = step.slots[first:]
        return slots, *self(step.observations, step.masks, first, memories.of(slots))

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
            noise = self._noise(len(sensors[0]))
            choices = actions = self._sample(self._outputs(sensors), masks, noise)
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

        observations = dict(zip(policy.layout.observations, map(placed, sensors), strict=True))
        allowed, remembered = (None if it is None else placed(it) for it in (masks, memory))
        if self._random and isinstance(policy, Explorer):
            generator = torch.Generator().manual_seed(int(self._random.integers(2**63)))
            choices, actions = policy.explore(observations, allowed, remembered, generator)
        else:
            noise = placed(self._noise(len(sensors[0])))
            inputs = policy.inputs(observations, remembered)
            choices, actions = policy.choose(inputs, allowed, noise)
        return choices.cpu().numpy(), actions.cpu().numpy()

    def _outputs(self, sensors: list[np.ndarray]) -> np.ndarray:
        x = sensors[0]
        if len(sensors) > 1 or x.ndim != 2:
            x = np.concatenate([values.reshape(len(x), -1) for values in sensors], axis=1)
        if self._standardize:
            x = (x - self._mean) / self._spread
            x = np.minimum(np.maximum(x, -self._limit), self._limit) if self._limit else x
        for weight, bias in self._layers[:-1]:
            x = np.tanh(x.dot(weight) + bias)
        weight, bias = self._layers[-1]
        return np.asarray(x.dot(weight) + bias)

    def _sample(
        self, outputs: np.ndarray, masks: np.ndarray | None, noise: np.ndarray
    ) -> np.ndarray:
        if not self._branches:
            return np.asarray(outputs + self._std * noise)
        n = self._continuous
        choices = np.empty((len(outputs), n + len(self._branches)), np.float32)
        choices[:, :n] = outputs[:, :n] + self._std * noise[:, :n]
        scores = outputs[:, n:] + noise[:, n:]
        if masks is not None:
            scores[~masks] = FORBIDDEN
        for column, size in enumerate(self._branches, n):
            choices[:, column], scores = scores[:, :size].argmax(1), scores[:, size:]
        return choices
