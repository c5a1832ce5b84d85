"""A tanh multilayer perceptron that is a single node to autograd.

At the sizes that control tasks use, bookkeeping costs more than arithmetic. One node leaves
little of it, and losses are still written in plain torch on the network's outputs.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

_MINUS_ONE = torch.tensor(-1.0)


def initialize(layer: nn.Linear | nn.Conv2d, gain: float, generator: torch.Generator) -> None:
    """Give a layer made on the meta device orthogonal weights, with no global randomness."""
    layer.to_empty(device="cpu")
    nn.init.orthogonal_(layer.weight, gain, generator)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)


class MLP(nn.Module):
    def __init__(self, widths: Sequence[int], gain: float, generator: torch.Generator) -> None:
        """`widths` runs from the input's to the output's. `gain` scales the last layer."""
        super().__init__()
        layers = [nn.Linear(*sizes, device="meta") for sizes in itertools.pairwise(widths)]
        for layer in layers:
            initialize(layer, gain if layer is layers[-1] else math.sqrt(2), generator)
        self.layers = nn.ModuleList(layers)
        self._weights = tuple(self.parameters())  # walking the modules on every call is slow

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = _OneNode.apply(x, *self._weights)
        return output

    def plain(self, x: Tensor) -> Tensor:
        """The same function in ordinary operations."""
        return linear(_layer_inputs(x, self._weights)[-1], *self._weights[-2:])


def _layer_inputs(x: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
    inputs = [x]
    for index in range(0, len(weights) - 2, 2):
        inputs.append(torch.tanh(linear(inputs[-1], weights[index], weights[index + 1])))
    return inputs


class _OneNode(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, *weights: Tensor) -> Tensor:
        context.save_for_backward(x, *weights)
        context.hidden = []
        for index in range(0, len(weights) - 2, 2):
            # tanh z = 2 sigmoid 2z - 1, and torch's sigmoid is three times as fast as its tanh.
            x = torch.addmm(weights[index + 1], x, weights[index].T, beta=2, alpha=2).sigmoid_()
            context.hidden.append(torch.add(_MINUS_ONE, x, alpha=2, out=x))
        return linear(x, *weights[-2:])

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        (slope,) = slopes
        x, *weights = context.saved_tensors
        # A second derivative must see how the hidden layers depend on the weights.
        inputs = _layer_inputs(x, weights) if torch.is_grad_enabled() else [x, *context.hidden]
        gradients: list[Tensor] = []
        for layer in reversed(range(len(inputs))):
            gradients += slope.sum(0), slope.T @ inputs[layer]
            if layer:
                slope = _tanh_backward(slope @ weights[2 * layer], inputs[layer])
        return slope @ weights[0] if context.needs_input_grad[0] else None, *reversed(gradients)


_tanh_backward = torch.ops.aten.tanh_backward.default
