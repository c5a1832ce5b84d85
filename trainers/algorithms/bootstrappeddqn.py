"""Bootstrapped DQN (Osband et al. 2016, arXiv 1602.04621)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ..batches import Transitions
from ..contract import Spec
from ..policies.q_policy import Noise, QPolicy
from ..setting_fields import TINY, setting, structural
from .dqn import DQN, DoubleDQN, Losses, td_target


class EnsembleQPolicy(QPolicy):
    """Its atoms are heads. An agent follows one for a whole episode, and a test uses their mean."""

    exploration_width = 1  # the agent's head, counted from 1

    def __init__(
        self, spec: Spec, settings: "BootstrappedDQN.Settings", generator: torch.Generator
    ) -> None:
        super().__init__(spec, settings, generator)
        self.extras, self._mask_probability = {"head_mask": settings.atoms}, settings.head_share

    def exploratory_actions(
        self, outputs: Tensor, masks: Tensor | None, state: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        new_heads = torch.randint(self.atoms, state.shape, generator=generator).to(self.device) + 1
        heads, returns = state.where(state > 0, new_heads), self.noisy_returns(outputs, generator)
        head_returns = returns.take_along_dim(heads.long()[..., None, None] - 1, 3)
        return self.greedy(head_returns, masks).float(), heads

    def extra_columns(
        self, outputs: Tensor, masks: Tensor | None, actions: Tensor, generator: torch.Generator
    ) -> list[Tensor]:
        """The bootstrap mask, [B, K]: which heads will learn from each transition."""
        draws = torch.rand(len(actions), self.atoms, generator=generator)
        return [(draws < self._mask_probability).float().to(self.device)]


class BootstrappedDQN(DQN):
    """DQN with an ensemble of bootstrapped heads for exploration (Osband et al. 2016)."""

    @dataclass(frozen=True)
    class Settings(DoubleDQN.Settings):
        atoms: int = structural(10, "Number of bootstrap heads", 1, 256)
        head_share: float = setting(0.5, "Probability that a head trains on a transition", TINY, 1)

        def constant_settings(self) -> set[str]:
            return {*super().constant_settings(), "head_share"}

    Policy = EnsembleQPolicy

    def gather_greedy(self, returns: Tensor, scores: Tensor, masks: Tensor | None) -> Tensor:
        """Each head has its own greedy action."""
        penalty = self.policy.branches.masked(torch.zeros_like(scores[..., 0]), masks)
        return returns.gather(2, (scores + penalty[..., None]).argmax(2, keepdim=True)).squeeze(2)

    def td_losses(self, q: Tensor, next_q: Tensor, batch: Transitions, noise: Noise) -> Losses:
        targets, mask = td_target(batch, next_q), batch.extras["head_mask"][:, None]
        losses = huber_loss(q, targets, reduction="none", delta=self.settings.huber)
        return (mask * losses).mean((1, 2)), (mask * (q.detach() - targets).abs()).mean((1, 2))
