"""The natural gradient, and a line search along it. No Fisher matrix is ever formed."""

from collections.abc import Callable, Sequence
from typing import Any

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
    outputs = [tensor for tensor in distribution.parameters if tensor.requires_grad]
    kl_gradient = grad(distribution.detach().kl(distribution).mean(), outputs, create_graph=True)
    # J' u is linear in u, so differentiating it by u along v gives J v.
    probes = [torch.zeros_like(output, requires_grad=True) for output in outputs]

    def pull_back(vectors: Sequence[Tensor], **options: Any) -> Tensor:
        return flatten(_vjp(outputs, weights.parameters, vectors, **options, **UNUSED_ARE_ZERO))

    probed = pull_back(probes, create_graph=True)

    def product(vector: Tensor) -> Tensor:
        jvp = _vjp([probed], probes, [vector], retain_graph=True)
        return pull_back(_vjp(kl_gradient, outputs, jvp, retain_graph=True), retain_graph=True)

    return product


def _vjp(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], vectors: Sequence[Tensor], **options: Any
) -> tuple[Tensor, ...]:
    """As `grad(outputs, inputs, vectors)`, which would import sympy to compare their shapes."""
    products = [(output * vector).sum() for output, vector in zip(outputs, vectors, strict=True)]
    return grad(products, inputs, **options)


def conjugate_gradient(product: Product, target: Tensor, iterations: int) -> Tensor:
    """An x with A x near `target`, for positive definite A (Nocedal and Wright, alg. 5.2).

    Once it has converged, its steps are zero. It never branches on a value, so it compiles.
    """
    x, residual, direction = torch.zeros_like(target), target, target
    error = residual @ residual
    tolerance = 1e-12 * error
    for _ in range(iterations):
        goes_on, transformed = error > tolerance, product(direction)
        step_size = (error / (direction @ transformed)).where(goes_on, 0)
        x, residual = x + step_size * direction, residual - step_size * transformed
        previous, error = error, residual @ residual
        direction = residual + (error / previous).where(goes_on, 0) * direction
    return x


def natural_step(
    gradient: Tensor, fisher: Product, damping: float, iterations: int, kl: float
) -> Tensor:
    """The step s along F^-1 g whose quadratic KL, s' F s / 2, is `kl`. F is damped throughout."""
    direction = conjugate_gradient(lambda v: fisher(v) + damping * v, gradient, iterations)
    # Conjugate gradients leave a residual orthogonal to x, so x' F x = x' g at every iteration.
    curvature = direction @ gradient
    return direction * (2 * kl / curvature).sqrt().where(curvature > 0, 0)


def line_search(
    weights: Tensor, step: Tensor, acceptable: Callable[[], bool], shrink: float, tries: int
) -> float:
    """Move `weights` by the longest of step, shrink * step, ... that is acceptable.

    Returns the fraction of `step` taken. If none is acceptable, that is 0 and nothing changes.
    """
    start = weights.clone()
    for attempt in range(tries):
        fraction = shrink**attempt
        weights.copy_(start + fraction * step)
        if acceptable():
            return fraction
    weights.copy_(start)
    return 0.0
