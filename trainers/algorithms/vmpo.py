"""On-policy maximum a posteriori policy optimization (Song et al. 2020, arXiv 1909.12238).

Each update solves for the temperature exactly, and moves the two KL multipliers by up to a factor
of two. The paper descends on all three, and trains for billions of steps.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..contract import Spec
from ..critics.value import Critic
from ..experience.rollout import RolloutBuffer
from ..optim.adam import Adam
from ..optim.compile import compilable
from ..policies.policy import Policy
from ..setting_fields import TINY, setting
from ..settings import OnPolicy
from ..state_keys import state_keys
from .base import Algorithm

MULTIPLIER_RANGE = 1e-4, 1e4


def top_half_weights(advantages: Tensor, bound: float) -> tuple[Tensor, Tensor]:
    """psi [N], the softmax of A / eta over the better half (eq. 3), and that temperature.

    eta minimizes the dual of eq. 4, whose slope is `bound` less the KL of psi from even weights.
    That has one unknown, so bisection finds it where the paper descends toward it.
    """
    best, rows = advantages.topk(math.ceil(len(advantages) / 2))
    log_eta, step = advantages.new_zeros(()), math.log(MULTIPLIER_RANGE[1])
    for _ in range(20):
        log_psi = (best / log_eta.exp()).log_softmax(0)
        kl, step = log_psi.exp() @ log_psi + math.log(len(best)), step / 2
        log_eta = log_eta + step * (kl - bound).sign()
    eta = log_eta.exp()
    return torch.zeros_like(advantages).scatter(0, rows, (best / eta).softmax(0)), eta


def answered(multipliers: Tensor, shares: Tensor) -> Tensor:
    """A step of dual ascent, in logs, where each KL has used `shares` of its bound (eq. 5)."""
    return (multipliers * shares.clamp(0.25, 4).sqrt()).clamp(*MULTIPLIER_RANGE)


class VMPO(Algorithm):
    """On-policy maximum a posteriori policy optimization (Song et al. 2020)."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        lr: float = 6e-4
        epochs: int = 8
        weights_kl: float = setting(0.1, "How uneven the weights of choices may be", TINY)
        max_kl: float = setting(0.02, "The bound on an update's KL, spreads apart", TINY)
        max_spread_kl: float = setting(2e-4, "The bound on its KL from changed spreads", TINY)

    Buffer = RolloutBuffer
    STATE = state_keys("generator", "policy", "critic", "optimizer", "multipliers")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = Policy(spec, settings, generator)
        self.critic = Critic(spec, settings, generator)
        self.optimizer = Adam(self.policy, self.loss, settings)
        self.multipliers = torch.ones(2)  # alpha, for each of the two bounds

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, policy = self.settings, self.policy
        lr = settings.lr * settings.annealing(progress)
        bounds = torch.tensor([settings.max_kl, settings.max_spread_kl]).to(policy.device)
        metrics = {"lr": lr}
        with self.critic.learning(rollout, progress, metrics) as advantages:
            weights, temperature = top_half_weights(advantages, settings.weights_kl)
            # The acting policy is the paper's target network.
            old = policy.network(rollout.inputs).detach()
            old_log_std = policy.log_std.detach().clone()
            columns = rollout.inputs, rollout.masks, rollout.choices, old, weights * len(weights)
            for _ in range(settings.epochs):
                for batch in rollout.minibatches(columns, settings.batch_size, self.generator):
                    self.optimizer.step((old_log_std, *batch), lr)
            new = policy.distribution(rollout.inputs, rollout.masks).detach()
        kls = policy.head.distribution(old, old_log_std, rollout.masks).split_kl(new).mean(0)
        # Only an update's whole KL counts. It starts at zero, and would pull them down early on.
        self.multipliers.copy_(answered(self.multipliers, kls / bounds))
        names = "kl", "spread_kl", "multiplier", "spread_multiplier", "temperature", "entropy"
        values = [*kls, *self.multipliers, temperature, new.entropy().mean()]
        return metrics | dict(zip(names, torch.stack(values).tolist(), strict=True))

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
