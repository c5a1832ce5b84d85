"""A ladder of exploration rates. Each agent's slot is one of the paper's actors."""

from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor

from ...contract import Spec
from ...experience.recurrent_state import RecurrentState
from ...policies.actor import Actor, TorchActor
from ...policies.q_policy import QPolicy, gather_choices
from .settings import ApeXSettings

_BITS = np.arange(20)


def ladder_positions(agents: np.ndarray) -> np.ndarray:
    """0, 1/2, 1/4, 3/4, 1/8 and so on (van der Corput's sequence).

    Any number of agents is spread over [0, 1), and none moves when more of them appear.
    """
    return np.asarray((agents[:, None] >> _BITS & 1) @ 0.5 ** (_BITS + 1))


class LadderActor(TorchActor):
    """It tells the policy each agent's position, as the last column of its state."""

    def _state_of(self, slots: np.ndarray, state: RecurrentState) -> np.ndarray | None:
        rows, (index, workers) = state.get(slots), self.worker
        assert rows is not None
        rows[:, -1] = ladder_positions(slots * workers + index)
        return rows


class LadderPolicy(QPolicy):
    """With each action it stores that action's value, and the best one's."""

    exploration_width = 1
    extras = MappingProxyType({"values": 2})

    def __init__(self, spec: Spec, settings: ApeXSettings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self._power = settings.epsilon_power

    def epsilons(self, state: Tensor) -> Tensor:
        """epsilon^(1 + power * position), as in section 4.1."""
        return self.epsilon.item() ** (1 + self._power * state.cpu())

    def extra_columns(
        self, outputs: Tensor, masks: Tensor | None, actions: Tensor, generator: torch.Generator
    ) -> list[Tensor]:
        returns = self.from_features(outputs)
        choices = actions, self.greedy(returns, masks)
        return [gather_choices(returns, each).mean(1) for each in choices]

    def actor(self, random: np.random.Generator | None = None) -> Actor:
        return self.torch_actor(random, LadderActor) if random else super().actor()
