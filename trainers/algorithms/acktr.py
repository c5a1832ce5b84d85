"""Actor-critic with a Kronecker-factored trust region (Wu et al. 2017, arXiv 1708.05144).

The actor and the critic have separate networks and trust regions, as in its continuous tasks.
Steps have no momentum: with the authors' 0.9, policies on small tasks often collapse.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..critics.value import Critic
from ..optim import Optimizer
from ..optim.adam import as_floats
from ..optim.kfac import KFAC, KFACSettings
from ..setting_fields import fixed, setting
from ..settings import OnPolicy
from .base import OnPolicyAlgorithm, Spec, state_keys


class GaussNewtonCritic(Critic):
    """For its Fisher matrix, a value is the mean of a unit Gaussian (section 3.1)."""

    settings: "ACKTR.Settings"

    def make_optimizer(self) -> Optimizer:
        return KFAC(self.network, self.loss_and_samples, self.settings)

    def loss_and_samples(
        self, arguments: tuple[Any, ...], _: None, returns: Tensor
    ) -> tuple[Tensor, Tensor]:
        values = self.predict(*arguments)
        samples = values.detach() + torch.randn(values.shape, generator=self.generator).to(values)
        return (values - returns).square().mean() / 2, -(values - samples).square().sum(1) / 2


class ACKTR(OnPolicyAlgorithm):
    """Actor-critic with natural gradients by K-FAC, in a trust region (Wu et al. 2017)."""

    @dataclass(frozen=True)
    class Settings(KFACSettings, OnPolicy):
        rollout: int = 20
        lr: float = setting(0.25, "The largest multiple of the natural gradient in a step")
        entropy: float = setting(0.0, "Weight of the entropy bonus")
        # The critic takes two steps on the whole rollout. With one, it trails growing returns.
        epochs: int = 2
        batch_size: int = 2**16
        betas: tuple[float, float] = fixed((0.9, 0.999))
        max_grad_norm: float | None = fixed(None)
        value_weight: float = fixed(1.0)
        value_clip: float | None = fixed(None)

    Critic = GaussNewtonCritic
    STATE = state_keys("generator", "optimizer")
    settings: Settings

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.generator = generator
        self.optimizer = KFAC(self.policy, self.loss_and_samples, settings)

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        lr = self.settings.lr * self.settings.annealing(progress)
        metrics = {"lr": lr}
        with self.critic.learning(rollout, progress, metrics) as estimates:
            old = self.distribution(rollout)
            advantages = rollout.corrected(estimates, old.log_prob(rollout.choices))
            self.optimizer.step((rollout.inputs, rollout.masks, rollout.choices, advantages), lr)
            new = self.distribution(rollout)
        reported = {"kl": old.kl(new).mean(), "entropy": new.entropy().mean()}
        return metrics | as_floats(reported | self.optimizer.metrics())

    def loss_and_samples(
        self, inputs: Inputs, masks: Tensor | None, choices: Tensor, advantages: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A2C's loss, and the log-probabilities of new choices, [B]."""
        distribution = self.policy.distribution(inputs, masks)
        objective = distribution.log_prob(choices) * advantages
        random = np.random.default_rng(int(torch.randint(2**62, (), generator=self.generator)))
        noise = torch.tensor(self.policy.head.noise(len(choices), random)).to(choices.device)
        samples = distribution.sample(noise).detach()
        loss = -(objective + self.settings.entropy * distribution.entropy()).mean()
        return loss, distribution.log_prob(samples)
