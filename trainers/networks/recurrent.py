"""A network with a memory: a GRU (Cho et al. 2014) or an LSTM (Gers et al. 2000)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..batches import Inputs, SequenceWindow
from ..contract import Spec
from ..settings import NetworkSettings
from .distributions.base import columns
from .mlp import linear, tanh
from .network import Network


class Recurrent(nn.Module):
    """The outputs read both the cell and what goes into it, so reflexes are learned as fast.

    To learn, rows come in sequences of `sequence_length`, the last of which may be short.
    `follows` [B, 1] is true where a row continues the one before it. Any other row starts from the
    memory that was stored with it (Kapturowski et al. 2019), so no row is padding. To act, each
    row stands alone and `follows` is None. Replay gives a `SequenceWindow` in its place.
    """

    def __init__(
        self,
        spec: Spec,
        design: NetworkSettings,
        outputs: int,
        gain: float,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self._size = size = design.memory_size
        self._length = design.sequence_length
        self._is_lstm = design.cell == "lstm"
        gates = size * (4 if self._is_lstm else 3)
        self.body = Network(spec, design, size, math.sqrt(2), generator)
        self.from_input = linear(size, gates, 1.0, generator, design.orthogonal)
        self.from_memory = linear(size, gates, 1.0, generator, design.orthogonal)
        self.last = linear(2 * size, outputs, gain, generator, design.orthogonal)
        self.from_input.bias.data[size : 2 * size] = 1  # either cell starts out slow to forget

    def forward(self, inputs: Inputs) -> Tensor:
        return self.remember(inputs)[0]

    def remember(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """The outputs, and the memory that each row leaves with."""
        *_, memory, follows = inputs
        if isinstance(follows, SequenceWindow):
            return self._relive(inputs[:-2], memory, follows)
        seen = tanh(self.body(inputs))
        drive = self.from_input(seen)
        memory = (
            self.cell(drive, memory) if follows is None else self._unroll(drive, memory, follows)
        )
        return self._outputs(seen, memory), memory

    def beyond_encoders(self) -> nn.Module:
        return nn.ModuleList([self.body.mlp, self.from_input, self.from_memory, self.last])

    def observe(self, inputs: Inputs) -> None:
        self.body.observe(inputs)

    def cell(self, drive: Tensor, memory: Tensor) -> Tensor:
        """One step, with the gates in torch's order. An LSTM's memory is h, then c."""
        size = self._size
        if self._is_lstm:
            shown, kept = columns(memory, [size, size])
            enter, keep, news, show = columns(drive + self.from_memory(shown), [size] * 4)
            kept = keep.sigmoid() * kept + enter.sigmoid() * tanh(news)
            return torch.cat([show.sigmoid() * tanh(kept), kept], 1)
        (gates, news), (own_gates, recalled) = (
            columns(it, [2 * size, size]) for it in (drive, self.from_memory(memory))
        )
        recall, keep = columns((gates + own_gates).sigmoid(), [size, size])
        news = tanh(news + recall * recalled)
        return news + keep * (memory - news)

    def _outputs(self, seen: Tensor, memory: Tensor) -> Tensor:
        shown = memory[:, : self._size] if self._is_lstm else memory
        outputs: Tensor = self.last(torch.cat([seen, shown], 1))
        return outputs

    def _relive(
        self, sensed: Inputs, memory: Tensor, window: SequenceWindow
    ) -> tuple[Tensor, Tensor]:
        """The burn-in only refreshes a memory that older weights made, and has no gradient."""
        count, burnt = len(memory), len(memory) * len(window.real)
        if burnt:
            with torch.no_grad():
                drives = self.from_input(tanh(self.body(tuple(it[:burnt] for it in sensed))))
                for drive, real in zip(drives.split(count), window.real, strict=True):
                    memory = self.cell(drive, memory).where(real, memory)
        seen, recurrent_state = tanh(self.body(tuple(it[burnt:] for it in sensed))), []
        for drive in self.from_input(seen).split(count):
            recurrent_state.append(memory := self.cell(drive, memory))
        seen, memory = (
            it.index_select(0, window.picks) for it in (seen, torch.cat(recurrent_state))
        )
        return self._outputs(seen, memory), memory

    def _unroll(self, drive: Tensor, stored: Tensor, follows: Tensor) -> Tensor:
        rows, length = len(drive), min(self._length, len(drive))

        def by_time(column: Tensor) -> tuple[Tensor, ...]:
            return (
                pad(column, (0, 0, 0, -rows % length)).view(-1, length, column.shape[1]).unbind(1)
            )

        recurrent_state: list[Tensor] = []
        for now, start, follow in zip(*map(by_time, (drive, stored, follows)), strict=True):
            recurrent_state.append(
                self.cell(
                    now, recurrent_state[-1].where(follow, start) if recurrent_state else start
                )
            )
        return torch.stack(recurrent_state, 1).flatten(0, 1)[:rows]
