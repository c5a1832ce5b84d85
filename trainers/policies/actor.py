"""Acting on every tick, where a call into torch costs more than its arithmetic.

A policy makes its own actor. A plain multilayer perceptron acts in numpy, and any other in torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from .. import unity
from ..batches import action_range
from ..contract import Spec, Step
from ..experience.recurrent_state import RecurrentState
from ..networks.distributions.base import FORBIDDEN
from ..networks.normalizer import Normalizer

Array = np.ndarray
Chosen = tuple[Array, Array]  # choices and actions
DrawNoise = Callable[[int], Array]  # for so many rows
Choose = Callable[[dict[str, Tensor], Tensor | None, Tensor | None], tuple[Tensor, Tensor]]


class Actor(ABC):
    """Computes `Policy.forward` on numpy arrays."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._range = [bound.numpy() for bound in action_range(spec)]

    def act(self, step: Step, state: RecurrentState) -> tuple[Array, Array, Array]:
        """The slots, choices and actions of a step's waiting agents."""
        step, first = unity.as_learned(self._spec, step), len(step.terminated)
        slots = step.slots[first:]
        observations = {name: values[first:] for name, values in step.observations.items()}
        masks = None if step.masks is None else step.masks[first:]
        return slots, *self(observations, masks, state.get(slots))

    def __call__(
        self, observations: Mapping[str, Array], masks: Array | None, memory: Array | None = None
    ) -> Chosen:
        choices, actions = self._choose([*observations.values()], masks, memory)
        center, scale, low, high = self._range
        return choices, np.minimum(np.maximum(center + scale * actions, low), high)

    def refresh(self) -> None:  # noqa: B027
        """Call this after the policy's weights have changed."""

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


class NumpyMLP:
    """A numpy copy of a normalizer, and of the weights and biases of linear layers."""

    def __init__(self, normalizer: Normalizer, weights: Iterable[Tensor], activation: str) -> None:
        self._normalizer, self._weights = normalizer, [*weights]
        self._activation = _relu if activation == "relu" else np.tanh
        self._count, self._clip = 0.0, normalizer.clip

    def refresh(self) -> None:
        if (count := self._normalizer.count.item()) != self._count:
            self._mean, self._std = (moment.cpu().numpy() for moment in self._normalizer.moments())
            self._count = count
        weights = [weight.numpy(force=True).T.copy() for weight in self._weights]
        self._layers = list(zip(weights[::2], weights[1::2], strict=True))

    def outputs(self, sensors: list[Array]) -> Array:
        x = sensors[0]
        if len(sensors) > 1 or x.ndim != 2:
            x = np.concatenate([values.reshape(len(x), -1) for values in sensors], axis=1)
        if self._count:
            x = (x - self._mean) / self._std
            x = np.minimum(np.maximum(x, -self._clip), self._clip) if self._clip else x
        for weight, bias in self._layers[:-1]:
            x = self._activation(x.dot(weight) + bias)
        weight, bias = self._layers[-1]
        outputs: Array = x.dot(weight) + bias
        return outputs


class SamplingActor(Actor):
    """The outputs are the means of a Gaussian, and then the logits of each branch."""

    def __init__(self, spec: Spec, mlp: NumpyMLP, log_std: Tensor, noise: DrawNoise) -> None:
        super().__init__(spec)
        self._mlp, self._log_std, self._noise = mlp, log_std, noise
        self.refresh()

    def refresh(self) -> None:
        self._mlp.refresh()
        self._std = self._log_std.detach().exp().cpu().numpy()

    def _choose(self, sensors: list[Array], masks: Array | None, memory: Array | None) -> Chosen:
        outputs = self._mlp.outputs(sensors)
        noise = self._noise(len(outputs))
        if not self._spec.branches:
            choices = outputs + self._std * noise
            return choices, choices
        n = len(self._std)
        choices = _argmax(outputs[:, n:] + noise[:, n:], masks, self._spec.branches)
        if n:
            choices = np.concatenate([outputs[:, :n] + self._std * noise[:, :n], choices], 1)
        return choices, choices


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
        scores = self._mlp.outputs(sensors)[:, self._columns]
        if self._random is not None:
            explores = self._random.random(len(scores)) < self._epsilon.item()
            if count := np.count_nonzero(explores):
                scores[explores] = self._random.random((count, scores.shape[1]))
        choices = _argmax(scores, masks, self._spec.branches)
        return choices, choices


def _argmax(scores: Array, masks: Array | None, branches: tuple[int, ...]) -> Array:
    """The index of the best allowed choice of each branch."""
    if masks is not None:
        scores[~masks] = FORBIDDEN
    indices = np.empty((len(scores), len(branches)), np.float32)
    for column, size in enumerate(branches):
        indices[:, column], scores = scores[:, :size].argmax(1), scores[:, size:]
    return indices


def _relu(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0, out=x))
