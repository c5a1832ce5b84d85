"""Deep Q-learning (Mnih et al. 2015), double (arXiv 1509.06461) and dueling (1511.06581)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from ..batches import Transitions
from ..contract import Spec
from ..experience.replay import ReplayBuffer
from ..optim.adam import Adam
from ..optim.target import TargetNetwork
from ..policies.q_policy import Noise, QPolicy, ValueBased, of_choice
from ..settings import TINY, setting, with_default
from ..state_keys import state_keys


class DQN:
    """Q steps toward the reward, plus the best next value by a copy that is seldom renewed."""

    @dataclass(frozen=True)
    class Settings(ValueBased):
        target_period: int = setting(100, "Updates between renewals of the target network", 1)
        double: bool = setting(False, "The online network chooses what the target network values")
        huber: float = setting(1.0, "An error's loss grows in a straight line past this", TINY)

    Policy: type[QPolicy] = QPolicy
    Buffer = ReplayBuffer
    actions = ("discrete",)
    STATE = state_keys("generator", "policy", "target", "optimizer")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = self.Policy(spec, settings, generator)
        self.target = TargetNetwork(self.policy)
        self.optimizer = Adam(self.policy, self.loss, settings)

    def update(self, batch: Transitions, progress: float) -> dict[str, float | Tensor]:
        lr = self.settings.lr * self.settings.annealing(progress)
        noise = tuple(self.policy.noise(1, self.generator) for _ in range(2))
        errors = self.optimizer.step((batch, *noise), lr)
        if self.optimizer.steps % self.settings.target_period == 0:
            self.target.follow(1)
        return {"lr": lr, "error": errors}

    def loss(self, batch: Transitions, noise: Noise, next_noise: Noise) -> tuple[Tensor, Tensor]:
        """And each row's error. Shapes are as in `QPolicy`."""
        choices = batch.choices[:, : self.policy.branches.count]
        predicted = of_choice(self.policy.returns(batch.inputs, noise), choices)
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
        return of_choice(returns, self.policy.best(judged, masks))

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
    """DQN, where the online network chooses the next action and the target network values it."""

    @dataclass(frozen=True)
    class Settings(DQN.Settings):
        double: bool = with_default(DQN.Settings, "double", True)


class Dueling(DQN):
    """Double DQN, with a state's value learned apart from its actions' advantages."""

    @dataclass(frozen=True)
    class Settings(Double.Settings):
        dueling: bool = with_default(DQN.Settings, "dueling", True)
