"""Categorical DQN (Bellemare et al. 2017, arXiv 1707.06887), and Rainbow (1710.02298)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Transitions
from ..contract import Spec, UserError
from ..policies.q_policy import Noise, QPolicy
from ..setting_fields import fixed, structural
from .dqn import DQN, backed_up


def projected(places: Tensor, masses: Tensor, support: Tensor) -> Tensor:
    """Each mass [..., K], shared between the two atoms that are nearest to its place (eq. 7)."""
    last = len(support) - 1
    places = ((places - support[0]) / (support[1] - support[0])).clamp(0, last)
    if not places.is_cpu:  # a GPU would add up a scatter in another order each time
        nearness = 1 - (places[..., None] - torch.arange(last + 1, device=places.device)).abs_()
        return (masses[..., None, :] @ nearness.relu_()).squeeze(-2)
    below = places.nan_to_num().clamp_max(last - 1).long().expand_as(masses)
    upper = masses * (places - below)
    sums = torch.zeros_like(masses).scatter_add(-1, below, masses - upper)
    return sums.scatter_add(-1, below + 1, upper)


class Histogram(QPolicy):
    """Its atoms are the logits of evenly spaced returns."""

    support: Tensor

    def __init__(self, spec: Spec, settings: "C51.Settings", generator: torch.Generator) -> None:
        if settings.support[0] >= settings.support[1]:
            raise UserError("support is the lowest return, then the highest, as in [-10, 10].")
        super().__init__(spec, settings, generator)
        support = torch.linspace(*settings.support, settings.atoms)
        self.register_buffer("support", support, persistent=False)

    def values(self, returns: Tensor) -> Tensor:
        return (returns.softmax(3) * self.support).sum(3)


class C51(DQN):
    """Distributional DQN with a categorical return distribution (Bellemare et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        atoms: int = structural(51, "Bins in the histogram", 2, 1024)
        support: tuple[float, float] = structural(
            (-100.0, 100.0), "The lowest and highest discounted return", -1e9, 1e9
        )
        huber: float = fixed(1.0)

    Policy = Histogram
    policy: Histogram

    def compare(
        self, predicted: Tensor, future: Tensor, batch: Transitions, noise: Noise
    ) -> tuple[Tensor, Tensor]:
        """The KL divergence, which Rainbow also takes as the priority."""
        support = self.policy.support
        wanted = projected(backed_up(support, batch), future.softmax(2), support)
        kl = (torch.xlogy(wanted, wanted) - wanted * predicted.log_softmax(2)).sum(2).mean(1)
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
