"""A policy of two levels: a manager that sets goals, and a worker that acts on them.

A *place* is those of the observation's numbers that goals are about, each divided by its
`goal_range`, and a *goal* is a wanted change of place. So a new goal lies in [-1, 1], as any
action does, and a stored one keeps its meaning while the normalizer moves.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...batches import Inputs
from ...contract import Sensor, Spec, UserError
from ...networks.distributions.base import columns
from ...policies.actor_critic import DeterministicPolicy, WithActionNoise
from ...policies.exploration import ExplorationPolicy
from ...settings import TINY, NetworkSettings, setting, structural


@dataclasses.dataclass(frozen=True)
class WithGoals(WithActionNoise):
    goal_steps: int = structural(10, "Steps from one of the manager's goals to the next", 1, 256)
    goal_columns: tuple[int, ...] = structural((), "The numbers that goals change, or else all")
    goal_range: tuple[float, ...] = structural((1.0,), "The most change, of all or of each", TINY)
    goal_noise: float = setting(0.3, "Spread of noise on goals, as a share of that range", 0, 1)


def levels(spec: Spec, settings: WithGoals) -> list[tuple[Spec, Any]]:
    """The manager's task and settings, and the worker's, which sees the goal too."""
    goals = _to_place(spec, settings).shape[1]

    def task(width: int, actions: int) -> Spec:
        seen = {"state": Sensor((width,))}
        return Spec(seen, (-1.0,) * actions, (1.0,) * actions, (), None, 0, False, spec.team)

    above = dataclasses.replace(settings, action_noise=settings.goal_noise, noise_correlation=0.0)
    return [
        (task(spec.width, goals), above),
        (task(spec.width + goals, spec.continuous), settings),
    ]


class HierarchicalPolicy(ExplorationPolicy):
    """Its memory is the place that it aims for, and the steps left until the next goal.

    Replay stores the action, the goal that it served, and the steps left after it.
    """

    is_random = False
    to_place: Tensor

    def __init__(
        self,
        spec: Spec,
        settings: WithGoals,
        generator: torch.Generator,
        given: Sequence[DeterministicPolicy] = (),
    ) -> None:
        """The two levels are new, unless they are `given`."""
        super().__init__(spec, settings, generator)
        self.manager, self.worker = given or [
            DeterministicPolicy(*it, generator) for it in levels(spec, settings)
        ]
        self.register_buffer("to_place", _to_place(spec, settings), persistent=False)
        self.goals, self._steps = self.manager.spec.continuous, settings.goal_steps
        self.notes, self.exploration_state = self.goals + 1, self.worker.exploration_state
        # So testing, filming and Unity carry that memory as they would a cell's.
        self.settings = dataclasses.replace(
            self.settings, rnn=True, cell="gru", memory_size=self.notes
        )

    def inputs(
        self,
        observations: Mapping[str, Tensor],
        memory: Tensor | None = None,
        follows: Tensor | None = None,
    ) -> Inputs:
        """The standardized state, the place, and any memory."""
        state, *remembered = super().inputs(observations, memory, follows)
        return state, self.vector(observations) @ self.to_place, *remembered

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> tuple[Tensor, Tensor]:
        state, place, memory, _ = inputs
        goal, left = self._renewed(place, memory, _typical(self.manager, state))
        actions = self.pursue(state, goal)
        return torch.cat([actions, place + goal, left], 1), actions

    def pursue(self, state: Tensor, goal: Tensor) -> Tensor:
        """The worker's actions, with no noise."""
        return _typical(self.worker, torch.cat([state, goal], 1))

    def explore(
        self,
        observations: Mapping[str, Tensor],
        masks: Tensor | None,
        carried: Tensor | None,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        assert carried is not None
        state, place = self.inputs(observations)
        memory, exploration_state = columns(carried, [self.notes, self.exploration_state])
        wish, _ = self._try(self.manager, state, torch.zeros_like(place), generator)
        goal, left = self._renewed(place, memory, wish)
        actions, exploration_state = self._try(
            self.worker, torch.cat([state, goal], 1), exploration_state, generator
        )
        return torch.cat([actions, goal, left, place + goal, left, exploration_state], 1), actions

    def _renewed(self, place: Tensor, memory: Tensor, wish: Tensor) -> tuple[Tensor, Tensor]:
        """The goal, which is the manager's `wish` if one is due, and the steps left after this."""
        aim, left = columns(memory, [self.goals, 1])
        due = (1 - left).clamp(0, 1)  # Unity's own models have no Where
        return due * wish + (1 - due) * (aim - place), left + due * self._steps - 1

    def _try(
        self,
        level: DeterministicPolicy,
        seen: Tensor,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        values, exploration_state = level.try_out(
            level.network((seen,)), None, exploration_state, generator
        )
        return self.stray(values, None, generator), exploration_state

    def _network(self, design: NetworkSettings, generator: torch.Generator) -> Any:
        return nn.Identity()  # the levels have their own


def _typical(level: DeterministicPolicy, seen: Tensor) -> Tensor:
    return level.head.actions(level.network((seen,)))


def _to_place(spec: Spec, settings: WithGoals) -> Tensor:
    """The matrix that takes raw observations to places, [width, goals]."""
    if spec.encoded:
        raise UserError(
            f"A goal is a change in plain numbers, and the task has a sensor {spec.encoded[0]}. "
            "Remove that, or choose -a td3."
        )
    chosen, ranges = [*(settings.goal_columns or range(spec.width))], settings.goal_range
    if max(chosen) >= spec.width:
        raise UserError(
            f"goal_columns has {max(chosen)}, and the observation has {spec.width} numbers. "
            f"Choose from 0 to {spec.width - 1}."
        )
    if len(ranges) not in (1, len(chosen)):
        raise UserError(
            f"goal_range has {len(ranges)} numbers, and a goal has {len(chosen)}. "
            "Give one for all, or one for each."
        )
    return torch.eye(spec.width)[:, chosen] / torch.tensor(ranges)
