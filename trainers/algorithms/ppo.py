"""Proximal policy optimization (Schulman et al. 2017, arXiv 1707.06347)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ..experience.rollout import Rollout, Rollouts, minibatches
from ..layout import Layout
from ..networks.adam import Adam
from ..networks.critic import Critic
from ..networks.network import Inputs
from ..networks.policy import Policy
from ..settings import TINY, OnPolicy, setting


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """The pessimistic objective per sample, [B] (eq. 7).

    The smaller of r A and clip(r) A is A times r held on one side only: below 1 + clip where A is
    positive, and above 1 - clip where it is negative.
    """
    return (ratio * advantage).clamp_max(torch.add(advantage, advantage.abs(), alpha=clip))


class PPO:
    """Several epochs of minibatch steps, with no gain in moving far from the acting policy."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        clip: float = setting(0.2, "How far a probability ratio may gainfully leave 1", TINY, 1000)
        entropy: float = setting(0.0, "Weight of the entropy bonus")
        adapt_kl: float | None = setting(None, "Steer lr so that an update has this KL", TINY)
        older_names: ClassVar = {
            "epsilon": "clip",
            "lambda_": "gae_lambda",
            "beta": "entropy",
            "hidden_units": "hidden",
        }

    feeds_on = Rollouts
    actions = ("continuous", "discrete")

    def __init__(self, layout: Layout, settings: Settings, generator: torch.Generator) -> None:
        self.settings, self.generator = settings, generator
        self.policy = Policy(layout, settings.hidden, settings.log_std, generator)
        self.critic = Critic(layout, settings, generator)
        self.optimizer = Adam(self.policy, self.loss, settings.max_grad_norm)
        self.lr_factor = 1.0

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, policy = self.settings, self.policy
        annealing = settings.annealing(progress)
        lr = settings.lr * (self.lr_factor if settings.adapt_kl else annealing)
        metrics = {"lr": lr}
        with self.critic.learning(rollout, progress, metrics) as advantages:
            old = policy.distribution(rollout.inputs, rollout.masks).detach()
            old_log_probs = old.log_prob(rollout.choices)
            columns = rollout.inputs, rollout.masks, rollout.choices, old_log_probs, advantages
            for _ in range(settings.epochs):
                for batch in minibatches(columns, settings.batch_size, self.generator):
                    self.optimizer.step(batch, lr)

            new = policy.distribution(rollout.inputs, rollout.masks).detach()
            kl = old.kl(new).mean().item()
        if settings.adapt_kl:
            nudge = (settings.adapt_kl * annealing / max(kl, TINY)) ** 0.25
            self.lr_factor = min(self.lr_factor * min(max(nudge, 0.67), 1.5), 30.0)
        return {**metrics, "kl": kl, "entropy": new.entropy().mean().item()}

    def loss(
        self,
        inputs: Inputs,
        masks: Tensor | None,
        choices: Tensor,
        old_log_probs: Tensor,
        advantages: Tensor,
    ) -> Tensor:
        distribution = self.policy.distribution(inputs, masks)
        ratio = (distribution.log_prob(choices) - old_log_probs).exp()
        objective = clipped_surrogate(ratio, advantages, self.settings.clip)
        if self.settings.entropy:
            objective = objective + self.settings.entropy * distribution.entropy()
        return -objective.mean()
