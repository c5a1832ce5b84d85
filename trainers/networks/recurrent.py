"""The recurrent network: a GRU (Cho et al. 2014) or an LSTM (Gers et al. 2000)."""

import dataclasses
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..batches import Inputs, SequenceWindow, map_tensors
from ..contract import Spec
from ..settings import NetworkSettings
from .distributions.base import columns
from .mlp import ACTIVATIONS, linear, tanh
from .network import Network


class Recurrent(nn.Module):
    """The output layer reads both the cell and its input, so that reflexes are learned as fast.
    Without `cell_bypass` it reads only the cell, whose input is then the last hidden layer.

    A rollout's rows come in sequences of `sequence_length`, the last of which may be short. A row
    that does not continue the one before it starts from its stored state (Kapturowski et al. 2019),
    so no row is padding. Replayed sequences come with a `window`. In acting, each row stands alone.
    """

    def __init__(
        self,
        spec: Spec,
        settings: NetworkSettings,
        outputs: int,
        gain: float,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self._size = size = settings.memory_size
        self._length = settings.sequence_length
        self._is_lstm = settings.cell == "lstm"
        gates = size * (4 if self._is_lstm else 3)
        self._bypass, hidden = settings.cell_bypass, settings.hidden
        self.activation = "tanh" if self._bypass else settings.hidden_activation  # of the body
        *layers, width = (*hidden, size) if self._bypass or not hidden else hidden
        body = dataclasses.replace(settings, hidden=tuple(layers))
        self.body = Network(spec, body, width, math.sqrt(2), generator)
        self.from_input = linear(width, gates, 1.0, generator, settings.orthogonal)
        self.from_memory = linear(size, gates, 1.0, generator, settings.orthogonal)
        self.last = linear(size * (1 + self._bypass), outputs, gain, generator, settings.orthogonal)
        self.from_input.bias.data[size : 2 * size] = 1  # the forget gate starts out mostly open

    @property
    def encoders(self) -> nn.ModuleList:
        return self.body.encoders

    def forward(self, inputs: Inputs) -> Tensor:
        return self.step(inputs)[0]

    def step(self, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and the state that each row leaves with."""
        assert inputs.memory is not None
        if inputs.window:
            features, memory = self._replay(inputs.without_memory(), inputs.memory, inputs.window)
        else:
            features = self._features(inputs)
            gates = self._cell_inputs(features)
            if inputs.continues is None:
                memory = self.cell(gates, inputs.memory)
            else:
                memory = self._unroll(gates, inputs.memory, inputs.continues)
        hidden = memory[:, : self._size] if self._is_lstm else memory
        return self.last(torch.cat([features, hidden], 1) if self._bypass else hidden), [memory]

    def without_encoders(self) -> nn.Module:
        return nn.ModuleList([self.body.mlp, self.from_input, self.from_memory, self.last])

    def share_encoders(self, encoders: nn.ModuleList) -> None:
        self.body.share_encoders(encoders)

    def update_normalizer(self, inputs: Inputs) -> None:
        self.body.update_normalizer(inputs)

    def has_statistics(self) -> bool:
        return self.body.has_statistics()

    def cell(self, from_input: Tensor, memory: Tensor) -> Tensor:
        """One step, with the gates in torch's order. An LSTM's memory is h, then c."""
        size = self._size
        if self._is_lstm:
            h, c = columns(memory, [size, size])
            i, f, g, o = columns(from_input + self.from_memory(h), [size] * 4)
            c = f.sigmoid() * c + i.sigmoid() * tanh(g)
            return torch.cat([o.sigmoid() * tanh(c), c], 1)
        (input_gates, input_new), (memory_gates, memory_new) = (
            columns(part, [2 * size, size]) for part in (from_input, self.from_memory(memory))
        )
        reset, update = columns((input_gates + memory_gates).sigmoid(), [size, size])
        new = tanh(input_new + reset * memory_new)
        return new + update * (memory - new)

    def _features(self, inputs: Inputs) -> Tensor:
        return ACTIVATIONS[self.activation](self.body(inputs))

    def _cell_inputs(self, features: Tensor) -> Tensor:
        """The part of a step that needs no memory, and so is computed for all steps at once."""
        gates: Tensor = self.from_input(features)
        return gates

    def _replay(
        self, inputs: Inputs, memory: Tensor, window: SequenceWindow
    ) -> tuple[Tensor, Tensor]:
        """The burn-in only refreshes a state that older weights made, and has no gradient."""
        count, burn_in = len(memory), len(memory) * len(window.valid)
        if burn_in:
            with torch.no_grad():
                features = self._features(map_tensors(lambda rows: rows[:burn_in], inputs))
                steps = self._cell_inputs(features).split(count)
                for gates, valid in zip(steps, window.valid, strict=True):
                    memory = self.cell(gates, memory).where(valid, memory)
        features, states = self._features(map_tensors(lambda rows: rows[burn_in:], inputs)), []
        for gates in self._cell_inputs(features).split(count):
            states.append(memory := self.cell(gates, memory))
        rows, memory = window.output_rows, torch.cat(states)
        return features.index_select(0, rows), memory.index_select(0, rows)

    def _unroll(self, from_input: Tensor, stored: Tensor, continues: Tensor) -> Tensor:
        rows, length = len(from_input), min(self._length, len(from_input))

        def by_time(column: Tensor) -> tuple[Tensor, ...]:
            padded = pad(column, (0, 0, 0, -rows % length))
            return padded.view(-1, length, column.shape[1]).unbind(1)

        states: list[Tensor] = []
        steps = zip(by_time(from_input), by_time(stored), by_time(continues), strict=True)
        for gates, start, goes_on in steps:
            states.append(self.cell(gates, states[-1].where(goes_on, start) if states else start))
        return torch.stack(states, 1).flatten(0, 1)[:rows]


Backbone = Network | Recurrent


def backbone(
    spec: Spec, settings: NetworkSettings, outputs: int, gain: float, generator: torch.Generator
) -> Backbone:
    return (Recurrent if settings.rnn else Network)(spec, settings, outputs, gain, generator)


def feature_extractor(
    spec: Spec, settings: NetworkSettings, hidden: tuple[int, ...], generator: torch.Generator
) -> Backbone:
    """A network whose outputs are the last of these layers, before its activation."""
    settings = dataclasses.replace(settings, hidden=hidden[:-1])
    return backbone(spec, settings, hidden[-1], math.sqrt(2), generator)
