"""A replay buffer whose batches are half the expert's, with rewards that say whose a row is."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import torch

from ...batches import Transitions, concatenate
from ...contract import Step
from ...experience.buffer import BufferSpec, InputPipeline, Relabel
from ...experience.expert import ExpertBuffer
from ...experience.replay import ReplayBuffer
from .settings import SQILSettings


class MixedReplayBuffer(ReplayBuffer):
    """The environment's reward is never stored. In its place is the round that collected a row."""

    _settings: SQILSettings

    def __init__(
        self,
        columns: BufferSpec,
        pipeline: InputPipeline,
        settings: SQILSettings,
        expert: ExpertBuffer,
    ) -> None:
        half = dataclasses.replace(settings, batch_size=max(settings.batch_size // 2, 1))
        super().__init__(columns, pipeline, half)
        self._expert = expert

    def batches(
        self, progress: float, limit: float, relabel: Relabel | None
    ) -> Iterator[Transitions]:
        return map(self._with_expert, super().batches(progress, limit, relabel))

    def _rewards(self, step: Step) -> np.ndarray:
        return np.full(len(step.slots), self._settings.round_after(self.frames), np.float32)

    def _with_expert(self, own: Transitions) -> Transitions:
        settings = self._settings
        expert = self._expert.sample(len(own.rewards), settings.gamma)
        labels = settings.own_rewards(own.rewards, settings.round_after(self.frames))
        fraction = 0.5
        if not settings.balanced:
            fraction = len(self._expert) / (len(self._expert) + self.tape.decisions)
        expert = expert._replace(rewards=expert.rewards + 1, weights=2 * fraction * expert.weights)
        own = own._replace(rewards=labels, weights=2 * (1 - fraction) * own.weights)
        batch: Transitions = concatenate(_masked_like(expert, own), _masked_like(own, expert))
        return batch.with_absorbing_states(settings.gamma)


def _masked_like(batch: Transitions, other: Transitions) -> Transitions:
    """If only the `other` has masks, this one gets some that allow everything."""
    if batch.masks is not None or other.masks is None:
        return batch
    return batch._replace(masks=(allowed := torch.ones_like(other.masks)), next_masks=allowed)
