"""A multilayer perceptron with batch normalization, whose weights are kept at unit norm."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...networks.mlp import ACTIVATIONS, MLP

_RATE, _EPSILON = 0.01, 1e-3  # of the running statistics, and what is added to a variance


class BatchNorm(nn.Module):
    """Ioffe and Szegedy 2015, in operators that a compiled step can fuse with their neighbors."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, x: Tensor, is_training: bool) -> Tensor:
        mean = x.mean(0) if is_training else self.mean
        centered = x - mean
        variance = centered.square().mean(0) if is_training else self.variance
        if is_training:
            self.mean.lerp_(mean.detach(), _RATE)
            self.variance.lerp_(variance.detach(), _RATE)
        return centered * (self.gain * (variance + _EPSILON).rsqrt()) + self.bias


class BatchNormMLP(MLP):
    """It normalizes its input, and each hidden layer before the activation.

    A hidden layer's output then ignores the size of its weights. Left to grow, they would only
    lower the effective learning rate.
    """

    def __init__(self, widths: Sequence[int], activation: str, generator: torch.Generator) -> None:
        super().__init__(widths, 1.0, generator, activation=activation)
        self.norms = nn.ModuleList(map(BatchNorm, widths[:-1]))
        for layer in self.layers[:-1]:
            layer.register_parameter("bias", None)
        self.normalize_weights()

    def forward(self, x: Tensor, training_rows: slice | None = None) -> Tensor:
        """With `training_rows` it gives only those, but uses the statistics of all of `x`."""
        (first, *norms), (*hidden, last) = self.norms, self.layers
        x = first(x, is_training := training_rows is not None)
        for layer, norm in zip(hidden, norms, strict=True):
            x = ACTIVATIONS[self._activation](norm(layer(x), is_training))
        output: Tensor = last(x[training_rows or slice(None)])
        return output

    def normalize_weights(self) -> None:
        """Give each unit's incoming weights a norm of 1."""
        for weight in self.layers.parameters():
            if weight.ndim == 2:
                rows = weight.detach()
                rows /= torch.linalg.vector_norm(rows, dim=1, keepdim=True)
