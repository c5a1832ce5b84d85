"""The variational discriminator bottleneck of VAIL (Peng et al. 2019, arXiv 1810.00821)."""

import torch
from torch import Tensor, nn

from ..batches import Inputs
from ..contract import Spec
from ..networks.discriminator import Discriminator
from ..networks.mlp import linear
from ..settings import NetworkSettings

# These three are ML-Agents' values.
CODE_SIZE = 128
MAX_INFORMATION = 0.5  # I_c, in nats
MULTIPLIER_RATE = 5e-4


class VariationalDiscriminator(Discriminator):
    """It scores a noisy code z ~ N(mu(x), sigma), which may tell only so much about x.

    `forward` scores the mean code.
    """

    multiplier: Tensor  # beta, of that constraint

    def __init__(
        self, spec: Spec, settings: NetworkSettings, action_width: int, generator: torch.Generator
    ) -> None:
        super().__init__(spec, settings, action_width, generator, CODE_SIZE)
        self.log_std = nn.Parameter(torch.zeros(CODE_SIZE))
        self.score = linear(CODE_SIZE, 1, 1.0, generator)
        self.register_buffer("multiplier", torch.zeros(()))

    def forward(self, pairs: Inputs) -> Tensor:
        return Tensor.squeeze(self.score(self.network(pairs)), 1)

    def score_std(self) -> Tensor:
        """The score is linear in the code, so the code's noise adds a normal one of this std."""
        return (self.score.weight * self.log_std.exp()).square().sum().sqrt()

    def information(self, pairs: Inputs) -> Tensor:
        """KL(N(mu(x), sigma) || N(0, 1)), [B], which bounds what a code tells about x."""
        spread = (2 * self.log_std).exp() - 1 - 2 * self.log_std
        return 0.5 * torch.sum(self.network(pairs).square() + spread, 1)

    def update_multiplier(self, information: Tensor) -> None:
        """Dual gradient ascent, from the mean of `information` over both kinds of sample."""
        self.multiplier.add_(information - MAX_INFORMATION, alpha=MULTIPLIER_RATE).relu_()
