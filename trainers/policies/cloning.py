"""Learning an expert's actions by maximum likelihood (Pomerleau 1991)."""

import copy

from torch import Tensor

from ..batches import Transitions
from ..experience.expert import ExpertBuffer
from ..networks.distributions.action_likelihood import log_likelihood
from ..optim.adam import Adam
from ..settings import Offline, OnPolicy
from ..state_keys import state_keys
from .policy import Policy


class BehaviorCloner:
    """It learns in a copy of a policy, whose weights are handed over when that is wanted."""

    STATE = state_keys("copy", "optimizer")

    def __init__(self, policy: Policy, settings: Offline | OnPolicy) -> None:
        self.copy = copy.deepcopy(policy)
        self.optimizer = Adam(self.copy, self.loss, settings)

    def loss(self, batch: Transitions) -> Tensor:
        distribution = self.copy.distribution(batch.inputs, batch.masks)
        return -batch.mean(log_likelihood(distribution, batch.choices))


class AuxiliaryCloning:
    """After each of an on-policy algorithm's updates, a few steps toward the expert."""

    STEPS = 32  # at most
    STATE = state_keys("student")

    def __init__(self, policy: Policy, settings: OnPolicy, expert: ExpertBuffer) -> None:
        self.settings, self._policy, self._expert = settings, policy, expert
        self.student = BehaviorCloner(policy, settings)

    def update(self, frames: int) -> dict[str, Tensor]:
        """Its rate falls to 0 over `cloning_frames`. The policy's spread is left as it is."""
        settings, student = self.settings, self.student
        left = 1 - frames / settings.cloning_frames if settings.cloning_frames else 1
        steps = min(settings.epochs * -(-len(self._expert) // settings.batch_size), self.STEPS)
        student.copy.load_state_dict(self._policy.state_dict())
        if left <= 0:
            batch = self._expert.draw(settings.batch_size, in_sequences=True)
            return {"cloning_loss": student.loss(batch)}
        for _ in range(steps):
            batch = self._expert.draw(settings.batch_size, in_sequences=True)
            loss = student.optimizer.step((batch,), left * settings.cloning * settings.lr)
        self._policy.network.load_state_dict(student.copy.network.state_dict())
        return {"cloning_loss": loss}
