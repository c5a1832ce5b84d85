"""A policy that stores its whole distribution with each action, as the bias correction needs."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...batches import Transitions
from ...contract import Spec
from ...policies.actor_critic import SquashedGaussianPolicy
from ...settings import OffPolicy

_MAX_LOG_RATIO = 20.0


class RememberedPolicy(SquashedGaussianPolicy):
    def __init__(self, spec: Spec, settings: OffPolicy, generator: torch.Generator) -> None:
        super().__init__(spec, settings, generator)
        self.extras = {"outputs": self.head.widths.outputs, "epsilon": 1}

    def extra_columns(
        self, outputs: Tensor, masks: Tensor | None, actions: Tensor, generator: torch.Generator
    ) -> list[Tensor]:
        return [outputs, self.epsilon.expand(len(outputs), 1)]

    def ratios(self, outputs: Tensor, batch: Transitions, actions: Tensor) -> Tensor:
        """pi / mu of any actions, [B], where mu is the behavior policy of the batch's rows."""
        stored, epsilon = batch.extras["outputs"], batch.extras["epsilon"][:, 0]
        behavior = self.log_prob(stored, batch.masks, actions)
        behavior = self.with_random_actions(behavior, batch.masks, epsilon)
        log_ratios = self.log_prob(outputs, batch.masks, actions) - behavior
        return log_ratios.clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO).exp()

    def entropy(self, outputs: Tensor, masks: Tensor | None, noise: Tensor) -> Tensor:
        """[B]. That of the continuous actions is estimated from one sample."""
        normal, log_probs = self.distributions(outputs, masks)
        return -normal.log_prob(normal.sample(noise)) - (log_probs.exp() * log_probs).sum((1, 2))

    def kl(self, first: Tensor, second: Tensor, masks: Tensor | None) -> Tensor:
        """[B], between the distributions of two sets of outputs."""
        (p, log_p), (q, log_q) = (self.distributions(each, masks) for each in (first, second))
        return p.kl(q) + (log_p.exp() * (log_p - log_q)).sum((1, 2))

    def statistic_scales(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        """For each output. A logit's statistic is its choice's probability p, so it has 1 / p."""
        probs, padder = self.distributions(outputs, masks)[1].exp().flatten(1), self.branches.padder
        probs = probs if padder is None else probs @ padder.T
        return pad(1 / (probs + 1e-6), (2 * self.spec.continuous, 0), value=1.0)
