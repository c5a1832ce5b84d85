"""Multi-agent DDPG (Lowe et al. 2017, arXiv 1706.02275), and multi-agent TD3 (1910.01465).

Agents of one behavior share an actor and a critic. The critic sums its teammates' embeddings,
where the papers concatenate them in a fixed order. A recurrent teammate acts from its stored state.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...batches import Transitions
from ...critics.action_value import CriticEncoder
from ...setting_fields import fixed
from ..base import Metrics, Spec
from ..ddpg import DDPG
from ..td3 import TD3, smoothed
from .buffer import Teammates, TeamReplayBuffer
from .critic import TeamEncoder


class MADDPG(DDPG):
    """Multi-agent DDPG with centralized critics (Lowe et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(DDPG.Settings):
        save_replay: bool = fixed(True)  # its teammates' rows are linked to it

    Buffer = TeamReplayBuffer
    is_centralized = True
    allows_lag = False  # an update reads its teammates' networks and buffers

    def __init__(
        self, spec: Spec, settings: Settings, generator: torch.Generator, team: Sequence[Spec] = ()
    ) -> None:
        self._specs, self._team = team, list[MADDPG]()
        super().__init__(spec, settings, generator)

    def join(self, team: Mapping[str, "MADDPG"]) -> None:
        self._team = [*team.values()]

    def critic_encoder(self) -> CriticEncoder:
        return TeamEncoder(self.policy, self.settings, self.generator, self._specs)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        """Teammates take their stored actions in s, and their target actors' actions in s'."""
        pairs = zip(self._team, batch.next_inputs.teammates, strict=True)
        groups = tuple(group and self.with_target_actions(group, owner) for owner, group in pairs)
        batch = batch._replace(next_inputs=batch.next_inputs._replace(teammates=groups))
        return super().update(batch, progress)

    @torch.no_grad()
    def with_target_actions(self, teammates: Teammates, owner: "MADDPG") -> Teammates:
        """The teammates, with the actions of their own behavior's target actor (eq. 6)."""
        outputs = owner.actor_target.module(teammates.flat_inputs())
        masks = None if teammates.masks is None else teammates.masks.flatten(0, 1)
        values, probs = owner.policy.action(outputs, masks)
        actions = torch.cat([self.smooth_teammate_actions(values), probs.argmax(2).float()], 1)
        return teammates._replace(actions=actions.view_as(teammates.actions))

    def smooth_teammate_actions(self, values: Tensor) -> Tensor:
        """Only MATD3 applies target policy smoothing."""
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

    def smooth_teammate_actions(self, values: Tensor) -> Tensor:
        noise = self.policy.normal(*values.shape, generator=self.generator)
        return smoothed(values, noise, self.settings)
