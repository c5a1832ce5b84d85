"""Soft Q-learning (Haarnoja et al. 2017, arXiv 1702.08165), where a sum over actions is exact."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Transitions
from ..contract import Spec
from ..policies.q_policy import Noise, QPolicy
from ..setting_fields import fixed, setting
from .dqn import DQN


class BoltzmannPolicy(QPolicy):
    """It explores by sampling from softmax(Q / alpha)."""

    def __init__(self, spec: Spec, settings: "SoftQ.Settings", generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.follow_schedules(settings)

    def follow_schedules(self, settings: "SoftQ.Settings") -> None:
        super().follow_schedules(settings)
        self._alpha = settings.alpha

    def exploratory_actions(
        self, outputs: Tensor, masks: Tensor | None, state: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        logits = self.values(self.noisy_returns(outputs, generator)) / self._alpha
        return self.branches.sample(logits, masks, generator), state


class SoftQ(DQN):
    """Soft Q-learning, the maximum-entropy form of DQN (Haarnoja et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        alpha: float = setting(0.005, "Temperature: the weight of the entropy bonus", 1e-4)
        double: bool = fixed(False)

        def in_reward_units(self) -> set[str]:
            return {"alpha"}

    Policy = BoltzmannPolicy
    settings: Settings

    def next_values(self, batch: Transitions, noise: Noise) -> Tensor:
        """V(s') = alpha logsumexp(Q(s', a) / alpha) by the target network, [B, D, 1] (eq. 5)."""
        alpha, values = self.settings.alpha, self.target.module.returns(batch.next_inputs, noise)
        logits = self.policy.branches.masked(values.squeeze(3) / alpha, batch.next_masks)
        return alpha * logits.logsumexp(2, keepdim=True)
