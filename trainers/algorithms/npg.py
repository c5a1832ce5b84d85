"""The natural policy gradient (Kakade 2001), truncated as in Duan et al. (arXiv 1604.06778)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..batches import Inputs, Rollout
from ..optim.compile import compiler_for
from ..optim.flat_params import FlatParams
from ..optim.natural import fisher_product, natural_step
from ..setting_fields import TINY, setting
from ..settings import OnPolicy
from .base import OnPolicyAlgorithm, Spec, compilable


class NPG(OnPolicyAlgorithm):
    """Natural policy gradient, computed by conjugate gradient (Kakade 2001)."""

    @dataclass(frozen=True)
    class Settings(OnPolicy):
        lr: float = setting(1e-3, "The critic's learning rate")
        max_kl: float = setting(0.01, "Size of the trust region, as an update's mean KL", TINY)
        damping: float = setting(0.1, "Damping added to the Fisher matrix's diagonal", TINY)
        cg_steps: int = setting(10, "Conjugate gradient iterations", 1)

    settings: Settings

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self._weights = FlatParams(self.policy)
        compiler = compiler_for(self.natural_step, self._weights, settings)
        self._natural_step = compiler(self.natural_step)

    def update(self, rollout: Rollout, progress: float) -> dict[str, float]:
        metrics: dict[str, float] = {}
        with self.critic.learning(rollout, progress, metrics) as estimates:
            old = self.distribution(rollout)
            advantages = rollout.corrected(estimates, old.log_prob(rollout.choices))
            gradient, step = self.full_step(rollout, advantages, progress)
            self._weights.vector += step
            new = self.distribution(rollout)
        ratio = (new.log_prob(rollout.choices) - old.log_prob(rollout.choices)).exp()
        metrics |= {"kl": old.kl(new).mean().item(), "entropy": new.entropy().mean().item()}
        loss = -(ratio * advantages).mean().item()
        return {**metrics, "policy_loss": loss, "grad_norm": gradient.norm().item()}

    def full_step(
        self, rollout: Rollout, advantages: Tensor, progress: float
    ) -> tuple[Tensor, Tensor]:
        """The gradient and the step. `anneal` shrinks the KL, which is quadratic in the step.

        A perfect rollout gets none. Its advantages are the critic's noise, and steps of a fixed
        size along that would undo the policy.
        """
        gradient, step = self._natural_step(
            rollout.inputs, rollout.masks, rollout.choices, advantages
        )
        is_perfect = self.critic.rewards.is_perfect(rollout)
        share = 0 if is_perfect else self.settings.annealing(progress, "max_kl")
        return gradient, step * math.sqrt(share)

    @compilable
    def natural_step(
        self, inputs: Inputs, masks: Tensor | None, choices: Tensor, advantages: Tensor
    ) -> Tensor:
        """[2, weights]: the policy gradient g, and F^-1 g scaled to a quadratic KL of `max_kl`."""
        settings, distribution = self.settings, self.policy.distribution(inputs, masks)
        objective = (distribution.log_prob(choices) * advantages).mean()
        gradient = self._weights.gradient(objective, retain_graph=True)
        fisher = fisher_product(distribution, self._weights)
        step = natural_step(gradient, fisher, settings.damping, settings.cg_steps, settings.max_kl)
        return torch.stack([gradient, step])
