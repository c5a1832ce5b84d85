"""Trust region policy optimization (Schulman et al. 2015, arXiv 1502.05477)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Rollout
from ..networks.distributions.base import Distribution
from ..optim.natural import line_search
from ..setting_fields import TINY, setting
from .npg import NPG


class TRPO(NPG):
    """Natural policy gradient with a line search under a KL constraint (Schulman et al. 2015)."""

    @dataclass(frozen=True)
    class Settings(NPG.Settings):
        search_steps: int = setting(10, "Step sizes that the line search tries", 1)
        search_shrink: float = setting(0.8, "Backtracking factor of the line search", TINY, 1)

    settings: Settings

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        settings, metrics = self.settings, dict[str, float]()
        max_kl = settings.max_kl * settings.annealing(progress, "max_kl")
        with self.critic.learning(rollout, progress, metrics) as estimates:
            old = self.distribution(rollout)
            old_log_probs = old.log_prob(rollout.choices)
            advantages = rollout.corrected(estimates, old_log_probs)

            def surrogate(new: Distribution) -> Tensor:
                """The importance-weighted mean advantage (eq. 14)."""
                ratio = (new.log_prob(rollout.choices) - old_log_probs).exp()
                return torch.mean(ratio * advantages)

            def acceptable() -> bool:
                new = self.distribution(rollout)
                kl, reached = old.kl(new).mean().item(), surrogate(new)
                accepted = kl <= max_kl and bool(reached > objective)
                metrics["kl"] = kl if accepted else 0.0
                metrics["policy_loss"] = -(reached if accepted else objective).item()
                return accepted

            objective, weights = surrogate(old), self._weights.vector
            gradient, step = self.full_step(rollout, advantages, progress)
            metrics["step_share"] = line_search(
                weights, step, acceptable, settings.search_shrink, settings.search_steps
            )
        metrics["entropy"] = old.entropy().mean().item()
        return {**metrics, "grad_norm": gradient.norm().item()}
