"""The natural policy gradient (Kakade 2001), truncated as in Duan et al. (arXiv 1604.06778)."""

from dataclasses import dataclass

import torch

from ..batches import Rollout
from ..contract import Spec
from ..critics.value import Critic
from ..experience.rollout import RolloutBuffer
from ..optim.flat_params import FlatParams
from ..optim.natural import fisher_product, natural_step
from ..policies.policy import Policy
from ..setting_fields import TINY, setting
from ..settings import OnPolicy
from ..state_keys import state_keys
from .base import Algorithm


class NPG(Algorithm):
    """Natural policy gradient, computed by conjugate gradient (Kakade 2001)."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        lr: float = setting(1e-3, "The critic's learning rate")
        max_kl: float = setting(0.01, "The KL that a step is sized for", TINY)
        damping: float = setting(0.1, "Added to the Fisher matrix's diagonal", TINY)
        cg_steps: int = setting(10, "Iterations of conjugate gradient", 1)

    Buffer = RolloutBuffer
    STATE = state_keys("policy", "critic")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.settings = settings
        self.policy = Policy(spec, settings, generator)
        self.critic = Critic(spec, settings, generator)
        self._weights = FlatParams(self.policy)

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, weights = self.settings, self._weights
        metrics: dict[str, float] = {}
        with self.critic.learning(rollout, progress, metrics) as advantages:
            distribution = self.policy.distribution(rollout.inputs, rollout.masks)
            old = distribution.detach()
            objective = (distribution.log_prob(rollout.choices) * advantages).mean()
            gradient = weights.gradient(objective, retain_graph=True)
            fisher = fisher_product(distribution, weights)
            weights.vector += natural_step(
                gradient, fisher, settings.damping, settings.cg_steps, settings.max_kl
            )
            new = self.policy.distribution(rollout.inputs, rollout.masks).detach()
        return {**metrics, "kl": old.kl(new).mean().item(), "entropy": new.entropy().mean().item()}
