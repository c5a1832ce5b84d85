"""Soft Q-learning (Haarnoja et al. 2017, arXiv 1702.08165), where a sum over actions is exact."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ..batches import Transitions
from ..contract import Spec
from ..policies.q_policy import Noise, QPolicy
from ..settings import setting
from .dqn import DQN


class Soft(QPolicy):
    """It explores by the softmax of Q / alpha."""

    def __init__(self, spec: Spec, settings: "SoftQ.Settings", generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self._alpha = settings.alpha

    def try_out(
        self,
        outputs: Tensor,
        masks: Tensor | None,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        logits = self.values(self.tried(outputs, generator)) / self._alpha
        return self.branches.draw(logits, masks, generator), exploration_state


class SoftQ(DQN):
    """DQN, with a state's value as alpha logsumexp(Q / alpha), which pays for entropy."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        alpha: float = setting(0.05, "Reward for each nat of entropy", 1e-4)
        double: ClassVar = False  # type: ignore[misc]

    Policy = Soft
    settings: Settings

    def future(self, batch: Transitions, noise: Noise) -> Tensor:
        """Equation 5."""
        alpha, values = self.settings.alpha, self.target.module.returns(batch.next_inputs, noise)
        logits = self.policy.branches.legal(values.squeeze(3) / alpha, batch.next_masks)
        return alpha * logits.logsumexp(2, keepdim=True)
