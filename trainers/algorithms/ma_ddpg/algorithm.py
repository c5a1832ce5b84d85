"""Multi-agent DDPG (Lowe et al. 2017, arXiv 1706.02275), and multi-agent TD3 (1910.01465).

Agents of one behavior share an actor and a critic. That adds up a code for each teammate, where the
papers have a fixed place for each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...batches import Transitions
from ...contract import Spec
from ...critics.action_value import CriticEncoder
from ...setting_fields import fixed
from ..base import Metrics
from ..ddpg import DDPG
from ..td3 import TD3
from .buffer import Teammates, TeamReplayBuffer
from .critic import TeamEncoder


class MADDPG(DDPG):
    """Multi-agent DDPG with centralized critics (Lowe et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(DDPG.Settings):
        rnn: bool = fixed(False)

    Buffer = TeamReplayBuffer
    is_centralized = True

    def __init__(
        self,
        spec: Spec,
        settings: Settings,
        generator: torch.Generator,
        team: Sequence[Spec] = (),
    ) -> None:
        self._specs, self._team = team, list[MADDPG]()
        super().__init__(spec, settings, generator)

    def join(self, team: Mapping[str, "MADDPG"]) -> None:
        self._team = [*team.values()]

    def critic_encoder(self) -> CriticEncoder:
        return TeamEncoder(self.policy, self.settings, self.generator, self._specs)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        """Teammates' actions are the stored ones, and next those of their own target actors."""
        pairs = zip(self._team, batch.next_inputs.teammates, strict=True)
        later = tuple(mates and self.foreseen(mates, theirs) for theirs, mates in pairs)
        batch = batch._replace(next_inputs=batch.next_inputs._replace(teammates=later))
        return super().update(batch, progress)

    @torch.no_grad()
    def foreseen(self, mates: Teammates, theirs: "MADDPG") -> Teammates:
        """Equation 6."""
        outputs = theirs.target.module(mates.flat_inputs())
        masks = None if mates.masks is None else mates.masks.flatten(0, 1)
        values, shares = theirs.policy.action(outputs, masks)
        actions = torch.cat([self.blurred(values), shares.argmax(2).float()], 1)
        return mates._replace(actions=actions.view_as(mates.actions))

    def blurred(self, values: Tensor) -> Tensor:
        return values


class MADPG(MADDPG):
    """MADDPG without target networks (Lowe et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(MADDPG.Settings):
        tau: float = fixed(1.0)


class MATD3(MADDPG, TD3):
    """Multi-agent TD3 with centralized critics (Ackermann et al. 2019)."""

    @dataclass(frozen=True)
    class Settings(MADDPG.Settings, TD3.Settings):
        pass

    def blurred(self, values: Tensor) -> Tensor:
        return self.smoothed(values, self.policy.normal(*values.shape, generator=self.generator))
