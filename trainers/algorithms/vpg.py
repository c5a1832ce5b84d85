"""The vanilla policy gradient (Williams 1992), with advantages by GAE (arXiv 1506.02438)."""

from dataclasses import dataclass

import torch

from ..experience.rollout import Rollout, Rollouts
from ..layout import Layout
from ..networks.critic import Critic
from ..networks.policy import Policy
from ..networks.weights import Adam
from ..settings import OnPolicy, setting, with_default


class VPG:
    """One step a rollout, along the score-function gradient E[A grad log pi]."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        lr: float = with_default(OnPolicy, "lr", 3e-3)
        critic_lr: float | None = with_default(OnPolicy, "critic_lr", 1e-3)
        entropy: float = setting(0.0, "Weight of the entropy bonus")

    feeds_on = Rollouts
    actions = ("continuous", "discrete")

    def __init__(self, layout: Layout, settings: Settings, generator: torch.Generator) -> None:
        self.settings = settings
        self.policy = Policy(layout, settings.hidden, settings.log_std, generator)
        self.critic = Critic(layout, settings, generator)
        self.optimizer = Adam(self.policy, settings.max_grad_norm)

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        lr = self.settings.lr * self.settings.annealing(progress)
        metrics = {"lr": lr}
        with self.critic.learning(rollout, progress, metrics) as advantages:
            distribution = self.policy.distribution(rollout.inputs, rollout.masks)
            entropy = distribution.entropy().mean()
            objective = (distribution.log_prob(rollout.choices) * advantages).mean()
            self.optimizer.minimize(-objective - self.settings.entropy * entropy, lr)
        return {**metrics, "entropy": entropy.item()}
