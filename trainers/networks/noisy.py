"""Layers with learned noise in their weights (Fortunato et al. 2018, arXiv 1706.10295)."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .mlp import ACTIVATIONS, linear

_INITIAL_STD = 0.5  # the paper's sigma_0


class NoisyLayers(nn.Module):
    """Linear layers and activations. The layers are plain unless `noisy` and given noise."""

    def __init__(
        self,
        widths: Sequence[int],
        noisy: bool,
        generator: torch.Generator,
        orthogonal: bool,
        activation: str = "relu",
    ) -> None:
        super().__init__()
        self._activation = activation
        sizes = [*itertools.pairwise(widths)]
        noisy_sizes = sizes if noisy else []
        self.means = nn.ModuleList(
            linear(*size, 1.0, generator, orthogonal, is_hidden=depth < len(sizes))
            for depth, size in enumerate(sizes, 1)
        )
        self.stds = nn.ModuleList(linear(*size, 1.0, generator, orthogonal) for size in noisy_sizes)
        for (inputs, _), layer in zip(noisy_sizes, self.stds, strict=True):
            for weight in layer.parameters():
                weight.data.fill_(_INITIAL_STD / math.sqrt(inputs))
        self._noise_widths = [width for size in noisy_sizes for width in size]
        self.noise_width = sum(self._noise_widths)

    def forward(self, x: Tensor, noise: Tensor | None = None) -> Tensor:
        """The noise is factorized into that of inputs and outputs (eq. 10), so needs no matrix."""
        if noise is not None:
            factors = (noise.sign() * noise.abs().sqrt()).split(self._noise_widths, -1)
        for index, layer in enumerate(self.means):
            x = ACTIVATIONS[self._activation](x) if index else x
            y = layer(x)
            if noise is not None:
                y = y + self.stds[index](x * factors[2 * index]) * factors[2 * index + 1]
            x = y
        return x
