"""The base of the off-policy algorithms' policies, which explore in training and not in tests."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..batches import Inputs
from ..contract import Spec, UserError
from ..experience.buffer import BufferSpec
from ..networks.branches import Branches
from ..setting_fields import narrowed
from ..settings import OffPolicy, PolicySettings
from .policy import Chosen, Policy

LOG_STD_OFFSET = -0.5  # added to the outputs that are log standard deviations


class ExplorationPolicy(Policy):
    """In training it acts by `explore`, and elsewhere by `choose`.

    The replay buffer stores the action, with continuous values in [-1, 1], and any `extras`.
    """

    is_off_policy = True
    SPREAD: ClassVar = "state"
    epsilon: Tensor  # the probability of a random action
    extras: Mapping[str, int] = {}  # the width of each of `extra_columns`
    exploration_width = 0  # of an agent's exploration state, which is 0 at an episode's start

    def __init__(
        self, spec: Spec, settings: OffPolicy, generator: torch.Generator, network: Any = None
    ) -> None:
        if not spec.is_bounded:
            raise UserError(
                "To learn from replay, continuous actions need bounds, and these have none. "
                "Give the action space some, or choose an on-policy algorithm such as ppo."
            )
        distribution = {
            "distribution": "tanh_normal",
            "spread": self.SPREAD,
            "gumbel_temperature": 1.0,
        }
        distribution |= {"discrete": "categorical", "log_std": LOG_STD_OFFSET}
        own = narrowed(settings, PolicySettings, **distribution)
        super().__init__(dataclasses.replace(spec, switches=0), own, generator, network)
        self.spec, self.branches = spec, Branches(spec.branches)
        self._schedule = narrowed(settings, OffPolicy)
        self._buffer_seed = int(torch.randint(2**62, (), generator=generator))
        self.register_buffer("epsilon", torch.ones(()))
        self._modules_as_built.append(self.branches)

    @property
    def state_width(self) -> int:
        return self.memory_width + self.exploration_width

    def explore(self, inputs: Inputs, masks: Tensor | None, random: np.random.Generator) -> Chosen:
        generator, width = torch_generator(random), self.memory_width
        state = inputs.vector[:, :0] if inputs.memory is None else inputs.memory
        inputs = inputs._replace(memory=state[:, :width] if width else None)
        outputs, memory = self.network.step(inputs)
        exploration = state[:, width:]
        if self.settings.greedy:
            _, actions = self.choose(inputs, masks, self._noise(inputs, None))
        else:
            actions, exploration = self.exploratory_actions(outputs, masks, exploration, generator)
            actions = self.epsilon_greedy(actions, masks, exploration, generator)
        extras = self.extra_columns(outputs, masks, actions, generator)
        return torch.cat([actions, *extras, *memory, exploration], 1), actions

    def exploratory_actions(
        self, outputs: Tensor, masks: Tensor | None, state: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """The subclass's way of exploring: the actions, and the new exploration state."""
        raise NotImplementedError

    def extra_columns(
        self, outputs: Tensor, masks: Tensor | None, actions: Tensor, generator: torch.Generator
    ) -> list[Tensor]:
        """What to store with the actions, in the order of `extras`."""
        return []

    def epsilons(self, state: Tensor) -> Tensor | float:
        """For all rows or, from their exploration state, for each: [B, 1], on the CPU."""
        return self.epsilon.item()

    def epsilon_greedy(
        self, actions: Tensor, masks: Tensor | None, state: Tensor, generator: torch.Generator
    ) -> Tensor:
        """The actions, with each row replaced by a random one with probability epsilon."""
        rows, continuous = len(actions), actions.shape[1] - self.branches.count
        if not (explores := torch.rand(rows, 1, generator=generator) < self.epsilons(state)).any():
            return actions
        values = 2 * torch.rand(rows, continuous, generator=generator) - 1
        random = torch.cat([values.to(self.device), self.random_choices(rows, masks, generator)], 1)
        return random.where(explores.to(self.device), actions)

    def random_choices(self, rows: int, masks: Tensor | None, generator: torch.Generator) -> Tensor:
        logits = torch.zeros(rows, *self.branches.valid.shape, device=self.device)
        return self.branches.sample(logits, masks, generator)

    def normal(self, *shape: int, generator: torch.Generator) -> Tensor:
        return torch.randn(shape, generator=generator).to(self.device)

    def to_actions(self, choices: Tensor) -> Tensor:
        return choices

    def buffer_spec(self) -> BufferSpec:
        width = self.spec.action_width
        return BufferSpec(self.spec, width, extras=self.extras, seed=self._buffer_seed)

    def schedule_exploration(self, frames: int) -> None:
        epsilon = self._schedule.epsilon_after(frames)
        if np.float32(epsilon) != self.epsilon.item():  # reading it is quicker than writing it
            self.epsilon.fill_(epsilon)

    def follow_schedules(self, settings: Any) -> None:
        self._schedule = narrowed(settings, OffPolicy)

    def metrics(self) -> dict[str, Tensor]:
        return {"epsilon": self.epsilon}


def torch_generator(random: np.random.Generator) -> torch.Generator:
    return torch.Generator().manual_seed(int(random.integers(2**63)))
