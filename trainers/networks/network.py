"""The feed-forward network: encoders for the sensors, and then hidden layers."""

import torch
from torch import Tensor, nn

from ..batches import Inputs
from ..contract import Spec, UserError
from ..settings import NetworkSettings
from .custom import CustomModule
from .encoders import Convolutions, EntityAttention
from .mlp import MLP
from .normalizer import Normalizer


def hidden_layers(
    settings: NetworkSettings, inputs: int, outputs: int, gain: float, generator: torch.Generator
) -> nn.Module:
    if settings.network:
        return CustomModule(settings.network, (inputs,), generator, outputs)
    widths = [inputs, *settings.hidden, outputs]
    return MLP(widths, gain, generator, settings.orthogonal, settings.hidden_activation)


class Network(nn.Module):
    """With `reads_memory`, a recurrent policy's state is one more input. It has none of its own."""

    def __init__(
        self,
        spec: Spec,
        settings: NetworkSettings,
        outputs: int,
        gain: float,
        generator: torch.Generator,
        reads_memory: bool = False,
    ) -> None:
        super().__init__()
        if settings.encoder and not any(sensor.is_picture for sensor in spec.encoded):
            raise UserError("encoder is for images, and the task has none. Set network instead.")
        encoders: list[Convolutions | EntityAttention] = [
            EntityAttention(sensor, spec.width, generator, settings.orthogonal)
            if sensor.form == "entities"
            else Convolutions(sensor, settings, generator)
            for sensor in spec.encoded
        ]
        width = spec.width + sum(encoder.width for encoder in encoders)
        self.encoders = nn.ModuleList(encoders)
        self.normalizer = None
        if settings.normalize and settings.normalize_at == "after":
            self.normalizer = Normalizer(width, settings.observation_clip)
        self._reads_memory = reads_memory and settings.rnn
        width += settings.recurrent_width * self._reads_memory
        self.mlp = hidden_layers(settings, width, outputs, gain, generator)

    def forward(self, inputs: Inputs) -> Tensor:
        features = self._features(inputs)
        if self.normalizer:
            features = self.normalizer(features)
        if self._reads_memory and inputs.memory is not None:
            features = torch.cat([features, inputs.memory], 1)
        outputs: Tensor = self.mlp(features)
        return outputs

    def step(self, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and the new recurrent state, of which it has none."""
        return self(inputs), []

    def without_encoders(self) -> nn.Module:
        return self.mlp

    def share_encoders(self, encoders: nn.ModuleList) -> None:
        self.encoders = encoders

    @torch.no_grad()
    def update_normalizer(self, inputs: Inputs) -> None:
        """Update the statistics of the encoders' features, if those are normalized."""
        if self.normalizer:
            self.normalizer.update(self._features(inputs))

    def has_statistics(self) -> bool:
        return bool(self.normalizer and self.normalizer.count)

    def _features(self, inputs: Inputs) -> Tensor:
        vector, sensors = inputs.vector, zip(self.encoders, inputs.sensors, strict=True)
        parts = [encoder(values, vector) for encoder, values in sensors]
        return torch.cat([vector, *parts] if vector.shape[1] else parts, 1) if parts else vector
