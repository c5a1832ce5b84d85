"""Encoders of sets of entities, such as those of Unity's buffer sensors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from ...contract import Sensor
from ..distributions.base import FORBIDDEN
from ..mlp import linear, tanh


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


class JointAttention(nn.Module):
    """The same over the entities of all sensors at once, with several heads and layer norms.

    It computes what ML-Agents does, so a row whose squares sum to under 0.01 is padding.
    """

    width, HEADS = 128, 4

    def __init__(
        self, sensors: Sequence[Sensor], own: int, generator: torch.Generator, orthogonal: bool
    ) -> None:
        """`own` is the width of the features of the agent's other sensors."""
        super().__init__()

        def layer(inputs: int) -> nn.Linear:
            return linear(inputs, self.width, 0.5, generator, orthogonal)

        self.embed = nn.ModuleList(layer(sensor.shape[1]) for sensor in sensors)
        self.encode_own = layer(own) if own else None
        self.embed_own = nn.ModuleList(layer(self.width) for _ in sensors if own)
        self.query, self.key, self.value, self.projection = (layer(self.width) for _ in range(4))

    def forward(self, sets: Sequence[Tensor], own: Tensor) -> Tensor:
        """[B, width], from each sensor's entities [B, E, features] and the other features."""
        squares = torch.cat([(each * each).sum(2, keepdim=True) for each in sets], 1)
        absent = (squares < 0.01).float()  # [B, E, 1]
        parts = [embed(entities) for embed, entities in zip(self.embed, sets, strict=True)]
        if self.encode_own:
            own = silu(self.encode_own(own))
            pairs = zip(parts, self.embed_own, strict=True)
            parts = [part + embed(own).reshape(-1, 1, self.width) for part, embed in pairs]
        x = layer_norm(silu(torch.cat(parts, 1)), (self.width,))
        size, hidden = self.width // self.HEADS, FORBIDDEN * absent.transpose(1, 2)
        # One head at a time, since Unity's importers misread some transposes of four axes.
        heads = (layer(x).split(size, 2) for layer in (self.query, self.key, self.value))
        attended = [
            (query @ key.transpose(1, 2) / math.sqrt(self.width) + hidden).softmax(2) @ value
            for query, key, value in zip(*heads, strict=True)
        ]
        x = layer_norm(x + self.projection(torch.cat(attended, 2)), (self.width,))
        return torch.div((x * (1 - absent)).sum(1), (1 - absent).sum(1).clamp_min(1))
