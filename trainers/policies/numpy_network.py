"""numpy copies of the plain networks, for actors."""

import itertools
from collections.abc import Callable, Iterable

import numpy as np
from torch import Tensor

from ..networks.normalizer import Normalizer
from ..networks.recurrent import Recurrent
from ..privileged import SensorView

Array = np.ndarray
_ZERO = np.zeros((), np.float32)  # a Python number would be converted in every call
_MAX_REPEATS = 128  # rows, beyond which broadcasting costs less than reading the repeats


class RowVectors:
    """Vectors that apply to every row of a batch, such as biases.

    Broadcasting doubles the cost of a small numpy call, so they are repeated to the batch's size.
    """

    def __init__(self, *vectors: Array) -> None:
        self._vectors = self._repeated = [vector[None] for vector in vectors]
        self._rows = 1

    def for_rows(self, rows: int) -> list[Array]:
        if rows != self._rows:
            repeats = rows if rows <= _MAX_REPEATS else 1
            self._rows, self._repeated = rows, [each.repeat(repeats, 0) for each in self._vectors]
        return self._repeated


class NumpyMLP:
    """A copy of a normalizer, and of the weights and biases of linear layers."""

    def __init__(
        self,
        normalizer: Normalizer,
        view: SensorView | None,
        weights: Iterable[Tensor],
        activation: str,
    ) -> None:
        self._normalizer, self._view, self._parameters = normalizer, view, [*weights]
        self._activation = _ACTIVATIONS[activation]
        self._count = 0.0

    def refresh(self) -> None:
        if (count := self._normalizer.count.item()) != self._count:
            mean, std = (moment.cpu().numpy() for moment in self._normalizer.moments())
            if self._view:
                mean, std = mean[self._view.columns], std[self._view.columns]
            clip = np.full_like(mean, self._normalizer.clip or np.inf)
            self._count, self._scaling = count, RowVectors(mean, std, -clip, clip)
        self._weights, self._biases = _copies(self._parameters)

    def step(self, sensors: list[Array], memory: Array | None) -> tuple[Array, list[Array]]:
        """The outputs, and the parts of any new recurrent state."""
        if self._view:
            sensors = [*itertools.compress(sensors, self._view.kept)]
        x = sensors[0]
        if len(sensors) > 1 or x.ndim != 2:
            x = np.concatenate([values.reshape(len(x), -1) for values in sensors], axis=1)
        if self._count:
            mean, std, low, high = self._scaling.for_rows(len(x))
            x = np.minimum(np.maximum((x - mean) / std, low), high)
        biases = self._biases.for_rows(len(x))
        x = x.dot(self._weights[0]) + biases[0]
        for layer in range(1, len(biases)):
            x = self._activation(x).dot(self._weights[layer]) + biases[layer]
        return x, []


class NumpyRecurrent(NumpyMLP):
    """A copy of a `Recurrent` network. The multilayer perceptron is its body."""

    def __init__(
        self, normalizer: Normalizer, network: Recurrent, activation: str, cell: str
    ) -> None:
        super().__init__(normalizer, network.body.view, network.body.parameters(), activation)
        layers = network.from_input, network.from_memory, network.last
        self._cell_parameters = [each for layer in layers for each in (layer.weight, layer.bias)]
        self._body_activation = _ACTIVATIONS[network.activation]
        self._cell = _lstm if cell == "lstm" else _gru

    def refresh(self) -> None:
        super().refresh()
        self._cell_weights, self._cell_biases = _copies(self._cell_parameters)

    def step(self, sensors: list[Array], memory: Array | None) -> tuple[Array, list[Array]]:
        assert memory is not None
        features = self._body_activation(super().step(sensors, None)[0])
        input_weight, memory_weight, last_weight = self._cell_weights
        input_bias, memory_bias, last_bias = self._cell_biases.for_rows(len(features))
        from_input = features.dot(input_weight) + input_bias
        from_memory = memory[:, : len(memory_weight)].dot(memory_weight) + memory_bias
        state = self._cell(from_input, from_memory, memory)
        has_bypass = len(last_weight) > len(memory_weight)
        hidden = np.concatenate([features, state[0]], 1) if has_bypass else state[0]
        return hidden.dot(last_weight) + last_bias, state


def _lstm(from_input: Array, from_memory: Array, memory: Array) -> list[Array]:
    """The new h and c. The gates are in torch's order."""
    gates = _by_gate(from_input + from_memory, 4)
    i, f, _, o = _sigmoid(gates)
    c = f * memory[:, f.shape[1] :] + i * np.tanh(gates[2])
    return [o * np.tanh(c), c]


def _gru(from_input: Array, from_memory: Array, memory: Array) -> list[Array]:
    from_input, from_memory = _by_gate(from_input, 3), _by_gate(from_memory, 3)
    reset, update = _sigmoid(from_input[:2] + from_memory[:2])
    new = np.tanh(from_input[2] + reset * from_memory[2])
    return [new + update * (memory - new)]


def _by_gate(columns: Array, gates: int) -> Array:
    """From [N, gates * size] to [gates, N, size], in which each gate is contiguous."""
    return columns.reshape(len(columns), gates, -1).swapaxes(0, 1).copy()


def _copies(parameters: list[Tensor]) -> tuple[list[Array], RowVectors]:
    """The weights [inputs, outputs] and the biases, from parameters that alternate."""
    arrays = [parameter.numpy(force=True).copy().T for parameter in parameters]
    return arrays[::2], RowVectors(*arrays[1::2])


def _sigmoid(x: Array) -> Array:
    """By tanh, which unlike exp cannot overflow."""
    return np.asarray(0.5 * np.tanh(0.5 * x) + 0.5)


def _relu(x: Array) -> Array:
    return np.asarray(np.maximum(x, _ZERO, out=x))


def _normalized_relu(x: Array) -> Array:
    centered = x - x.sum(1, keepdims=True) / x.shape[1]
    variance = np.einsum("ij,ij->i", centered, centered)[:, None] / x.shape[1]
    return _relu(centered / np.sqrt(variance + 1e-5))


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": _relu,
    "normalized_relu": _normalized_relu,
    "swish": lambda x: x * _sigmoid(x),
    "elu": lambda x: np.maximum(x, np.expm1(np.minimum(x, _ZERO))),
}
