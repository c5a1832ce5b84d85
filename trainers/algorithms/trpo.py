"""Trust region policy optimization (Schulman et al. 2015, arXiv 1502.05477)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Rollout
from ..contract import Spec
from ..critics.value import Critic
from ..experience.rollout import RolloutBuffer
from ..networks.distributions.base import Distribution
from ..optim.flat_params import FlatParams
from ..optim.natural import fisher_product, line_search, natural_step
from ..policies.policy import Policy
from ..setting_fields import TINY, setting
from ..settings import OnPolicy
from ..state_keys import state_keys
from .base import Algorithm


class TRPO(Algorithm):
    """Natural policy gradient with a line search under a KL constraint (Schulman et al. 2015)."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        lr: float = setting(1e-3, "The critic's learning rate")
        max_kl: float = setting(0.01, "The bound on an update's mean KL", TINY)
        damping: float = setting(0.1, "Added to the Fisher matrix's diagonal", TINY)
        cg_steps: int = setting(10, "Iterations of conjugate gradient", 1)
        search_steps: int = setting(10, "Step lengths that the line search tries", 1)
        search_shrink: float = setting(0.8, "Each try's length, as a share of the last", TINY, 1)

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
            old_log_probs = old.log_prob(rollout.choices)

            def surrogate(new: Distribution) -> Tensor:
                """The mean advantage, weighted by importance (eq. 14)."""
                return ((new.log_prob(rollout.choices) - old_log_probs).exp() * advantages).mean()

            @torch.no_grad()
            def acceptable() -> bool:
                new = self.policy.distribution(rollout.inputs, rollout.masks)
                kl = old.kl(new).mean().item()
                accepted = kl <= settings.max_kl and bool(surrogate(new) > before)
                metrics["kl"] = kl if accepted else 0.0
                return accepted

            before = surrogate(distribution)
            gradient = weights.gradient(before, retain_graph=True)
            fisher = fisher_product(distribution, weights)
            step = natural_step(
                gradient, fisher, settings.damping, settings.cg_steps, settings.max_kl
            )
            metrics["step_share"] = line_search(
                weights.vector, step, acceptable, settings.search_shrink, settings.search_steps
            )
        return {**metrics, "entropy": old.entropy().mean().item()}
