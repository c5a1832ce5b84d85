"""Soft attention over an image's places, steered by the recurrent state (section 2)."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from ...batches import Inputs
from ...contract import Sensor, Spec, UserError
from ...networks.distributions.base import columns
from ...networks.encoders.images import Convolutions
from ...networks.mlp import HIDDEN_GAIN, linear, tanh
from ...networks.recurrent import Recurrent
from ...privileged import policy_view
from ...settings import NetworkSettings

WIDTH = 32  # of a place's features


class Places(nn.Module):
    """An image as features for each of its P places, [B, P, WIDTH].

    Each has a learned code of its position added, or a weighted sum could not tell where it looked.
    """

    def __init__(
        self, sensor: Sensor, settings: NetworkSettings, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.convolutions = Convolutions(sensor, settings, generator)
        height, width, channels = sensor.image_shape
        with torch.no_grad():
            blank = self.convolutions.layers(torch.zeros(1, channels, height, width))
        self._channels, *self.grid = blank.shape[1:]
        self.features = linear(self._channels, WIDTH, HIDDEN_GAIN, generator, settings.orthogonal)
        codes = torch.randn(math.prod(self.grid), WIDTH, generator=generator)
        self.positions = nn.Parameter(codes / 2)

    def forward(self, images: Tensor, vector: Tensor) -> Tensor:
        count = len(self.positions)
        maps = self.convolutions(images, vector).reshape(-1, self._channels, count)
        features: Tensor = self.features(maps.transpose(1, 2).reshape(-1, self._channels))
        return features.reshape(-1, count, WIDTH) + self.positions


class AttentiveRecurrent(Recurrent):
    """Its cell reads the flat sensors, and the mean of all places under the attention."""

    def __init__(
        self, spec: Spec, settings: NetworkSettings, outputs: int, generator: torch.Generator
    ) -> None:
        view = policy_view(spec, settings.critic_only)
        spec, settings = view.narrowed(spec) if view else spec, replace(settings, critic_only=())
        if not spec.encoded or not all(sensor.is_picture for sensor in spec.encoded):
            raise UserError(
                "darqn needs an image, and reads no sets of entities. Choose -a dqn -r or -a r2d2."
            )
        context = replace(spec, observations={"context": Sensor((WIDTH + spec.width,))})
        super().__init__(context, settings, outputs, HIDDEN_GAIN, generator)
        self.view = view
        places = [Places(each, settings, generator) for each in spec.encoded]
        self.places, self._first_grid = nn.ModuleList(places), places[0].grid
        self.keys = linear(WIDTH, WIDTH, 1.0, generator, settings.orthogonal)
        self.query = linear(settings.memory_size, WIDTH, 1.0, generator, settings.orthogonal)
        self.score = linear(WIDTH, 1, 1.0, generator, settings.orthogonal)
        self._count = sum(len(each.positions) for each in places)
        self._flat_width = spec.width

    def narrow_to_view(self) -> None:
        self.view = None

    def attention(self, inputs: Inputs) -> Tensor:
        """Over the first image, [B, height, width]. Any others have the rest of it."""
        assert inputs.memory is not None
        keys, *_ = self._parts(self._cell_inputs(self._features(inputs)))
        weights = self._weights(keys, inputs.memory)[:, : math.prod(self._first_grid)]
        return weights.reshape(-1, *self._first_grid)

    def cell(self, from_input: Tensor, memory: Tensor) -> Tensor:
        keys, values, *flat = self._parts(from_input)
        weights = self._weights(keys, memory).unsqueeze(2)
        context = (weights * values.reshape(-1, self._count, WIDTH)).sum(1)
        features = super()._features(Inputs(torch.cat([context, *flat], 1) if flat else context))
        return super().cell(super()._cell_inputs(features), memory)

    def _weights(self, keys: Tensor, memory: Tensor) -> Tensor:
        """softmax(w tanh(K v + Q h)) over the places, [B, P] (eq. 2)."""
        query = self.query(memory[:, : self._size] if self._is_lstm else memory).unsqueeze(1)
        hidden = tanh(keys.reshape(-1, self._count, WIDTH) + query)
        scores: Tensor = self.score(hidden.reshape(-1, WIDTH))
        return scores.reshape(-1, self._count).softmax(1)

    def _features(self, inputs: Inputs) -> Tensor:
        """The places' keys and values, and then the flat sensors."""
        inputs = self.view(inputs) if self.view else inputs
        images = zip(self.places, inputs.sensors, strict=True)
        values = torch.cat([places(image, inputs.vector) for places, image in images], 1)
        parts = self.keys(values.reshape(-1, WIDTH)), values
        flat = [inputs.vector] if self._flat_width else []
        return torch.cat([*(part.reshape(-1, self._count * WIDTH) for part in parts), *flat], 1)

    def _cell_inputs(self, features: Tensor) -> Tensor:
        return features

    def _parts(self, features: Tensor) -> list[Tensor]:
        flat = [self._flat_width] if self._flat_width else []
        return columns(features, [self._count * WIDTH] * 2 + flat)
