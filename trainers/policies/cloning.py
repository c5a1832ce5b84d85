"""Behavioral cloning: maximizing the likelihood of an expert's actions (Pomerleau 1991)."""

import copy
import math
from typing import cast

from torch import Tensor

from ..batches import Transitions
from ..experience.expert import ExpertBuffer
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..settings import AlgorithmSettings, OffPolicy, OnPolicy
from ..state_keys import state_keys
from .policy import Policy


class BehaviorCloner:
    """Trains a copy of a policy, whose weights its owner takes when it wants them."""

    STATE = state_keys("policy", "optimizer")

    def __init__(self, policy: Policy, settings: AlgorithmSettings) -> None:
        self.policy = copy.deepcopy(policy)
        self.optimizer = Adam(self.policy, self.loss, settings)

    @compilable
    def loss(self, batch: Transitions) -> Tensor:
        return batch.mean(self.policy.cloning_losses(batch.inputs, batch.masks, batch.choices))


class AuxiliaryCloning:
    """A few steps of behavioral cloning after each round of another algorithm's updates."""

    STATE = state_keys("cloner")
    MAX_STEPS = 32

    def __init__(
        self, policy: Policy, settings: OnPolicy | OffPolicy, expert: ExpertBuffer
    ) -> None:
        self.settings, self._policy, self._expert = settings, policy, expert
        self._batch_size = settings.cloning_batch_size or settings.batch_size
        self.cloner = BehaviorCloner(policy, settings)

    def update(self, frames: int, updates: int) -> dict[str, Tensor]:
        """Its rate decays to 0 over `cloning_frames`. The policy's log_std is left as it is."""
        settings, cloner = self.settings, self.cloner
        decay = 1 - frames / settings.cloning_frames if settings.cloning_frames else 1
        if decay <= 0 and self._policy.is_off_policy:  # whose rounds are too many to log it in each
            return {}
        cloner.policy.load_state_dict(self._policy.state_dict())
        if decay <= 0:
            batch = self._expert.sample(self._batch_size, in_sequences=True)
            return {"cloning_loss": cloner.loss(batch)}
        for _ in range(updates * self._steps_per_update()):
            batch = self._expert.sample(self._batch_size, in_sequences=True)
            loss = cloner.optimizer.step((batch,), decay * settings.cloning * settings.lr)
        self._policy.network.load_state_dict(cloner.policy.network.state_dict())
        return {"cloning_loss": loss}

    def _steps_per_update(self) -> int:
        settings, rows = self.settings, len(self._expert)
        steps = math.ceil(min(rows, settings.cloning_samples or rows) / self._batch_size)
        if settings.cloning_epochs or settings.cloning_samples:
            return (settings.cloning_epochs or 1) * steps
        if self._policy.is_off_policy:
            return 1
        return min(cast(OnPolicy, settings).epochs * steps, self.MAX_STEPS)
