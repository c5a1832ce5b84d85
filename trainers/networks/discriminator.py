"""The discriminator of adversarial imitation."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from ..batches import Inputs
from ..contract import Sensor, Spec
from ..settings import NetworkSettings
from ..settings.networks import Activation
from .network import Network

_ENCODERS = ("encoder", "visual_encoder", "visual_features", "goal_conditioning")


class Discriminator(nn.Module):
    """One score for an observation, with `action_width` numbers about the action. Not recurrent."""

    def __init__(
        self,
        spec: Spec,
        settings: NetworkSettings,
        action_width: int,
        generator: torch.Generator,
        outputs: int = 1,
        activation: Activation | None = None,
    ) -> None:
        super().__init__()
        sensors = {**spec.observations, "": Sensor((action_width,))}
        encoders = {name: getattr(settings, name) for name in _ENCODERS}
        hidden = settings.hidden or NetworkSettings.hidden
        plain = NetworkSettings(hidden, activation=activation, **encoders)
        self.network = Network(replace(spec, observations=sensors), plain, outputs, 1.0, generator)

    def forward(self, pairs: Inputs) -> Tensor:
        return Tensor.squeeze(self.network(pairs), 1)

    def with_gradient_penalty(self, pairs: Inputs) -> tuple[Tensor, Tensor]:
        """The scores, and the squared norm of their gradients in the vector, each [B]."""
        vector = pairs.vector.detach().requires_grad_()
        scores = self(Inputs(vector, pairs.sensors))
        [gradients] = torch.autograd.grad(scores.sum(), vector, create_graph=True)
        return scores, gradients.square().sum(1)
