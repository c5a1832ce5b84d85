"""Behavioral cloning: maximizing the likelihood of an expert's actions (Pomerleau 1991)."""

import copy
import math
from typing import cast

from torch import Tensor

from ..batches import Transitions
from ..experience.expert import ExpertBuffer
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..settings import AlgorithmSettings, OnPolicy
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
        distribution = self.policy.distribution(batch.inputs, batch.masks)
        return -batch.mean(distribution.action_log_prob(batch.choices))


class AuxiliaryCloning:
    """A few steps of behavioral cloning after each of an on-policy algorithm's updates."""

    STATE = state_keys("cloner")
    MAX_STEPS = 32

    def __init__(self, policy: Policy, settings: OnPolicy, expert: ExpertBuffer) -> None:
        self.settings, self._policy, self._expert = settings, policy, expert
        self.cloner = BehaviorCloner(policy, settings)

    def update(self, frames: int) -> dict[str, Tensor]:
        """Its rate decays to 0 over `cloning_frames`. The policy's log_std is left as it is."""
        settings, cloner = self.settings, self.cloner
        decay = 1 - frames / settings.cloning_frames if settings.cloning_frames else 1
        steps = settings.epochs * math.ceil(len(self._expert) / settings.batch_size)
        cloner.policy.load_state_dict(self._policy.state_dict())
        if decay <= 0:
            batch = self._expert.sample(settings.batch_size, in_sequences=True)
            return {"cloning_loss": cloner.loss(batch)}
        for _ in range(min(steps, self.MAX_STEPS)):
            batch = self._expert.sample(settings.batch_size, in_sequences=True)
            loss = cloner.optimizer.step((batch,), decay * settings.cloning * settings.lr)
        self._policy.network.load_state_dict(cloner.policy.network.state_dict())
        return {"cloning_loss": loss}


def auxiliary_cloning(
    policy: Policy, settings: AlgorithmSettings, expert: ExpertBuffer
) -> AuxiliaryCloning | None:
    """If the settings ask for it. Only on-policy algorithms have that setting."""
    if settings.FAMILY != OnPolicy.FAMILY or not (on_policy := cast(OnPolicy, settings)).cloning:
        return None
    return AuxiliaryCloning(policy, on_policy, expert)
