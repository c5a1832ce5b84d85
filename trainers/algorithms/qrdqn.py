"""Quantile regression DQN (Dabney et al. 2018, arXiv 1710.10044)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from ..batches import Transitions
from ..policies.q_policy import Noise
from ..setting_fields import structural
from .dqn import DQN, backed_up


def midpoints(count: int, device: torch.device) -> Tensor:
    """The fractions whose quantiles best stand for a distribution, [1, count] (lemma 2)."""
    return ((torch.arange(count, device=device) + 0.5) / count)[None]


def quantile_loss(quantiles: Tensor, fractions: Tensor, samples: Tensor, huber: float) -> Tensor:
    """Of quantiles [B, D, K] at `fractions` [1, K], against samples [B, D, K]: [B] (eq. 10)."""
    guesses, samples = torch.broadcast_tensors(quantiles[..., None], samples[:, :, None])
    fractions = fractions[:, None, :, None]
    slopes = torch.where(samples < guesses, 1 - fractions, fractions)
    losses = slopes * smooth_l1_loss(guesses, samples, reduction="none", beta=huber)
    return losses.mean((1, 2, 3))


class QRDQN(DQN):
    """Distributional DQN by quantile regression (Dabney et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        atoms: int = structural(16, "Quantiles of an action's return", 1, 1024)

    def compare(
        self, predicted: Tensor, future: Tensor, batch: Transitions, noise: Noise
    ) -> tuple[Tensor, Tensor]:
        fractions = noise.fractions
        if fractions is None:
            fractions = midpoints(self.settings.atoms, predicted.device)
        losses = quantile_loss(predicted, fractions, backed_up(future, batch), self.settings.huber)
        return losses, losses.detach()
