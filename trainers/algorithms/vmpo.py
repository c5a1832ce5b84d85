"""On-policy maximum a posteriori policy optimization (Song et al. 2020, arXiv 1909.12238).

Each update solves for the temperature exactly, and moves the two KL multipliers by up to a factor
of two. The paper uses gradient descent for all three, and trains for billions of steps.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..optim.adam import as_floats
from ..setting_fields import TINY, setting
from ..settings import OnPolicy
from .base import Adam, OnPolicyAlgorithm, Spec, compilable, state_keys

MULTIPLIER_RANGE = 1e-4, 1e4


def top_half_weights(advantages: Tensor, bound: float) -> tuple[Tensor, Tensor]:
    """psi [N], the softmax of A / eta over the top half (eq. 3), and the temperature eta.

    eta minimizes the dual of eq. 4, whose derivative is `bound` - KL(psi || uniform). Bisection
    finds its root, where the paper takes gradient steps.
    """
    top, rows = advantages.topk(math.ceil(len(advantages) / 2))
    log_eta, step = advantages.new_zeros(()), math.log(MULTIPLIER_RANGE[1])
    for _ in range(20):
        log_psi = (top / log_eta.exp()).log_softmax(0)
        kl, step = log_psi.exp() @ log_psi + math.log(len(top)), step / 2
        log_eta = log_eta + step * (kl - bound).sign()
    eta = log_eta.exp()
    return torch.zeros_like(advantages).scatter(0, rows, (top / eta).softmax(0)), eta


def dual_ascent(multipliers: Tensor, kl_ratios: Tensor) -> Tensor:
    """One step of dual ascent in log space, from the ratio of each KL to its bound (eq. 5)."""
    return (multipliers * kl_ratios.clamp(0.25, 4).sqrt()).clamp(*MULTIPLIER_RANGE)


class VMPO(OnPolicyAlgorithm):
    """On-policy maximum a posteriori policy optimization (Song et al. 2020)."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        lr: float = 6e-4
        epochs: int = 8
        weights_kl: float = setting(0.1, "KL bound on the sample weights (eps_eta)", TINY)
        max_kl: float = setting(0.02, "KL bound on an update, excluding the std", TINY)
        max_spread_kl: float = setting(2e-4, "KL bound on the change of the std", TINY)

    settings: Settings
    STATE = state_keys("generator", "optimizer", "multipliers")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.generator, self.optimizer = generator, Adam(self.policy, self.loss, settings)
        self.multipliers = torch.ones(2)  # alpha, for each of the two bounds

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, policy = self.settings, self.policy
        lr = settings.lr * settings.annealing(progress)
        bounds = torch.tensor([settings.max_kl, settings.max_spread_kl]).to(policy.device)
        metrics = {"lr": lr}
        with self.critic.learning(rollout, progress, metrics) as advantages:
            weights, temperature = top_half_weights(advantages, settings.weights_kl)
            weights = weights * len(weights)  # so that a minibatch's mean estimates their sum
            # The acting policy is the paper's target network.
            old_outputs = policy.network(rollout.inputs).detach()
            old_log_std = policy.log_std.detach().clone()
            columns = rollout.inputs, rollout.masks, rollout.choices, old_outputs, weights
            for _ in range(settings.epochs):
                for batch in rollout.minibatches(columns, settings.batch_size, self.generator):
                    self.optimizer.step((old_log_std, *batch), lr)
            new = self.distribution(rollout)
        old = policy.head.distribution(old_outputs, old_log_std, rollout.masks)
        kls = old.split_kl(new).mean(0)
        # Only the final KL is used. It starts each update at 0, which would shrink the multipliers.
        self.multipliers.copy_(dual_ascent(self.multipliers, kls / bounds))
        names = "kl", "spread_kl", "multiplier", "spread_multiplier", "temperature", "entropy"
        values = [*kls, *self.multipliers, temperature, new.entropy().mean()]
        return metrics | as_floats(dict(zip(names, values, strict=True)) | self.optimizer.metrics())

    @compilable
    def loss(
        self,
        old_log_std: Tensor,
        inputs: Inputs,
        masks: Tensor | None,
        choices: Tensor,
        old_outputs: Tensor,
        weights: Tensor,
    ) -> Tensor:
        new = self.policy.distribution(inputs, masks)
        kls = self.policy.head.distribution(old_outputs, old_log_std, masks).split_kl(new)
        return (kls @ self.multipliers - weights * new.log_prob(choices)).mean()
