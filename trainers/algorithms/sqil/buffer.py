"""Replay that is half an expert's, and whose rewards only say whose a row is."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ...batches import Transitions
from ...contract import Step
from ...experience.buffer import RewardTransform
from ...experience.replay import ReplayBuffer

if TYPE_CHECKING:
    from ...experience.expert import ExpertBuffer
    from ...policies.exploration import ExplorationPolicy
    from .algorithm import SQIL


class MixedReplayBuffer(ReplayBuffer):
    """The environment's reward is never stored. In its place stands the round that made a row."""

    _settings: SQIL.Settings

    def __init__(
        self, policy: ExplorationPolicy, settings: SQIL.Settings, expert: ExpertBuffer
    ) -> None:
        half = dataclasses.replace(settings, batch_size=max(settings.batch_size // 2, 1))
        super().__init__(policy, half)
        self._expert = expert

    def serve(
        self,
        update: Callable[[Any], dict[str, Any]],
        payers: Collection[RewardTransform],
        progress: float,
        most: float,
    ) -> tuple[int, dict[str, Any]]:
        return super().serve(lambda own: update(self._mixed(own)), payers, progress, most)

    def _rewards(self, step: Step) -> np.ndarray:
        return np.full(len(step.slots), self._settings.round_after(self.frames), np.float32)

    def _mixed(self, own: Transitions) -> Transitions:
        settings = self._settings
        shown = self._expert.draw(len(own.rewards), settings.gamma)
        labels = settings.own_rewards(own.rewards, settings.round_after(self.frames))
        share = 0.5
        if not settings.balanced:
            share = len(self._expert) / (len(self._expert) + self.tape.decisions)
        batch: Transitions = _joined(
            shown._replace(rewards=shown.rewards + 1, weights=2 * share * shown.weights),
            own._replace(rewards=labels, weights=2 * (1 - share) * own.weights),
        )
        return batch.absorbed(settings.gamma)


def _joined(first: Any, second: Any) -> Any:
    """Two halves of a batch. Masks that only one of them has allow everything in the other."""
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(map(_joined, first, second))
    if not (given := [it for it in (first, second) if isinstance(it, Tensor)]):
        return None
    return torch.cat([torch.ones_like(given[0]) if it is None else it for it in (first, second)])
