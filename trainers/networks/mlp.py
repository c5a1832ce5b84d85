"""A multilayer perceptron, and its activations."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from .precision import MIN_INPUTS, HiddenLinear

HIDDEN_GAIN = math.sqrt(2)  # of a layer that an activation follows
_MINUS_ONE = torch.tensor(-1.0)


class MLP(nn.Module):
    def __init__(
        self,
        widths: Sequence[int],
        gain: float,
        generator: torch.Generator,
        orthogonal: bool = True,
        activation: str = "tanh",
    ) -> None:
        """`widths` runs from the input's to the output's. `gain` scales the last layer."""
        super().__init__()
        self._activation = activation
        gains = [*[HIDDEN_GAIN] * (len(widths) - 2), gain]
        self.layers = nn.ModuleList(
            linear(*sizes, gain, generator, orthogonal)
            for sizes, gain in zip(itertools.pairwise(widths), gains, strict=True)
        )
        if activation == "normalized_relu" and gains[0] == HIDDEN_GAIN:
            # With no bias, normalization would hide the input's size: x and 2 x would look alike.
            bound, (_, bias, *_) = 1 / math.sqrt(max(widths[0], 1)), self.parameters()
            bias.data.uniform_(-bound, bound, generator=generator)

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            x = layer(x)
            x = x.relu_() if self._activation == "relu" else ACTIVATIONS[self._activation](x)
        output: Tensor = last(x)
        return output


def linear(
    inputs: int,
    outputs: int,
    gain: float,
    generator: torch.Generator,
    orthogonal: bool = True,
    is_hidden: bool = False,
) -> nn.Linear:
    """`is_hidden` marks a hidden layer that has another gain than `HIDDEN_GAIN`."""
    allows_bf16 = (is_hidden or gain == HIDDEN_GAIN) and inputs >= MIN_INPUTS
    layer = (HiddenLinear if allows_bf16 else nn.Linear)(inputs, outputs, device="meta")
    initialize(layer, gain, generator, orthogonal)
    return layer


def initialize(
    layer: nn.Linear | nn.Conv2d, gain: float, generator: torch.Generator, orthogonal: bool
) -> None:
    """Give weights to a layer made on the meta device, without using the global generator."""
    weight = torch.empty(layer.weight.shape)
    if orthogonal:
        nn.init.orthogonal_(weight, gain, generator)
    else:  # torch's own default, except that a gain below 1 still shrinks a last layer
        bound = min(gain, 1) / math.sqrt(weight[0].numel())
        weight.uniform_(-bound, bound, generator=generator)
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(torch.zeros(len(weight)))


def tanh(z: Tensor) -> Tensor:
    """tanh z = 2 sigmoid 2z - 1, and torch's sigmoid is three times as fast as its tanh.

    A pass with a gradient is compiled, and on a GPU the number of kernels is what counts.
    """
    if z.requires_grad or not z.is_cpu:
        return z.tanh()
    return torch.add(_MINUS_ONE, (z + z).sigmoid_(), alpha=2)


def normalized_relu(z: Tensor) -> Tensor:
    """ReLU after layer normalization, which steadies TD learning (arXiv 2407.04811)."""
    centered = z - z.mean(-1, keepdim=True)
    return (centered / (centered.square().mean(-1, keepdim=True) + 1e-5).sqrt()).relu()


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": tanh,
    "relu": torch.relu,
    "normalized_relu": normalized_relu,
    "swish": nn.functional.silu,
    "elu": nn.functional.elu,
}
