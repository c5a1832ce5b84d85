"""From what an agent senses to a vector of outputs."""

import torch
from torch import Tensor, nn

from ..batches import Inputs
from ..contract import Spec, UserError
from ..settings import NetworkSettings, OffPolicy
from .custom import CustomModule
from .encoders import encoder_for
from .mlp import MLP
from .normalizer import Normalizer


def hidden_layers(
    design: NetworkSettings, inputs: int, outputs: int, gain: float, generator: torch.Generator
) -> nn.Module:
    if design.network:
        return CustomModule(design.network, (inputs, outputs), (inputs,), generator, outputs)
    widths = [inputs, *design.hidden, outputs]
    return MLP(widths, gain, generator, design.orthogonal, relu=isinstance(design, OffPolicy))


class Network(nn.Module):
    """With `reads_memory`, the policy's memory is one more input, and this has none of its own."""

    def __init__(
        self,
        spec: Spec,
        design: NetworkSettings,
        outputs: int,
        gain: float,
        generator: torch.Generator,
        reads_memory: bool = False,
    ) -> None:
        super().__init__()
        if design.encoder and not any(it.is_picture for it in spec.encoded):
            raise UserError("encoder is for pictures, and the task has none. Set network instead.")
        encoders = [encoder_for(it, spec.width, design, generator) for it in spec.encoded]
        width = spec.width + sum(encoder.width for encoder in encoders)
        self.encoders = nn.ModuleList(encoders)
        self.normalizer = None
        if design.normalize and design.normalize_at == "after":
            self.normalizer = Normalizer(width, design.observation_clip)
        self._reads_memory = reads_memory and design.rnn
        width += design.memory_width * self._reads_memory
        self.mlp = hidden_layers(design, width, outputs, gain, generator)

    def beyond_encoders(self) -> nn.Module:
        return self.mlp

    def forward(self, inputs: Inputs) -> Tensor:
        features = self._features(inputs)
        if self.normalizer:
            features = self.normalizer(features)
        if self._reads_memory:
            features = torch.cat([features, inputs[-2]], 1)
        outputs: Tensor = self.mlp(features)
        return outputs

    @torch.no_grad()
    def observe(self, inputs: Inputs) -> None:
        """Move the moments of the encoders' features, if those are standardized."""
        if self.normalizer:
            self.normalizer.observe(self._features(inputs))

    def _features(self, inputs: Inputs) -> Tensor:
        vector, *others = inputs
        parts = [encode(it, vector) for encode, it in zip(self.encoders, others, strict=False)]
        return torch.cat([vector, *parts] if vector.shape[1] else parts, 1) if parts else vector
