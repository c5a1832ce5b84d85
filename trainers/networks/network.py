"""From what an agent senses to a vector of outputs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..layout import Layout
from .encoders import encoder_for
from .mlp import MLP

Inputs = tuple[Tensor, ...]  # one standardized vector [B, width], then the other sensors, raw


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
        encoders = [encoder_for(sensor, layout.width, generator) for sensor in layout.encoded]
        width = layout.width + sum(encoder.width for encoder in encoders)
        self.encoders = nn.ModuleList(encoders)
        self.mlp = MLP([width, *hidden, outputs], gain, generator)

    def forward(self, inputs: Inputs) -> Tensor:
        vector, *others = inputs
        if others:
            parts = [encode(it, vector) for encode, it in zip(self.encoders, others, strict=True)]
            vector = torch.cat([vector, *parts] if vector.shape[1] else parts, dim=1)
        outputs: Tensor = self.mlp(vector)
        return outputs
