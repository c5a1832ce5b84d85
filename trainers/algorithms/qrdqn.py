"""Quantile regression DQN (Dabney et al. 2018, arXiv 1710.10044)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from ..batches import Transitions
from ..policies.q_policy import Noise
from ..setting_fields import structural
from .dqn import DQN, Losses, td_target


def midpoints(count: int, device: torch.device) -> Tensor:
    """The fractions whose quantiles best approximate a distribution, [1, count] (lemma 2)."""
    return ((torch.arange(count, device=device) + 0.5) / count)[None]


def quantile_loss(quantiles: Tensor, fractions: Tensor, targets: Tensor, huber: float) -> Tensor:
    """The quantile Huber loss, [B] (eq. 10). `fractions` is [1, K], and the others [B, D, K]."""
    quantiles, targets = torch.broadcast_tensors(quantiles[..., None], targets[:, :, None])
    fractions = fractions[:, None, :, None]
    weights = torch.where(targets < quantiles, 1 - fractions, fractions)
    losses = weights * smooth_l1_loss(quantiles, targets, reduction="none", beta=huber)
    return losses.mean((1, 2, 3))


class QRDQN(DQN):
    """Distributional DQN by quantile regression (Dabney et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        atoms: int = structural(16, "Number of quantiles per action", 1, 1024)
        huber: float = 0.1  # with more, they would be expectiles

    def td_losses(self, q: Tensor, next_q: Tensor, batch: Transitions, noise: Noise) -> Losses:
        if (fractions := noise.fractions) is None:
            fractions = midpoints(self.settings.atoms, q.device)
        losses = quantile_loss(q, fractions, td_target(batch, next_q), self.settings.huber)
        return losses, losses.detach()
