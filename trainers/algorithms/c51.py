"""Categorical DQN (Bellemare et al. 2017, arXiv 1707.06887), and Rainbow (1710.02298)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Transitions
from ..contract import Spec, UserError
from ..experience.returns import LARGEST_RETURN
from ..policies.q_policy import Noise, QPolicy
from ..setting_fields import fixed, structural
from .dqn import DQN, Losses, td_target


def even_atoms(low: float, high: float, count: int) -> Tensor:
    if low >= high:
        raise UserError("support is the lowest return, then the highest, as in [-10, 10].")
    return torch.linspace(low, high, count)


def project(values: Tensor, masses: Tensor, support: Tensor) -> Tensor:
    """Split the mass at each of `values` [..., K] between the two nearest atoms (eq. 7)."""
    last = len(support) - 1
    index = ((values - support[0]) / (support[1] - support[0])).clamp(0, last)
    if not index.is_cpu:  # scatter_add is not deterministic on a GPU
        weights = 1 - (index[..., None] - torch.arange(last + 1, device=index.device)).abs_()
        return (masses[..., None, :] @ weights.relu_()).squeeze(-2)
    lower = index.nan_to_num().clamp_max(last - 1).long().expand_as(masses)
    upper_masses = masses * (index - lower)
    sums = torch.zeros_like(masses).scatter_add(-1, lower, masses - upper_masses)
    return sums.scatter_add(-1, lower + 1, upper_masses)


class CategoricalQPolicy(QPolicy):
    """Its atoms are the logits of a distribution over evenly spaced returns."""

    support: Tensor

    def __init__(self, spec: Spec, settings: "C51.Settings", generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        support = even_atoms(*settings.support, settings.atoms)
        self.register_buffer("support", support, persistent=False)

    def values(self, returns: Tensor) -> Tensor:
        return (returns.softmax(3) * self.support).sum(3)


class C51(DQN):
    """Distributional DQN with a categorical return distribution (Bellemare et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        atoms: int = structural(51, "Number of atoms of the return distribution", 2, 1024)
        support: tuple[float, float] = structural(
            (-LARGEST_RETURN, LARGEST_RETURN), "Lowest and highest atom (Vmin and Vmax)", -1e9, 1e9
        )
        huber: float = fixed(1.0)

        def in_reward_units(self) -> set[str]:
            return {"support"}

    Policy = CategoricalQPolicy
    policy: CategoricalQPolicy

    def td_losses(self, q: Tensor, next_q: Tensor, batch: Transitions, noise: Noise) -> Losses:
        """The KL divergence from the projected target, [B], which is also Rainbow's priority."""
        support = self.policy.support
        targets = project(td_target(batch, support), next_q.softmax(2), support)
        kl = (torch.xlogy(targets, targets) - targets * q.log_softmax(2)).sum(2).mean(1)
        return kl, kl.detach().relu()


class Rainbow(C51):
    """Double dueling C51 with prioritized n-step replay and noisy nets (Hessel et al. 2018)."""

    @dataclass(frozen=True)
    class Settings(C51.Settings):
        double: bool = True
        dueling: bool = True
        prioritized: bool = True
        priority_power: float = 0.5
        n_step: int = 3
        noisy: bool = True
        epsilon: float = 0.0
        epsilon_frames: int = 0
