"""The vanilla policy gradient (Williams 1992), with advantages by GAE (arXiv 1506.02438)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..optim.adam import as_floats
from ..setting_fields import setting
from ..settings import OnPolicy
from .base import Adam, OnPolicyAlgorithm, Spec, compilable, state_keys


class VPG(OnPolicyAlgorithm):
    """Vanilla policy gradient with GAE, one step per rollout (Williams 1992)."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        lr: float = 3e-3
        critic_lr: float | None = 1e-3
        entropy: float = setting(0.0, "Weight of the entropy bonus")

    settings: Settings
    STATE = state_keys("optimizer")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.optimizer = Adam(self.policy, self.loss, settings)

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        lr = self.settings.lr * self.settings.annealing(progress)
        metrics = {"lr": lr}
        with self.critic.learning(rollout, progress, metrics) as advantages:
            self.optimizer.step((rollout.inputs, rollout.masks, rollout.choices, advantages), lr)
            new = self.distribution(rollout)
        return metrics | as_floats({"entropy": new.entropy().mean(), **self.optimizer.metrics()})

    @compilable
    def loss(
        self, inputs: Inputs, masks: Tensor | None, choices: Tensor, advantages: Tensor
    ) -> Tensor:
        """-(A log pi(a | s) + entropy bonus), averaged over the rollout."""
        distribution = self.policy.distribution(inputs, masks)
        objective = distribution.log_prob(choices) * advantages
        return -(objective + self.settings.entropy * distribution.entropy()).mean()
