"""The natural gradient, and a search along it. No Fisher matrix is ever formed."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.autograd import grad

from ..networks.distributions.base import Distribution
from .flat_params import UNUSED_ARE_ZERO, FlatParams, flatten

Product = Callable[[Tensor], Tensor]


def fisher_product(distribution: Distribution, weights: FlatParams) -> Product:
    """v -> F v, for the Fisher matrix F of the weights that produced `distribution`.

    F = J' M J, where J is the Jacobian of the distribution's parameters and M is the Hessian of
    the mean KL in those parameters (Schulman et al. 2015, appendix C.1).
    """
    outputs = [it for it in distribution.parameters if it.requires_grad]
    kl_slopes = grad(distribution.detach().kl(distribution).mean(), outputs, create_graph=True)
    # J' u is linear in u, so differentiating it by u along v gives J v.
    probes = [torch.zeros_like(output, requires_grad=True) for output in outputs]
    pulled_back = flatten(
        grad(outputs, weights.parameters, probes, create_graph=True, **UNUSED_ARE_ZERO)
    )

    def product(vector: Tensor) -> Tensor:
        pushed = grad(pulled_back, probes, vector, retain_graph=True)
        curved = grad(kl_slopes, outputs, pushed, retain_graph=True)
        return flatten(
            grad(outputs, weights.parameters, curved, retain_graph=True, **UNUSED_ARE_ZERO)
        )

    return product


def conjugate_gradient(product: Product, target: Tensor, iterations: int) -> Tensor:
    """An x with A x near `target`, for positive definite A (Nocedal and Wright, alg. 5.2)."""
    x, residual, direction = torch.zeros_like(target), target, target
    error = residual @ residual
    good_enough = 1e-12 * error
    for _ in range(iterations):
        if error <= good_enough:
            break
        bent = product(direction)
        length = error / (direction @ bent)
        x, residual = x + length * direction, residual - length * bent
        previous, error = error, residual @ residual
        direction = residual + error / previous * direction
    return x


def natural_step(
    gradient: Tensor, fisher: Product, damping: float, iterations: int, kl: float
) -> Tensor:
    """The step s along F^-1 g whose quadratic KL, s' F s / 2, is `kl`. F is damped throughout."""
    direction = conjugate_gradient(lambda v: fisher(v) + damping * v, gradient, iterations)
    # Conjugate gradients leave a residual orthogonal to x, so x' F x = x' g at every iteration.
    curvature = direction @ gradient
    return direction * (2 * kl / curvature).sqrt() if curvature > 0 else direction * 0


def line_search(
    weights: Tensor, step: Tensor, acceptable: Callable[[], bool], shrink: float, tries: int
) -> float:
    """Move `weights` by the longest of step, shrink * step, ... that is acceptable.

    Returns the share of `step` taken. If none will do, that is 0 and the weights are as before.
    """
    start = weights.clone()
    for attempt in range(tries):
        share = shrink**attempt
        weights.copy_(start + share * step)
        if acceptable():
            return share
    weights.copy_(start)
    return 0.0
