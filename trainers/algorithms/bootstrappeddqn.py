"""Bootstrapped DQN (Osband et al. 2016, arXiv 1602.04621)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ..batches import Transitions
from ..contract import Spec
from ..policies.q_policy import Noise, QPolicy
from ..setting_fields import TINY, setting, structural
from .dqn import DQN, Double, backed_up


class Heads(QPolicy):
    """Its atoms are heads. An agent follows one for a whole episode, and a test their mean."""

    exploration_width = 1  # the head, counted from 1

    def __init__(
        self, spec: Spec, settings: "Bootstrapped.Settings", generator: torch.Generator
    ) -> None:
        super().__init__(spec, settings, generator)
        self.extras, self._share = {"head_mask": settings.atoms}, settings.head_share

    def exploratory_actions(
        self,
        outputs: Tensor,
        masks: Tensor | None,
        exploration_state: Tensor,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        new = (
            torch.randint(self.atoms, exploration_state.shape, generator=generator).to(self.device)
            + 1
        )
        exploration_state = exploration_state.where(exploration_state > 0, new)
        own = torch.take_along_dim(
            self.noisy_returns(outputs, generator), exploration_state.long()[..., None, None] - 1, 3
        )
        return self.greedy(own, masks).float(), exploration_state

    def extra_columns(
        self, outputs: Tensor, masks: Tensor | None, actions: Tensor, generator: torch.Generator
    ) -> list[Tensor]:
        """Which heads will learn from this row."""
        draws = torch.rand(len(actions), self.atoms, generator=generator)
        return [(draws < self._share).float().to(self.device)]


class Bootstrapped(DQN):
    """DQN with an ensemble of bootstrapped heads for exploration (Osband et al. 2016)."""

    @dataclass(frozen=True)
    class Settings(Double.Settings):
        atoms: int = structural(10, "Heads", 1, 256)
        head_share: float = setting(0.5, "The chance that a head learns from a row", TINY, 1)

    Policy = Heads

    def of_best(self, returns: Tensor, judged: Tensor, masks: Tensor | None) -> Tensor:
        """Each head backs up its own best action."""
        barred = self.policy.branches.masked(torch.zeros_like(judged[..., 0]), masks)
        return returns.gather(2, (judged + barred[..., None]).argmax(2, keepdim=True)).squeeze(2)

    def compare(
        self, predicted: Tensor, future: Tensor, batch: Transitions, noise: Noise
    ) -> tuple[Tensor, Tensor]:
        wanted, learns = backed_up(future, batch), batch.extras["head_mask"][:, None]
        losses = huber_loss(predicted, wanted, reduction="none", delta=self.settings.huber)
        errors = (predicted.detach() - wanted).abs()
        return (learns * losses).mean((1, 2)), (learns * errors).mean((1, 2))
