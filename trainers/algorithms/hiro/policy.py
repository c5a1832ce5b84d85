"""A policy of two levels: a manager that sets goals, and a worker that acts on them.

The *achieved goal* is the observation's `goal_columns`, each divided by its `goal_range`. A *goal*
is a desired change of that. So a new goal lies in [-1, 1], as any action does, and a stored one
keeps its meaning while the normalizer's statistics change.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...batches import Inputs
from ...contract import Sensor, Spec, UserError
from ...networks.distributions.base import columns
from ...policies.actor_critic import DeterministicPolicy
from ...policies.exploration import ExplorationPolicy, torch_generator
from ...policies.policy import Chosen, Observations
from ...privileged import policy_spec, policy_view
from .settings import HIROSettings


def levels(spec: Spec, settings: HIROSettings) -> list[tuple[Spec, HIROSettings]]:
    """The manager's spec and settings, and the worker's, which also observes the goal."""
    goals = _goal_projection(spec, settings).shape[1]

    def level(widths: Sequence[int], actions: int) -> Spec:
        sensors = {str(index): Sensor((width,)) for index, width in enumerate(widths)}
        return Spec(sensors, (-1.0,) * actions, (1.0,) * actions)

    widths = [sensor.width for sensor in spec.observations.values()]
    if view := policy_view(spec, settings.critic_only):
        hidden = tuple(str(index) for index, keep in enumerate(view.kept) if not keep)
        settings = dataclasses.replace(settings, critic_only=hidden)
    manager = dataclasses.replace(settings, action_noise=settings.goal_noise, noise_correlation=0.0)
    worker_spec = level([*widths, goals], spec.continuous)
    return [(level(widths, goals), manager), (worker_spec, settings)]


class HierarchicalPolicy(ExplorationPolicy):
    """Its memory is the target point in goal space, and the steps left until the next goal."""

    is_stochastic = False
    SPREAD = "fixed"
    goal_projection: Tensor

    def __init__(
        self,
        spec: Spec,
        settings: HIROSettings,
        generator: torch.Generator,
        trained: Sequence[DeterministicPolicy] = (),
    ) -> None:
        """It builds the manager and the worker, unless the algorithm gives its own as `trained`."""
        super().__init__(spec, settings, generator, network=nn.Identity())
        self.manager, self.worker = trained or [
            DeterministicPolicy(*level, generator) for level in levels(spec, settings)
        ]
        self.register_buffer("goal_projection", _goal_projection(spec, settings), persistent=False)
        self._goal_width, self._goal_steps = self.manager.spec.continuous, settings.goal_steps
        self.extras = {"goal": self._goal_width, "steps_left": 1}
        self.memory_width = self._goal_width + 1
        self.exploration_width = self.worker.exploration_width

    def inputs(self, observations: Observations, memory: Tensor | None = None) -> Inputs:
        inputs = super().inputs(observations, memory)
        return inputs._replace(achieved_goal=self.vector(observations) @ self.goal_projection)

    def choose(self, inputs: Inputs, masks: Tensor | None, noise: Tensor) -> Chosen:
        assert inputs.memory is not None
        achieved, proposal = achieved_goal(inputs), _deterministic(self.manager, inputs.vector)
        goal, steps_left = self._goal(achieved, inputs.memory, proposal)
        actions = self.worker_actions(inputs.vector, goal)
        return torch.cat([actions, achieved + goal, steps_left], 1), actions

    def worker_actions(self, state: Tensor, goal: Tensor) -> Tensor:
        """The worker's actions, without exploration noise."""
        return _deterministic(self.worker, torch.cat([state, goal], 1))

    def explore(self, inputs: Inputs, masks: Tensor | None, random: np.random.Generator) -> Chosen:
        assert inputs.memory is not None
        generator, achieved = torch_generator(random), achieved_goal(inputs)
        memory, noise = columns(inputs.memory, [self.memory_width, self.exploration_width])
        proposal, _ = self._explore(self.manager, inputs, torch.zeros_like(achieved), generator)
        goal, steps_left = self._goal(achieved, memory, proposal)
        actions, noise = self._explore(self.worker, inputs.extended(goal), noise, generator)
        stored, new_state = [actions, goal, steps_left], [achieved + goal, steps_left, noise]
        return torch.cat(stored + new_state, 1), actions

    def narrow_to_view(self) -> None:
        if self.view:
            self.goal_projection = self.goal_projection[self.view.columns]
        super().narrow_to_view()

    def _goal(self, achieved: Tensor, memory: Tensor, proposal: Tensor) -> tuple[Tensor, Tensor]:
        """The goal, which is the manager's `proposal` if one is due, and its remaining steps."""
        target, steps_left = columns(memory, [self._goal_width, 1])
        due = (1 - steps_left).clamp(0, 1)  # Unity's own models have no Where operator
        goal = due * proposal + (1 - due) * (target - achieved)
        return goal, steps_left + due * self._goal_steps - 1

    def _explore(
        self, level: DeterministicPolicy, inputs: Inputs, noise: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        if self.settings.greedy:
            return _deterministic(level, inputs.vector), noise
        values, noise = level.exploratory_actions(level.network(inputs), None, noise, generator)
        return self.epsilon_greedy(values, None, noise, generator), noise


def achieved_goal(inputs: Inputs) -> Tensor:
    assert inputs.achieved_goal is not None
    return inputs.achieved_goal


def _deterministic(level: DeterministicPolicy, vector: Tensor) -> Tensor:
    return level.head.actions(level.network(Inputs(vector)))


def _goal_projection(spec: Spec, settings: HIROSettings) -> Tensor:
    """The matrix that takes raw observations to achieved goals, [width, goals].

    `goal_columns` counts the columns that the policy reads.
    """
    identity, view = torch.eye(spec.width), policy_view(spec, settings.critic_only)
    spec = policy_spec(spec, settings.critic_only)
    if spec.encoded:
        raise UserError(
            f"HIRO needs vector observations, and the task has a sensor {spec.encoded[0]}. "
            "Remove that, or choose -a td3."
        )
    indices, ranges = [*(settings.goal_columns or range(spec.width))], settings.goal_range
    if max(indices) >= spec.width:
        raise UserError(
            f"goal_columns has {max(indices)}, and the observation has {spec.width} numbers. "
            f"Choose from 0 to {spec.width - 1}."
        )
    if len(ranges) not in (1, len(indices)):
        raise UserError(
            f"goal_range has {len(ranges)} numbers, and a goal has {len(indices)}. "
            "Give one for all, or one for each."
        )
    return (view.select(identity) if view else identity)[:, indices] / torch.tensor(ranges)
