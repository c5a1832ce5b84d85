"""Features from sensors that are more than a vector: images, grids and sets of entities."""

import math

import torch
from torch import Tensor, nn

from ..contract import Sensor
from ..settings import NetworkSettings
from .custom import CustomModule
from .distributions.base import FORBIDDEN
from .mlp import initialize, linear, tanh
from .precision import MixedPrecision


class Convolutions(MixedPrecision):
    """The user's encoder, or those layers of Mnih et al. 2015 that the image is big enough for."""

    def __init__(
        self, sensor: Sensor, settings: NetworkSettings, generator: torch.Generator
    ) -> None:
        super().__init__()
        height, width, channels = sensor.image_shape
        self._full_scale = sensor.full_scale
        self.layers = nn.Sequential()
        if settings.encoder:
            custom = CustomModule(settings.encoder, (channels, height, width), generator)
            self.layers.append(custom)
            self.width = custom.width
            return
        for filters, kernel, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
            if min(height, width) >= 2 * kernel:
                layer = nn.Conv2d(channels, filters, kernel, stride, device="meta")
                initialize(layer, math.sqrt(2), generator, settings.orthogonal)
                self.layers.extend([layer, nn.ReLU()])
                height, width = ((side - kernel) // stride + 1 for side in (height, width))
                channels = filters
        self.width = height * width * channels

    def forward(self, images: Tensor, vector: Tensor) -> Tensor:
        features = self.in_precision(self.layers, images.permute(0, 3, 1, 2) / self._full_scale)
        return features.reshape(-1, self.width)


class EntityAttention(nn.Module):
    """Residual self-attention over entities, then their mean (Baker et al. 2020, appendix B.2).

    The result depends neither on the entities' order nor on the zero rows that pad them.
    """

    _SIZE = 64
    width = _SIZE + 1  # a mean hides how many there are, so their number is a feature too

    def __init__(
        self, sensor: Sensor, vector_width: int, generator: torch.Generator, orthogonal: bool
    ) -> None:
        super().__init__()

        def layer(inputs: int) -> nn.Linear:
            return linear(inputs, self._SIZE, 1.0, generator, orthogonal)

        self._max_entities, features = sensor.shape
        self.embed = layer(features)
        self.embed_own = layer(vector_width) if vector_width else None
        self.query, self.key, self.value = (layer(self._SIZE) for _ in range(3))

    def forward(self, entities: Tensor, vector: Tensor) -> Tensor:
        """[B, width], from entities [B, E, features] and the agent's own vector."""
        absent = ((entities * entities).sum(2, keepdim=True) < 1e-12).float()  # [B, E, 1]
        x = self.embed(entities)
        if self.embed_own:
            x = x + self.embed_own(vector).reshape(-1, 1, self._SIZE)
        x = tanh(x)
        scores = self.query(x) @ self.key(x).transpose(1, 2) / math.sqrt(self._SIZE)
        weights = (scores + FORBIDDEN * absent.transpose(1, 2)).softmax(2)
        x = (x + tanh(weights @ self.value(x))) * (1 - absent)
        count = (1 - absent).sum(1)
        return torch.cat([x.sum(1) / (count + 1e-6), count / self._max_entities], 1)
