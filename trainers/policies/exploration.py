"""A policy whose experience is replayed, and which may therefore explore as it likes."""

import dataclasses
from collections.abc import Mapping

import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec, UserError
from ..networks.branches import Branches
from ..networks.recurrent import Recurrent
from ..settings import OffPolicy
from .policy import Policy


class ExplorationPolicy(Policy):
    """In training it acts by `explore`, and elsewhere by `choose`.

    What replay stores is the action, with continuous values in [-1, 1], and then any `notes`.
    """

    epsilon: Tensor  # the share of actions that are random, which replay keeps up to date
    notes = 0  # columns
    exploration_state = (
        0  # numbers that steer an agent's exploration through an episode; 0 at its start
    )

    def __init__(self, spec: Spec, settings: OffPolicy, generator: torch.Generator) -> None:
        if not spec.is_bounded:
            raise UserError(
                "To learn from replay, continuous actions need bounds, and these have none. "
                "Give the action space some, or choose an on-policy algorithm such as ppo."
            )
        super().__init__(dataclasses.replace(spec, switches=0), settings, generator)
        self.spec, self.branches = spec, Branches(spec.branches)
        self.seed = int(torch.randint(2**62, (), generator=generator))  # for its replay
        self.register_buffer("epsilon", torch.ones(()))

    @property
    def stored(self) -> int:
        return self.spec.action_width + self.notes

    @property
    def carried(self) -> int:
        return self.settings.memory_width + self.exploration_state

    def think(self, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        """The network's outputs, and the new memory if there is one."""
        if not isinstance(self.network, Recurrent):
            return self.network(inputs), []
        outputs, memory = self.network.remember(inputs)
        return outputs, [memory]

    def explore(
        self,
        observations: Mapping[str, Tensor],
        masks: Tensor | None,
        carried: Tensor | None,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """As `choose`. The choices are what is stored, and then what is carried."""
        rows, width = len(next(iter(observations.values()))), self.settings.memory_width
        carried = torch.empty(rows, 0, device=self.device) if carried is None else carried
        outputs, memory = self.think(
            self.inputs(observations, carried[:, :width] if width else None)
        )
        actions, exploration_state = self.try_out(outputs, masks, carried[:, width:], generator)
        actions = self.stray(actions, masks, generator)
        notes = self.note(outputs, masks, actions, generator)
        return torch.cat([actions, *notes, *memory, exploration_state], 1), actions

    def stray(self, actions: Tensor, masks: Tensor | None, generator: torch.Generator) -> Tensor:
        """The actions, with a share epsilon of the rows made random."""
        rows, continuous = len(actions), actions.shape[1] - self.branches.count
        if not (blind := torch.rand(rows, 1, generator=generator) < self.epsilon.item()).any():
            return actions
        values = 2 * torch.rand(rows, continuous, generator=generator) - 1
        random = torch.cat([values.to(self.device), self.any_choice(rows, masks, generator)], 1)
        return random.where(blind.to(self.device), actions)

    def try_out(
        self,
        outputs: Tensor,
        masks: Tensor | None,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """Its own way of exploring: the actions, and the new habits."""
        raise NotImplementedError

    def note(
        self, outputs: Tensor, masks: Tensor | None, actions: Tensor, generator: torch.Generator
    ) -> list[Tensor]:
        return []

    def any_choice(self, rows: int, masks: Tensor | None, generator: torch.Generator) -> Tensor:
        level = torch.zeros(rows, self.branches.count, self.branches.most, device=self.device)
        return self.branches.draw(level, masks, generator)

    def normal(self, *shape: int, generator: torch.Generator) -> Tensor:
        return torch.randn(shape, generator=generator).to(self.device)
