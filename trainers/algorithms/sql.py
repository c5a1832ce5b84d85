"""Soft Q-learning (Haarnoja et al. 2017, arXiv 1702.08165), where a sum over actions is exact."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Transitions
from ..contract import Spec
from ..policies.q_policy import Noise, QPolicy
from ..setting_fields import fixed, setting
from .dqn import DQN


class Soft(QPolicy):
    """It explores by the softmax of Q / alpha."""

    def __init__(self, spec: Spec, settings: "SoftQ.Settings", generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self._alpha = settings.alpha

    def exploratory_actions(
        self,
        outputs: Tensor,
        masks: Tensor | None,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        logits = self.values(self.noisy_returns(outputs, generator)) / self._alpha
        return self.branches.sample(logits, masks, generator), exploration_state


class SoftQ(DQN):
    """Soft Q-learning, the maximum-entropy form of DQN (Haarnoja et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        alpha: float = setting(0.05, "Reward for each nat of entropy", 1e-4)
        double: bool = fixed(False)

    Policy = Soft
    settings: Settings

    def future(self, batch: Transitions, noise: Noise) -> Tensor:
        """Equation 5."""
        alpha, values = self.settings.alpha, self.target.module.returns(batch.next_inputs, noise)
        logits = self.policy.branches.masked(values.squeeze(3) / alpha, batch.next_masks)
        return alpha * logits.logsumexp(2, keepdim=True)
