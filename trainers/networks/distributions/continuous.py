"""Distributions over continuous actions. Their noise is standard normal."""

import functools
import math
from typing import Self

import torch
from numpy.polynomial.hermite_e import hermegauss
from torch import Tensor
from torch.nn.functional import softplus

from .base import Distribution, columns

_HALF_LOG_TAU = 0.5 * math.log(math.tau)
_MAX_ACTION = 0.999  # neither a tanh nor a beta has any density on its bounds


class Normal(Distribution):
    """Independent Gaussians with means [B, n], and log stds [B, n] or one for all, [n]."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.parameters = self.mean, self.log_std = mean, log_std

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * noise

    def log_prob(self, choices: Tensor) -> Tensor:
        if self.log_std.ndim == 2:
            return Normal.log_prob_terms(self, choices).sum(1)
        errors, precision = choices - self.mean, (self.log_std * -2).exp()
        peak = -self.log_std.sum() - len(self.log_std) * _HALF_LOG_TAU
        return torch.addmv(peak, errors * errors, precision, alpha=-0.5)

    def log_prob_terms(self, choices: Tensor) -> Tensor:
        errors, precision = choices - self.mean, (self.log_std * -2).exp()
        return -0.5 * errors * errors * precision - self.log_std - _HALF_LOG_TAU

    def mean_action(self) -> Tensor:
        return self.mean

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + _HALF_LOG_TAU)).sum(-1).expand(len(self.mean))

    def kl(self, other: Self) -> Tensor:
        log_ratio = self.log_std - other.log_std
        distance = (self.mean - other.mean) / other.log_std.exp()
        return (0.5 * (distance.square() + (2 * log_ratio).expm1()) - log_ratio).sum(1)

    def split_kl(self, other: Self) -> Tensor:
        moved, widened = Normal(other.mean, self.log_std), Normal(self.mean, other.log_std)
        return torch.stack([Normal.kl(self, moved), Normal.kl(self, widened)], 1)

    def detach(self) -> Self:
        return type(self)(self.mean.detach(), self.log_std.detach().clone())


class TanhNormal(Normal):
    """The density of tanh u, for normal u (Haarnoja et al. 2018, arXiv 1801.01290, appendix C).

    A choice is u itself, since tanh would round a large one to 1. Squashing does not change a KL.
    """

    def log_prob(self, choices: Tensor) -> Tensor:
        return super().log_prob(choices) - _log_jacobian(choices).sum(1)

    def log_prob_terms(self, choices: Tensor) -> Tensor:
        return super().log_prob_terms(choices) - _log_jacobian(choices)

    def mean_action(self) -> Tensor:
        return self.mean.tanh()

    def action_log_prob(self, actions: Tensor) -> Tensor:
        return self.log_prob(actions.clamp(-_MAX_ACTION, _MAX_ACTION).atanh())

    def entropy(self) -> Tensor:
        """It has no closed form, so the mean log Jacobian is found by Gauss-Hermite quadrature."""
        nodes, weights = _quadrature(self.mean.device)
        u = self.mean[..., None] + self.log_std.exp()[..., None] * nodes
        return super().entropy() + (_log_jacobian(u) @ weights).sum(1)


class Beta(Distribution):
    """On [0, 1], with both shapes [B, n] at least 1, so that it has one mode (Chou et al. 2017)."""

    TRIES = 5  # each is accepted at least 95 times in 100
    NOISE_WIDTH = 2 * 3 * TRIES  # for each action

    def __init__(self, alpha: Tensor, beta: Tensor) -> None:
        self.parameters = self.alpha, self.beta = alpha, beta

    def sample(self, noise: Tensor) -> Tensor:
        """Zero noise gives (alpha - 1/3) / (alpha + beta - 2/3), which is close to the median."""
        n = int(self.alpha.shape[1])
        x, y = columns(_gamma(torch.cat(self.parameters, 1), noise), [n, n])
        return (x / (x + y)).clamp(1e-6, 1 - 1e-6)

    def log_prob(self, choices: Tensor) -> Tensor:
        return self.log_prob_terms(choices).sum(1)

    def log_prob_terms(self, choices: Tensor) -> Tensor:
        kernel = (self.alpha - 1) * choices.log() + (self.beta - 1) * (-choices).log1p()
        return kernel - self._log_normalizer()

    def mean_action(self) -> Tensor:
        return (self.alpha - self.beta) / (self.alpha + self.beta)

    def action_log_prob(self, actions: Tensor) -> Tensor:
        return self.log_prob((actions.clamp(-_MAX_ACTION, _MAX_ACTION) + 1) / 2)

    def entropy(self) -> Tensor:
        return self._cross_entropy(self).sum(1)

    def kl(self, other: Self) -> Tensor:
        # In float32, the large terms of a narrow distribution would drown their small difference.
        p, q = (Beta(each.alpha.double(), each.beta.double()) for each in (self, other))
        return (p._cross_entropy(q) - p._cross_entropy(p)).sum(1).float()

    def _log_normalizer(self) -> Tensor:
        return self.alpha.lgamma() + self.beta.lgamma() - (self.alpha + self.beta).lgamma()

    def _cross_entropy(self, other: "Beta") -> Tensor:
        total = (self.alpha + self.beta).digamma()
        log_x, log_rest = self.alpha.digamma() - total, self.beta.digamma() - total  # their means
        return other._log_normalizer() - (other.alpha - 1) * log_x - (other.beta - 1) * log_rest


def _gamma(shape: Tensor, noise: Tensor) -> Tensor:
    """Draws [B, n] for shapes of at least 1, by rejection (Marsaglia and Tsang 2000).

    The tries are fixed in number, so that noise alone decides the draw, in an exported model too.
    """
    draws = columns(noise, [int(shape.shape[1])] * (3 * Beta.TRIES))
    d = result = shape - 1 / 3
    for z, a, b in zip(draws[::3], draws[1::3], draws[2::3], strict=True):
        root = (1 + z / (9 * d) ** 0.5).clamp(1e-9, 1e9)
        v = root * root * root
        log_uniform = (a * a + b * b) * -0.5
        accepted = (log_uniform < 0.5 * z * z + d * (1 - v + v.log())).float()
        result = accepted * d * v + (1 - accepted) * result
    return result


def _log_jacobian(u: Tensor) -> Tensor:
    """log(1 - tanh^2 u), in a form that cannot overflow."""
    return 2 * (math.log(2) - u - softplus(-2 * u))


@functools.cache  # so that no step copies them to a GPU
def _quadrature(device: torch.device) -> tuple[Tensor, Tensor]:
    nodes, weights = (torch.tensor(values.tolist()) for values in hermegauss(24))
    return nodes.to(device), (weights / weights.sum()).to(device)
