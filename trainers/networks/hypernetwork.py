"""Goal conditioning by a hypernetwork (Ha et al. 2017, arXiv 1609.09106)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from .mlp import ACTIVATIONS, HIDDEN_GAIN, MLP, linear

Spans = Sequence[tuple[int, int]]  # ranges of columns


def select_columns(table: Tensor, spans: Spans) -> Tensor:
    """By slices, which Unity's own models use too."""
    return torch.cat([table[:, start:stop] for start, stop in spans], 1)


class HyperLinear(nn.Module):
    """A linear layer whose weights are computed from each row's goal."""

    def __init__(self, inputs: int, outputs: int, goals: int, generator: torch.Generator) -> None:
        super().__init__()
        self._shape = inputs, outputs
        self.goal_layers = MLP([goals, outputs, outputs], HIDDEN_GAIN, generator, False, "swish")
        # At this gain, the computed weights start with the variance of torch's default ones.
        self.to_weights = linear(outputs, inputs * outputs, inputs**-0.5, generator, False)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, goal: Tensor) -> Tensor:
        """[B, outputs], from x [B, inputs] and the goal [B, goals]."""
        inputs, outputs = self._shape
        code = layer_norm(silu(self.goal_layers(goal)), (outputs,))
        weights = self.to_weights(code).reshape(-1, inputs, outputs)
        return torch.bmm(x.reshape(-1, 1, inputs), weights).reshape(-1, outputs) + self.bias


class GoalConditionedMLP(MLP):
    """The input's columns `goal` are a goal, which gives the layer at `depth` its weights."""

    def __init__(
        self,
        widths: Sequence[int],
        gain: float,
        generator: torch.Generator,
        orthogonal: bool,
        activation: str,
        *,
        goal: Spans,
        depth: int,
    ) -> None:
        super().__init__(widths, gain, generator, orthogonal, activation)
        self._goal, self._depth = goal, depth
        goals = sum(stop - start for start, stop in goal)
        self.layers[depth] = HyperLinear(widths[depth], widths[depth + 1], goals, generator)

    def forward(self, x: Tensor) -> Tensor:
        goal = select_columns(x, self._goal)
        for depth, layer in enumerate(self.layers):
            x = ACTIVATIONS[self._activation](x) if depth else x
            x = layer(x, goal) if depth == self._depth else layer(x)
        return x
