"""Deep Q-learning (Mnih et al. 2015), double (arXiv 1509.06461) and dueling (1511.06581).

Shapes are as in `QPolicy`: B rows, D branches, A choices and K atoms. DQN itself has one atom.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ..batches import Transitions
from ..experience.replay import ReplayBuffer
from ..experience.returns import LARGEST_RETURN
from ..policies.q_policy import Noise, QPolicy, gather_choices
from ..setting_fields import TINY, setting
from ..settings import ValueBased
from .base import Adam, Algorithm, Metrics, Spec, TargetNetwork, compilable, state_keys

Losses = tuple[Tensor, Tensor]  # a loss, and the TD errors that set priorities


def td_target(batch: Transitions, next_values: Tensor) -> Tensor:
    """r + gamma * next_values, [B, D, K]."""
    return torch.addcmul(batch.rewards[:, None, None], batch.discounts[:, None, None], next_values)


class DQN(Algorithm):
    """Q-learning with replay and a target network (Mnih et al. 2015)."""

    @dataclass(frozen=True)
    class Settings(ValueBased):
        target_period: int = setting(100, "Updates between target network updates", 1)
        double: bool = setting(False, "Use double Q-learning targets")
        # A fall is a rare, large TD error, which a lower threshold would treat as an outlier.
        huber: float = setting(LARGEST_RETURN, "Threshold of the Huber loss", TINY)

    Policy: ClassVar[type[QPolicy]] = QPolicy
    Buffer: ClassVar[type[ReplayBuffer]] = ReplayBuffer
    actions = ("discrete",)
    STATE = state_keys("generator", "policy", "target", "optimizer")
    policy: QPolicy

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = self.Policy(spec, settings, generator)
        self.target = TargetNetwork(self.policy)
        self.optimizer = Adam(self.policy, self.loss, settings)

    def update(self, batch: Transitions, progress: float) -> Metrics:
        lr = self.settings.lr * self.settings.annealing(progress)
        noise, next_noise = (self.policy.noise(1, self.generator) for _ in range(2))
        errors = self.optimizer.step((batch, noise, next_noise), lr)
        if self.optimizer.steps % self.settings.target_period == 0:
            self.target.update(1)
        return {"lr": lr, "error": errors, **self.optimizer.metrics("value_loss")}

    @compilable
    def loss(self, batch: Transitions, noise: Noise, next_noise: Noise) -> Losses:
        q = self.values(batch, noise)
        with torch.no_grad():
            next_q = self.next_values(batch, next_noise)
        losses, errors = self.td_losses(q, next_q, batch, noise)
        return batch.mean(losses), errors

    def values(self, batch: Transitions, noise: Noise) -> Tensor:
        """Q(s, a) of the stored actions, [B, D, K]."""
        return gather_choices(self.policy.returns(batch.inputs, noise), batch.choices)

    def next_values(self, batch: Transitions, noise: Noise) -> Tensor:
        """The target network's Q(s', a'), [B, D, K]. With `double`, the online network picks a'."""
        target = self.target.module.returns(batch.next_inputs, noise)
        scores = self.policy.returns(batch.next_inputs, noise) if self.settings.double else target
        return self.gather_greedy(target, scores, batch.next_masks)

    def gather_greedy(self, returns: Tensor, scores: Tensor, masks: Tensor | None) -> Tensor:
        """The `returns` of the allowed action that is best by `scores`. Both are [B, D, A, K]."""
        return gather_choices(returns, self.policy.greedy(scores, masks))

    def td_losses(self, q: Tensor, next_q: Tensor, batch: Transitions, noise: Noise) -> Losses:
        """Each row's Huber loss and absolute TD error, [B]."""
        return self.huber_losses(q, td_target(batch, next_q))

    def huber_losses(self, q: Tensor, targets: Tensor) -> Losses:
        losses = huber_loss(q, targets, reduction="none", delta=self.settings.huber)
        return losses.mean((1, 2)), (q.detach() - targets).abs().mean((1, 2))


class DoubleDQN(DQN):
    """DQN with double Q-learning targets (van Hasselt et al. 2016)."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        double: bool = True


class DuelingDQN(DQN):
    """Double DQN with a dueling network (Wang et al. 2016)."""

    @dataclass(frozen=True)
    class Settings(DoubleDQN.Settings):
        dueling: bool = True
