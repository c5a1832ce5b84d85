"""Hierarchical learning with off-policy correction (Nachum et al. 2018, arXiv 1805.08296).

Unlike in the paper, the manager's rewards are discounted within a segment, and a terminal state is
absorbing for the worker.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ...batches import Inputs, Transitions
from ..base import Algorithm, Metrics, Spec, state_keys
from ..td3 import TD3
from .buffer import GoalSegments, HierarchicalReplayBuffer
from .policy import HierarchicalPolicy, achieved_goal, levels
from .settings import HIROSettings

_CANDIDATES, _CANDIDATE_STD = 8, 0.5  # goals sampled around the change that was achieved


class HIRO(Algorithm):
    """Two-level goal-conditioned TD3 with off-policy goal relabeling (Nachum et al. 2018)."""

    Settings = HIROSettings
    Policy = HierarchicalPolicy
    Buffer = HierarchicalReplayBuffer
    actions = ("continuous",)
    observations = "discrete or vector"
    STATE = state_keys("generator", "manager", "worker", "policy", "manager_error")
    policy: HierarchicalPolicy

    def __init__(self, spec: Spec, settings: HIROSettings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.manager, self.worker = (TD3(*level, generator) for level in levels(spec, settings))
        self.manager.settings = settings  # to follow schedules; only its policy's noise differs
        policies = self.manager.policy, self.worker.policy
        self.policy = HierarchicalPolicy(spec, settings, generator, policies)
        self.manager_error = torch.zeros(())

    def update(self, batch: tuple[Transitions, GoalSegments | None], progress: float) -> Metrics:
        steps, segments = batch
        manager: Metrics = {}
        if segments:
            manager = self.manager.update(self.manager_batch(segments), progress)
            self.manager_error = torch.as_tensor(manager["error"]).mean()
        metrics = self.worker.update(steps := self.worker_batch(steps), progress)
        metrics |= {f"manager_{name}": value for name, value in manager.items() if name != "lr"}
        return metrics | {"manager_error": self.manager_error, "miss": -steps.rewards.mean()}

    def worker_batch(self, steps: Transitions) -> Transitions:
        """The worker observes the goal, and its reward is -|s + g - s'| (eq. 3)."""
        goal, inputs, next_inputs = steps.extras["goal"], steps.inputs, steps.next_inputs
        next_goal = goal_transition(achieved_goal(inputs), goal, achieved_goal(next_inputs))
        return steps._replace(
            inputs=inputs.extended(goal),
            rewards=-torch.linalg.vector_norm(next_goal, dim=1),
            next_inputs=next_inputs.extended(next_goal),
            extras={},
        ).with_absorbing_states(self.settings.worker_gamma)  # or ending early would pay

    @torch.no_grad()
    def manager_batch(self, segments: GoalSegments) -> Transitions:
        """Off-policy correction: the best of the old, the achieved and sampled goals (sec. 3.3)."""
        batch = segments.transitions
        change = achieved_goal(batch.next_inputs) - achieved_goal(batch.inputs)
        noise = self.policy.normal(_CANDIDATES, *change.shape, generator=self.generator)
        candidates = torch.stack([batch.extras["goal"], change, *(change + _CANDIDATE_STD * noise)])
        return batch._replace(
            inputs=Inputs(batch.inputs.vector),
            choices=relabeled_goals(candidates.clamp(-1, 1), segments, self.policy.worker_actions),
            next_inputs=Inputs(batch.next_inputs.vector),
            extras={},
        )


def goal_transition(achieved: Tensor, goal: Tensor, next_achieved: Tensor) -> Tensor:
    """h(s, g, s'), the goal that aims for the same point from the next state (eq. 2)."""
    return achieved + goal - next_achieved


def relabeled_goals(
    candidates: Tensor, segments: GoalSegments, worker: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """The goals [N, G] among `candidates` [K, N, G] that best explain the actions (eq. 5)."""
    achieved = achieved_goal(segments.inputs)
    goals = goal_transition(achieved[0], candidates[:, None], achieved)  # [K, C, N, G]
    states = segments.inputs.vector.expand(len(candidates), -1, -1, -1)
    actions = worker(states.flatten(0, 2), goals.flatten(0, 2)).unflatten(0, goals.shape[:3])
    errors = ((actions - segments.actions).square().sum(3) * segments.valid).sum(1)
    return candidates.take_along_dim(errors.argmin(0)[None, :, None], 0)[0]
