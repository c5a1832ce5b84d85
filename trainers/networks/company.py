"""What a centralized critic makes of an agent's teammates."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..experience.team_replay import Mates
from ..layout import Input, Layout
from ..settings import OffPolicy
from .action_critic import FEATURES, Senses
from .explorer import Explorer
from .likeness import one_hot_actions
from .network import Inputs, Network


class TeamSenses(Senses):
    """The agent's own senses, and for each behavior a sum over the teammates that have it.

    A sum takes any number of them, in any order (Liu et al. 2019, arXiv 1911.00025).
    """

    def __init__(
        self,
        policy: Explorer,
        settings: OffPolicy,
        generator: torch.Generator,
        team: Sequence[Layout],
    ) -> None:
        super().__init__(policy, settings, generator)
        self.width += FEATURES * len(team)
        self.mates = nn.ModuleList(_Mate(layout, settings, generator) for layout in team)

    def forward(self, inputs: Inputs) -> Tensor:
        own = super().forward(inputs[:-1])
        company: Any = inputs[-1]
        sums = [
            own.new_zeros(len(own), FEATURES) if mates is None else network(mates)
            for network, mates in zip(self.mates, company, strict=True)
        ]
        return torch.cat([own, *sums], 1)


class _Mate(nn.Module):
    def __init__(self, layout: Layout, settings: OffPolicy, generator: torch.Generator) -> None:
        super().__init__()
        self._layout = layout
        action = Input.flat(layout.one_hot_width)
        sensors = enumerate([*layout.observations.values(), action])
        acting = dataclasses.replace(layout, observations={str(i): it for i, it in sensors})
        design = dataclasses.replace(
            settings, hidden=settings.hidden[:1], network=None, encoder=None
        )
        self.network = Network(acting, design, FEATURES, 1.0, generator)

    def forward(self, mates: Mates) -> Tensor:
        vector, *others = (it.flatten(0, 1) for it in mates.inputs)
        actions = one_hot_actions(mates.actions.flatten(0, 1), self._layout)
        codes = self.network((torch.cat([vector, actions], 1), *others))
        return torch.sum(codes.unflatten(0, mates.present.shape) * mates.present[:, :, None], 1)
