"""Implicit quantile networks (Dabney et al. 2018, arXiv 1806.06923)."""

import dataclasses
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..contract import Spec
from ..networks.mlp import linear
from ..policies.q_policy import NO_NOISE, Noise, QPolicy
from ..settings import ValueBased
from .qrdqn import QRDQN, midpoints

_COSINES = 64


class ImplicitQuantilePolicy(QPolicy):
    """Its atoms are quantiles at the noise's fractions, or without any, at evenly spaced ones."""

    def __init__(self, spec: Spec, settings: ValueBased, generator: torch.Generator) -> None:
        one_quantile = dataclasses.replace(settings, atoms=1)
        super().__init__(spec, one_quantile, generator)
        self.atoms, width = settings.atoms, settings.hidden[-2:][0]
        self.embed = linear(_COSINES, width, math.sqrt(2), generator, settings.orthogonal)

    def from_features(self, features: Tensor, noise: Noise = NO_NOISE) -> Tensor:
        """The features are multiplied by each fraction's cosine embedding (eq. 4)."""
        weights, fractions = noise
        fractions = midpoints(self.atoms, self.device) if fractions is None else fractions
        angles = math.pi * fractions[0, :, None] * torch.arange(_COSINES, device=self.device)
        embedded = self.activated(features)[:, None] * self.embed(angles.cos()).relu()
        outputs = self.output_layers(embedded, None if weights is None else weights[:, None])
        return self.from_outputs(outputs.transpose(1, 2))

    def noise(self, rows: int, generator: torch.Generator) -> Noise:
        """One fraction from each of `atoms` equal strata, which lowers the variance."""
        fractions = torch.arange(self.atoms) + torch.rand(1, self.atoms, generator=generator)
        return Noise(super().noise(rows, generator).weights, fractions.to(self.device) / self.atoms)


class IQN(QRDQN):
    """Distributional DQN with an implicit quantile network (Dabney et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(QRDQN.Settings):
        atoms: int = 8

    Policy = ImplicitQuantilePolicy
