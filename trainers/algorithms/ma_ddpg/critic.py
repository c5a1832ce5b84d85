"""How a centralized critic encodes an agent's teammates."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from ...batches import Inputs, one_hot_actions
from ...contract import Sensor, Spec
from ...critics.action_value import FEATURES, CriticEncoder
from ...networks.network import Network
from ...policies.exploration import ExplorationPolicy
from ...settings import OffPolicy
from .buffer import Teammates


class TeamEncoder(CriticEncoder):
    """The agent's own features, and for each behavior, the sum of its teammates' embeddings.

    A sum is permutation invariant and takes any number of them (Liu et al. 2019, arXiv 1911.00025).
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
        own = settings.for_critics()
        self.teammates = nn.ModuleList(_Embedding(spec, own, generator) for spec in team)

    def forward(self, inputs: Inputs) -> Tensor:
        own = super().forward(inputs)
        sums = [
            own.new_zeros(len(own), FEATURES) if group is None else network(group)
            for network, group in zip(self.teammates, inputs.teammates, strict=True)
        ]
        return torch.cat([own, *sums], 1)


class _Embedding(nn.Module):
    def __init__(self, spec: Spec, settings: OffPolicy, generator: torch.Generator) -> None:
        super().__init__()
        self._spec = spec
        sensors = enumerate([*spec.observations.values(), Sensor((spec.one_hot_width,))])
        with_action = replace(spec, observations={str(index): sensor for index, sensor in sensors})
        shallow = replace(settings, hidden=settings.hidden[:1], network=None, encoder=None)
        self.network = Network(with_action, shallow, FEATURES, 1.0, generator)

    def forward(self, group: Teammates) -> Tensor:
        actions = one_hot_actions(group.actions.flatten(0, 1), self._spec)
        embedded = self.network(group.flat_inputs().extended(actions))
        return torch.sum(embedded.unflatten(0, group.present.shape) * group.present[:, :, None], 1)
