"""From what an agent senses to a vector of outputs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..layout import Layout
from .mlp import MLP, initialize

Inputs = tuple[Tensor, ...]  # one standardized vector [B, width], then any pictures, as bytes


class Network(nn.Module):
    def __init__(
        self,
        layout: Layout,
        hidden: Sequence[int],
        outputs: int,
        gain: float,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        encoders = [PictureEncoder(shape, generator) for shape in layout.pictures]
        width = layout.width + sum(encoder.width for encoder in encoders)
        self.encoders = nn.ModuleList(encoders)
        self.mlp = MLP([width, *hidden, outputs], gain, generator)

    def forward(self, inputs: Inputs) -> Tensor:
        vector, *pictures = inputs
        if pictures:
            seen = [encode(it) for encode, it in zip(self.encoders, pictures, strict=True)]
            vector = torch.cat([vector, *seen], dim=1)
        outputs: Tensor = self.mlp(vector)
        return outputs


class PictureEncoder(nn.Module):
    """The convolutions of Mnih et al. 2015, less those that a small picture has no room for."""

    def __init__(self, shape: tuple[int, ...], generator: torch.Generator) -> None:
        super().__init__()
        height, width, channels = shape
        self.layers = nn.Sequential()
        for filters, kernel, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
            if min(height, width) >= 2 * kernel:
                layer = nn.Conv2d(channels, filters, kernel, stride, device="meta")
                initialize(layer, math.sqrt(2), generator)
                self.layers.extend([layer, nn.ReLU()])
                height, width = ((side - kernel) // stride + 1 for side in (height, width))
                channels = filters
        self.width = height * width * channels

    def forward(self, pictures: Tensor) -> Tensor:
        features: Tensor = self.layers(pictures.permute(0, 3, 1, 2) / 255)
        return features.flatten(1)
