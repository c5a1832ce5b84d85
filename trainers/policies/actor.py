"""Acting on every tick, where a call into torch costs more than its arithmetic.

A policy makes its own actor. A plain multilayer perceptron acts in numpy, and any other in torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from torch import Tensor

from .. import unity
from ..batches import action_range
from ..contract import Spec, Step
from ..experience.recurrent_state import RecurrentState
from ..networks.distributions.base import FORBIDDEN
from ..networks.distributions.head import Head
from ..networks.normalizer import Normalizer

Array = np.ndarray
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
        return slots, *self(step.observations, step.masks, first, state.get(slots))

    def __call__(
        self,
        observations: Mapping[str, Array],
        masks: Array | None,
        first: int = 0,
        memory: Array | None = None,
    ) -> tuple[Array, Array]:
        """Choices and actions for the rows from `first` on."""
        sensors = [values[first:] for values in observations.values()]
        choices, actions = self._choose(sensors, None if masks is None else masks[first:], memory)
        center, scale, low, high = self._range
        return choices, np.minimum(np.maximum(center + scale * actions, low), high)

    def refresh(self) -> None:  # noqa: B027
        """Call this after the policy's weights have changed."""

    @abstractmethod
    def _choose(
        self, sensors: list[Array], masks: Array | None, memory: Array | None
    ) -> tuple[Array, Array]:
        """The choices, and the actions before they are scaled to their bounds."""


class TorchActor(Actor):
    def __init__(self, spec: Spec, choose: Choose, device: torch.device) -> None:
        super().__init__(spec)
        self._choose_in_torch, self._device = choose, device

    @torch.no_grad()
    def _choose(
        self, sensors: list[Array], masks: Array | None, memory: Array | None
    ) -> tuple[Array, Array]:
        observations = dict(zip(self._spec.observations, map(self._tensor, sensors), strict=True))
        optional = [None if array is None else self._tensor(array) for array in (masks, memory)]
        choices, actions = self._choose_in_torch(observations, *optional)
        return choices.cpu().numpy(), actions.cpu().numpy()

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(array).to(self._device)


class NumpyActor(Actor):
    """Holds a numpy copy of a normalizer, and of the weights and biases of linear layers."""

    def __init__(
        self, spec: Spec, normalizer: Normalizer, parameters: Iterable[Tensor], activation: str
    ) -> None:
        super().__init__(spec)
        self._normalizer, self._parameters = normalizer, [*parameters]
        self._activation = _relu if activation == "relu" else np.tanh
        self._count, self._clip = 0.0, normalizer.limit
        self.refresh()

    def refresh(self) -> None:
        if (count := self._normalizer.count.item()) != self._count:
            self._mean, self._std = (moment.cpu().numpy() for moment in self._normalizer.moments())
            self._count = count
        weights = [parameter.numpy(force=True).T.copy() for parameter in self._parameters]
        self._layers = list(zip(weights[::2], weights[1::2], strict=True))

    def _outputs(self, sensors: list[Array]) -> Array:
        x = sensors[0]
        if len(sensors) > 1 or x.ndim != 2:
            x = np.concatenate([values.reshape(len(x), -1) for values in sensors], axis=1)
        if self._count:
            x = (x - self._mean) / self._std
            x = np.minimum(np.maximum(x, -self._clip), self._clip) if self._clip else x
        for weight, bias in self._layers[:-1]:
            x = self._activation(x.dot(weight) + bias)
        weight, bias = self._layers[-1]
        return np.asarray(x.dot(weight) + bias)

    def _argmax(self, scores: Array, masks: Array | None) -> Array:
        """The index of the best allowed choice of each branch."""
        if masks is not None:
            scores[~masks] = FORBIDDEN
        indices = np.empty((len(scores), len(self._spec.branches)), np.float32)
        for column, size in enumerate(self._spec.branches):
            indices[:, column], scores = scores[:, :size].argmax(1), scores[:, size:]
        return indices


class SamplingActor(NumpyActor):
    """The outputs are the means of a Gaussian, and then the logits of each branch."""

    def __init__(
        self,
        spec: Spec,
        normalizer: Normalizer,
        parameters: Iterable[Tensor],
        activation: str,
        head: Head,
        log_std: Tensor,
        random: np.random.Generator | None,
    ) -> None:
        self._head, self._log_std, self._random = head, log_std, random
        self._continuous = spec.continuous
        super().__init__(spec, normalizer, parameters, activation)

    def refresh(self) -> None:
        super().refresh()
        self._action_std = self._log_std.detach().exp().cpu().numpy()

    def _choose(
        self, sensors: list[Array], masks: Array | None, memory: Array | None
    ) -> tuple[Array, Array]:
        outputs, n = self._outputs(sensors), self._continuous
        noise = self._head.noise(len(outputs), self._random)
        if not self._spec.branches:
            choices = outputs + self._action_std * noise
            return choices, choices
        choices = self._argmax(outputs[:, n:] + noise[:, n:], masks)
        if n:
            choices = np.concatenate([outputs[:, :n] + self._action_std * noise[:, :n], choices], 1)
        return choices, choices


class EpsilonGreedyActor(NumpyActor):
    """The outputs in `columns` rank the choices of each branch."""

    def __init__(
        self,
        spec: Spec,
        normalizer: Normalizer,
        parameters: Iterable[Tensor],
        columns: Array,
        epsilon: Tensor,
        random: np.random.Generator | None,
    ) -> None:
        super().__init__(spec, normalizer, parameters, "relu")
        self._columns, self._epsilon, self._random = columns, epsilon, random

    def _choose(
        self, sensors: list[Array], masks: Array | None, memory: Array | None
    ) -> tuple[Array, Array]:
        scores = self._outputs(sensors)[:, self._columns]
        if self._random is not None:
            explores = self._random.random(len(scores)) < self._epsilon.item()
            if count := np.count_nonzero(explores):
                scores[explores] = self._random.random((count, scores.shape[1]))
        choices = self._argmax(scores, masks)
        return choices, choices


def _relu(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0, out=x))
