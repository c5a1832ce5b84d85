"""Acting on every tick, where a call into torch costs more than its arithmetic.

A policy makes its own actor. A plain network on vectors acts in numpy, and any other in torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from .. import unity
from ..batches import action_range
from ..contract import Spec, Step
from ..experience.recurrent_state import RecurrentState
from ..networks.distributions.base import FORBIDDEN
from .numpy_network import NumpyMLP, RowVectors

Array = np.ndarray
Chosen = tuple[Array, Array]  # choices and actions
DrawNoise = Callable[[int], Array]  # for so many rows
# From a network's outputs, standard normal noise and the exploration state, to values and state.
Explore = Callable[[Array, Array, Array | None], tuple[Array, list[Array]]]
Choose = Callable[[dict[str, Tensor], Tensor | None, Tensor | None], tuple[Tensor, Tensor]]


class Actor(ABC):
    """Computes `Policy.forward` on numpy arrays."""

    worker = 0, 1  # its index and the number of workers, each of which counts its slots from 0

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        center, scale, low, high = (bound.numpy() for bound in action_range(spec))
        self._range = RowVectors(center, scale, low, high)
        self._is_scaled = bool(center.any() or (scale != 1).any())

    def act(self, step: Step, state: RecurrentState) -> tuple[Array, Array, Array]:
        """The slots, choices and actions of a step's waiting agents."""
        step, first = unity.as_learned(self._spec, step), len(step.terminated)
        slots, observations, masks = step.slots, step.observations, step.masks
        if first:
            slots, masks = slots[first:], None if masks is None else masks[first:]
            observations = {name: values[first:] for name, values in observations.items()}
        return slots, *self(observations, masks, self._state_of(slots, state))

    def __call__(
        self, observations: Mapping[str, Array], masks: Array | None, memory: Array | None = None
    ) -> Chosen:
        choices, actions = self._choose([*observations.values()], masks, memory)
        center, scale, low, high = self._range.for_rows(len(actions))
        if self._is_scaled:
            actions = center + scale * actions
        return choices, np.minimum(np.maximum(actions, low), high)

    def refresh(self) -> None:  # noqa: B027
        """Call this after the policy's weights have changed."""

    def _state_of(self, slots: Array, state: RecurrentState) -> Array | None:
        return state.get(slots)

    @abstractmethod
    def _choose(self, sensors: list[Array], masks: Array | None, memory: Array | None) -> Chosen:
        """The choices, and the actions before they are scaled to their bounds."""


class TorchActor(Actor):
    def __init__(self, spec: Spec, choose: Choose, device: torch.device) -> None:
        super().__init__(spec)
        self._choose_in_torch, self._device = choose, device

    @torch.no_grad()
    def _choose(self, sensors: list[Array], masks: Array | None, memory: Array | None) -> Chosen:
        observations = dict(zip(self._spec.observations, map(self._tensor, sensors), strict=True))
        optional = [None if array is None else self._tensor(array) for array in (masks, memory)]
        choices, actions = self._choose_in_torch(observations, *optional)
        return choices.cpu().numpy(), actions.cpu().numpy()

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(array).to(self._device)


class SamplingActor(Actor):
    """The outputs are the means of a Gaussian, and then the logits of each branch."""

    def __init__(self, spec: Spec, mlp: NumpyMLP, log_std: Tensor, noise: DrawNoise) -> None:
        super().__init__(spec)
        self._mlp, self._log_std, self._noise = mlp, log_std, noise
        self.refresh()

    def refresh(self) -> None:
        self._mlp.refresh()
        self._std = RowVectors(self._log_std.detach().exp().cpu().numpy())

    def _choose(self, sensors: list[Array], masks: Array | None, memory: Array | None) -> Chosen:
        outputs, state = self._mlp.step(sensors, memory)
        noise, (std,) = self._noise(len(outputs)), self._std.for_rows(len(outputs))
        if not self._spec.branches:
            actions = outputs + std * noise
        else:
            n = std.shape[1]
            actions = best_allowed(outputs[:, n:] + noise[:, n:], masks, self._spec.branches)
            if n:
                actions = np.concatenate([outputs[:, :n] + std * noise[:, :n], actions], 1)
        return np.concatenate([actions, *state], 1) if state else actions, actions


class SquashingActor(Actor):
    """For continuous actions from replay. The first outputs are their means, before the tanh."""

    def __init__(
        self, spec: Spec, mlp: NumpyMLP, explore: Explore, epsilon: Tensor, random: Generator | None
    ) -> None:
        super().__init__(spec)
        self._mlp, self._explore, self._epsilon, self._random = mlp, explore, epsilon, random
        self.refresh()

    def refresh(self) -> None:
        self._mlp.refresh()

    def _choose(self, sensors: list[Array], masks: Array | None, memory: Array | None) -> Chosen:
        outputs, _ = self._mlp.step(sensors, None)
        means = outputs[:, : self._spec.continuous]
        if (random := self._random) is None:
            return means, np.tanh(means)
        values, state = self._explore(
            outputs, random.standard_normal(means.shape, np.float32), memory
        )
        if epsilon := self._epsilon.item():
            explores = random.random(len(values)) < epsilon
            values[explores] = random.uniform(-1, 1, values[explores].shape)
        return np.concatenate([values, *state], 1) if state else values, values


class EpsilonGreedyActor(Actor):
    """The outputs in `columns` rank the choices of each branch."""

    def __init__(
        self, spec: Spec, mlp: NumpyMLP, columns: Array, epsilon: Tensor, random: Generator | None
    ) -> None:
        super().__init__(spec)
        self._mlp, self._columns, self._epsilon, self._random = mlp, columns, epsilon, random
        self.refresh()

    def refresh(self) -> None:
        self._mlp.refresh()

    def _choose(self, sensors: list[Array], masks: Array | None, memory: Array | None) -> Chosen:
        scores = self._mlp.step(sensors, None)[0].take(self._columns, 1)
        if self._random is not None:
            explores = self._random.random(len(scores)) < self._epsilon.item()
            if count := np.count_nonzero(explores):
                scores[explores] = self._random.random((count, scores.shape[1]))
        choices = best_allowed(scores, masks, self._spec.branches)
        return choices, choices


def best_allowed(scores: Array, masks: Array | None, branches: tuple[int, ...]) -> Array:
    """The index of the best allowed choice of each branch."""
    if masks is not None:
        scores[~masks] = FORBIDDEN
    if len(branches) == 1:
        return np.asarray(scores.argmax(1, keepdims=True), np.float32)
    indices = np.empty((len(scores), len(branches)), np.float32)
    for column, size in enumerate(branches):
        indices[:, column], scores = scores[:, :size].argmax(1), scores[:, size:]
    return indices
