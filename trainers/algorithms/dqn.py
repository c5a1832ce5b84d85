"""Deep Q-learning (Mnih et al. 2015), double (arXiv 1509.06461) and dueling (1511.06581)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ..batches import Transitions
from ..contract import Spec
from ..experience.replay import ReplayBuffer
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..optim.target import TargetNetwork
from ..policies.q_policy import Noise, QPolicy, gather_choices
from ..setting_fields import TINY, setting
from ..settings import ValueBased
from ..state_keys import state_keys
from .base import Algorithm, Metrics


class DQN(Algorithm):
    """Q-learning with replay and a target network (Mnih et al. 2015)."""

    @dataclass(frozen=True)
    class Settings(ValueBased):
        target_period: int = setting(100, "Updates between renewals of the target network", 1)
        double: bool = setting(False, "The online network chooses what the target network values")
        huber: float = setting(1.0, "An error's loss grows in a straight line past this", TINY)

    Policy: ClassVar[type[QPolicy]] = QPolicy
    Buffer = ReplayBuffer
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
        noise = tuple(self.policy.noise(1, self.generator) for _ in range(2))
        errors = self.optimizer.step((batch, *noise), lr)
        if self.optimizer.steps % self.settings.target_period == 0:
            self.target.update(1)
        return {"lr": lr, "error": errors}

    @compilable
    def loss(self, batch: Transitions, noise: Noise, next_noise: Noise) -> tuple[Tensor, Tensor]:
        """And each row's error. Shapes are as in `QPolicy`."""
        predicted = gather_choices(self.policy.returns(batch.inputs, noise), batch.choices)
        with torch.no_grad():
            future = self.future(batch, next_noise)
        losses, errors = self.compare(predicted, future, batch, noise)
        return batch.mean(losses), errors

    def future(self, batch: Transitions, noise: Noise) -> Tensor:
        """The next state's return, [B, D, K]."""
        returns = judged = self.target.module.returns(batch.next_inputs, noise)
        if self.settings.double:
            judged = self.policy.returns(batch.next_inputs, noise)
        return self.of_best(returns, judged, batch.next_masks)

    def of_best(self, returns: Tensor, judged: Tensor, masks: Tensor | None) -> Tensor:
        """The `returns` of the legal action that is `judged` best."""
        return gather_choices(returns, self.policy.greedy(judged, masks))

    def compare(
        self, predicted: Tensor, future: Tensor, batch: Transitions, noise: Noise
    ) -> tuple[Tensor, Tensor]:
        """Each row's loss and error, [B]."""
        wanted = backed_up(future, batch)
        losses = huber_loss(predicted, wanted, reduction="none", delta=self.settings.huber)
        return losses.mean((1, 2)), (predicted.detach() - wanted).abs().mean((1, 2))


def backed_up(future: Tensor, batch: Transitions) -> Tensor:
    """r + gamma * future, [B, D, K]."""
    return torch.addcmul(batch.rewards[:, None, None], batch.discounts[:, None, None], future)


class Double(DQN):
    """DQN with double Q-learning targets (van Hasselt et al. 2016)."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        double: bool = True


class Dueling(DQN):
    """Double DQN with a dueling network (Wang et al. 2016)."""

    @dataclass(frozen=True)
    class Settings(Double.Settings):
        dueling: bool = True
