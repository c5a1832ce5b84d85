"""Layers with learned noise in their weights (Fortunato et al. 2018, arXiv 1706.10295)."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .mlp import linear

_FIRST_SPREAD = 0.5  # the paper's sigma_0


class NoisyLayers(nn.Module):
    """With ReLUs between them. Unless they are `noisy` and are given noise, they are plain ones."""

    def __init__(
        self, widths: Sequence[int], noisy: bool, generator: torch.Generator, orthogonal: bool
    ) -> None:
        super().__init__()
        sizes = [*itertools.pairwise(widths)]
        self.means, self.stds = (
            nn.ModuleList(linear(*it, 1.0, generator, orthogonal) for it in each)
            for each in (sizes, sizes * noisy)
        )
        for (inputs, _), layer in zip(sizes, self.stds, strict=False):
            for weight in layer.parameters():
                weight.data.fill_(_FIRST_SPREAD / math.sqrt(inputs))
        self._noise_widths = [width for size in sizes * noisy for width in size]
        self.noise_width = sum(self._noise_widths)

    def forward(self, x: Tensor, noise: Tensor | None = None) -> Tensor:
        """A weight's noise is its input's times its output's (eq. 10), so no matrix is drawn."""
        if noise is not None:
            factors = (noise.sign() * noise.abs().sqrt()).split(self._noise_widths, -1)
        for index, layer in enumerate(self.means):
            x = x.relu() if index else x
            y = layer(x)
            if noise is not None:
                y = y + self.stds[index](x * factors[2 * index]) * factors[2 * index + 1]
            x = y
        return x
