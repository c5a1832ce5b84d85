"""XQC: SAC with well-conditioned critics (Palenicek et al. 2025, arXiv 2509.25174).

To suit a CPU, the critics are smaller than the paper's, and the actor is SAC's plain network.
"""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from ...batches import Inputs, Transitions
from ...critics.action_value import CriticEncoder
from ...experience.returns import LARGEST_RETURN
from ...policies.actor_critic import Action, ActorPolicy
from ...setting_fields import fixed, setting, structural
from ...settings import OneDiscount
from ...settings.networks import Activation
from ..base import Adam, Spec, compilable
from ..c51 import even_atoms, project
from ..sac import SAC
from .batch_norm import BatchNormMLP

_FIRST_LOGIT_RANGE = 20.0


class CategoricalCritics(nn.Module):
    """Twin distributions of Q(s, a) over evenly spaced returns."""

    support: Tensor

    def __init__(
        self, policy: ActorPolicy, settings: "XQC.Settings", generator: torch.Generator
    ) -> None:
        super().__init__()
        self.encoder = CriticEncoder(policy, settings, generator)
        inputs, hidden = self.encoder.width + policy.spec.continuous, settings.for_critics().hidden
        widths, activation = [inputs, *hidden, settings.atoms], settings.hidden_activation
        self.heads = nn.ModuleList(BatchNormMLP(widths, activation, generator) for _ in range(2))
        support = even_atoms(*settings.support, settings.atoms)
        self.register_buffer("support", support, persistent=False)

    def forward(self, inputs: Inputs, action: Action) -> Tensor:
        """The means, [2, B], by the running statistics."""
        x = torch.cat([self.encoder(inputs), action.values], 1)
        return torch.stack([(head(x).softmax(1) * self.support).sum(1) for head in self.heads])

    def logits(self, batch: Transitions, next_actions: Tensor, rows: slice) -> list[Tensor]:
        """Each twin's, [B, atoms], for some `rows` of the B current and then B next pairs.

        The policy's next actions are distributed unlike the stored ones, so the batch statistics
        are those of both together (Bhatt et al. 2024, arXiv 1902.05605).
        """
        states = torch.cat([self.encoder(batch.inputs), self.encoder(batch.next_inputs)])
        x = torch.cat([states, torch.cat([batch.choices, next_actions])], 1)
        return [head(x, training_rows=rows) for head in self.heads]

    def concentrate_at_zero(self) -> None:
        """For the first targets. A uniform distribution would hide what a reward adds to it."""
        atoms_away = self.support / (self.support[1] - self.support[0])
        for head in self.heads:
            *_, bias = cast(BatchNormMLP, head).layers.parameters()
            bias.data.copy_(-atoms_away.abs().clamp_max(_FIRST_LOGIT_RANGE))

    def normalize_weights(self) -> None:
        for head in self.modules():
            if isinstance(head, BatchNormMLP):
                head.normalize_weights()


class XQC(SAC):
    """SAC with batch- and weight-normalized categorical critics (Palenicek et al. 2025)."""

    @dataclass(frozen=True)
    class Settings(OneDiscount, SAC.Settings):
        critic_hidden: tuple[int, ...] | None = structural(
            (256, 256, 256), "The critics' hidden layer sizes", 1, 2**14
        )
        activation: Activation | None = None
        n_step: int = 1
        tau: float = 0.01
        target_entropy: float = -0.5
        discrete_entropy: float = fixed(0.0)
        actor_period: int = setting(3, "Critic updates per actor update (policy delay)", 1)
        atoms: int = structural(101, "Number of atoms of the return distribution", 2, 1024)
        support: tuple[float, float] = structural(
            (-LARGEST_RETURN, LARGEST_RETURN), "Lowest and highest atom (Vmin and Vmax)", -1e9, 1e9
        )

        def in_reward_units(self) -> set[str]:
            return {*super().in_reward_units(), "support"}

    actions = ("continuous",)
    settings: Settings
    critics: CategoricalCritics

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        constraint = self.critics.normalize_weights
        self.critic_optimizer = Adam(self.critics, self.critic_loss, settings, constraint)
        cast(CategoricalCritics, self.critic_target.module).concentrate_at_zero()

    def make_critics(self) -> CategoricalCritics:
        return CategoricalCritics(self.policy, self.settings, self.generator)

    @compilable
    def critic_loss(self, batch: Transitions, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The cross-entropy from the target distribution, and each row's KL divergence, [B]."""
        rows = len(batch.rewards)
        with torch.no_grad():
            sample = self.policy.sample(batch.next_inputs, None, noise)
            targets = self.target_distribution(batch, sample.action.values, sample.entropy())
        logits = self.critics.logits(batch, sample.action.values, slice(rows))
        first, second = (-(targets * each.log_softmax(1)).sum(1) for each in logits)
        entropy = -(targets * targets.clamp_min(1e-30).log()).sum(1)
        return batch.mean(first + second), ((first + second).detach() / 2 - entropy).relu()

    def target_distribution(self, batch: Transitions, actions: Tensor, entropy: Tensor) -> Tensor:
        """Of r + gamma (Z(s', a') + alpha entropy), [B, atoms], by the twin of the lower mean."""
        critics, support = cast(CategoricalCritics, self.critic_target.module), self.critics.support
        logits = critics.logits(batch, actions, slice(len(actions), None))
        first, second = (each.softmax(1) for each in logits)
        masses = first.where(((first - second) * support).sum(1, keepdim=True) < 0, second)
        soft_returns = support + (self.alpha() * entropy)[:, None]
        returns = batch.rewards[:, None] + batch.discounts[:, None] * soft_returns
        return project(returns, masses, support)
