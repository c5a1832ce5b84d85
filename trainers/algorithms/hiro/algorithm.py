"""Hierarchical learning with off-policy correction (Nachum et al. 2018, arXiv 1805.08296).

Unlike the paper's, the manager's rewards are discounted within a stretch, and an ending holds the
worker where it is for good.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ...batches import Transitions
from ...contract import Spec
from ...settings import setting
from ...state_keys import state_keys
from ..td3 import TD3
from .buffer import GoalSegments, HierarchicalReplayBuffer
from .policy import HierarchicalPolicy, WithGoals, levels

_DRAWS, _SPREAD = 8, 0.5  # of candidate goals, around the change that was achieved


class HIRO:
    """TD3 twice: a manager sets goals, which are relabelled to fit the worker as it is today."""

    @dataclass(frozen=True)
    class Settings(WithGoals, TD3.Settings):
        worker_gamma: float = setting(0.9, "The worker's discount; gamma is the manager's", 0, 1)
        manager_period: int = setting(4, "Updates for each of the manager's", 1)

        rnn: ClassVar = False  # type: ignore[misc]
        n_step: ClassVar = 1  # type: ignore[misc]

    Policy = HierarchicalPolicy
    Buffer = HierarchicalReplayBuffer
    actions = ("continuous",)
    observations = "categories, numbers"
    STATE = state_keys("generator", "manager", "worker", "policy", "manager_error")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.manager, self.worker = (TD3(*it, generator) for it in levels(spec, settings))
        self.policy = HierarchicalPolicy(
            spec, settings, generator, (self.manager.policy, self.worker.policy)
        )
        self.manager_error = torch.zeros(())

    def update(
        self, batch: tuple[Transitions, GoalSegments | None], progress: float
    ) -> dict[str, float | Tensor]:
        steps, stretches = batch
        if stretches:
            errors = self.manager.update(self.for_manager(stretches), progress)["error"]
            self.manager_error = torch.as_tensor(errors).mean()
        metrics = self.worker.update(steps := self.for_worker(steps), progress)
        return metrics | {"manager_error": self.manager_error, "miss": -steps.rewards.mean()}

    def for_worker(self, steps: Transitions) -> Transitions:
        """It sees the goal, and is paid -|s + g - s'| (eq. 3)."""
        (state, place), (next_state, next_place) = steps.inputs, steps.next_inputs
        actions, goal = self._stored(steps)
        next_goal = moved_goal(place, goal, next_place)
        return steps._replace(
            inputs=(torch.cat([state, goal], 1),),
            choices=actions,
            rewards=-torch.linalg.vector_norm(next_goal, dim=1),
            next_inputs=(torch.cat([next_state, next_goal], 1),),
        ).absorbed(self.settings.worker_gamma)  # or it would gain by falling over

    @torch.no_grad()
    def for_manager(self, stretches: GoalSegments) -> Transitions:
        """Its action is the best of ten goals: the old, the one achieved, and draws (sec. 3.3)."""
        whole = stretches.whole
        (state, place), (next_state, next_place) = whole.inputs, whole.next_inputs
        achieved = next_place - place
        noise = self.policy.normal(_DRAWS, *achieved.shape, generator=self.generator)
        candidates = torch.stack([self._stored(whole)[1], achieved, *(achieved + _SPREAD * noise)])
        goals = likeliest(candidates.clamp(-1, 1), stretches, self.policy.pursue)
        return whole._replace(inputs=(state,), choices=goals, next_inputs=(next_state,))

    def _stored(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """The actions, and the goals that they served."""
        width = self.policy.spec.continuous
        return batch.choices[:, :width], batch.choices[:, width:-1]


def moved_goal(place: Tensor, goal: Tensor, next_place: Tensor) -> Tensor:
    """h(s, g, s'), the goal that aims for the same place from the next one (eq. 2)."""
    return place + goal - next_place


def likeliest(
    candidates: Tensor, stretches: GoalSegments, worker: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """Of goals [K, N, G], those [N, G] for which it would act most as it did (eq. 5)."""
    places = stretches.places
    goals = moved_goal(places[0], candidates[:, None], places)  # [K, C, N, G]
    states = stretches.states.expand(len(candidates), -1, -1, -1)
    actions = worker(states.flatten(0, 2), goals.flatten(0, 2)).unflatten(0, goals.shape[:3])
    misfit = ((actions - stretches.actions).square().sum(3) * stretches.real).sum(1)
    return candidates.take_along_dim(misfit.argmin(0)[None, :, None], 0)[0]
