"""What a centralized critic makes of an agent's teammates."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...batches import Inputs
from ...contract import Sensor, Spec
from ...critics.action_value import FEATURES, CriticEncoder
from ...networks.distributions.action_likelihood import one_hot_actions
from ...networks.network import Network
from ...policies.exploration import ExplorationPolicy
from ...settings import OffPolicy
from .buffer import Teammates


class TeamEncoder(CriticEncoder):
    """The agent's own senses, and for each behavior a sum over the teammates that have it.

    A sum takes any number of them, in any order (Liu et al. 2019, arXiv 1911.00025).
    """

    def __init__(
        self,
        policy: ExplorationPolicy,
        settings: OffPolicy,
        generator: torch.Generator,
        team: Sequence[Spec],
    ) -> None:
        super().__init__(policy, settings, generator)
        self.width += FEATURES * len(team)
        self.teammates = nn.ModuleList(_Mate(spec, settings, generator) for spec in team)

    def forward(self, inputs: Inputs) -> Tensor:
        own = super().forward(inputs)
        sums = [
            own.new_zeros(len(own), FEATURES) if mates is None else network(mates)
            for network, mates in zip(self.teammates, inputs.teammates, strict=True)
        ]
        return torch.cat([own, *sums], 1)


class _Mate(nn.Module):
    def __init__(self, spec: Spec, settings: OffPolicy, generator: torch.Generator) -> None:
        super().__init__()
        self._spec = spec
        action = Sensor((spec.one_hot_width,))
        sensors = enumerate([*spec.observations.values(), action])
        acting = dataclasses.replace(spec, observations={str(i): it for i, it in sensors})
        design = dataclasses.replace(
            settings, hidden=settings.hidden[:1], network=None, encoder=None
        )
        self.network = Network(acting, design, FEATURES, 1.0, generator)

    def forward(self, mates: Teammates) -> Tensor:
        actions = one_hot_actions(mates.actions.flatten(0, 1), self._spec)
        codes = self.network(mates.flat_inputs().extended(actions))
        return torch.sum(codes.unflatten(0, mates.present.shape) * mates.present[:, :, None], 1)
