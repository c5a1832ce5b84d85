"""A table in place of a network: a row for each state, and a column for each choice."""

import itertools
import math

import torch
from torch import Tensor, nn

from ...batches import Inputs
from ...contract import Spec, UserError

_MOST_ENTRIES = 2**24  # float32 counts exactly up to here


class QTable(nn.Module):
    """A state's row is a number whose digits are its categories, and the bins of its numbers."""

    strides: Tensor
    edges: Tensor
    firsts: Tensor

    def __init__(self, spec: Spec, bins: int, span: float) -> None:
        super().__init__()
        cuts = torch.linspace(-span, span, bins + 1, dtype=torch.float64)[1:-1].tolist()
        states, choices = 1, sum(spec.branches)
        # For each column of the input vector: what passing one of its edges adds to the row.
        strides: list[int] = []
        edges: list[list[float]] = []
        for sensor in spec.observations.values():
            digits = len(range(*sensor.categories)) if sensor.categories else bins
            for _ in range(math.prod(sensor.shape)):
                if sensor.categories:
                    strides += [states * digit for digit in range(digits)]
                    edges += [[0.5, *[2.0] * (bins - 2)]] * digits
                else:
                    strides.append(states)
                    edges.append(cuts)
                states *= digits
                if states * choices > _MOST_ENTRIES:
                    raise UserError(
                        f"A table for {spec} would have over {_MOST_ENTRIES:,} entries. "
                        "Lower bins, or choose -a dqn."
                    )
        self.entries = nn.Parameter(torch.zeros(states, choices), requires_grad=False)
        firsts = [0, *itertools.accumulate(spec.branches[:-1])]
        for name, value in (("strides", strides), ("edges", edges), ("firsts", firsts)):
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32), persistent=False)

    def forward(self, inputs: Inputs) -> Tensor:
        return self.entries.index_select(0, self._rows(inputs))

    def step(self, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        """As a `Network`'s."""
        return self(inputs), []

    def places(self, inputs: Inputs, choices: Tensor) -> Tensor:
        """Where each branch's choice is among all the entries, [B, D]."""
        return self._rows(inputs)[:, None] * self.entries.shape[1] + (self.firsts + choices).long()

    def _rows(self, inputs: Inputs) -> Tensor:
        passed = (self.edges < inputs.vector[:, :, None]).float().sum(2)
        return (passed * self.strides).sum(1).long()
