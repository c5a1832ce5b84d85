"""A module's parameters as one vector, and Adam on that vector."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Weights:
    """Moves a module's parameters into `vector`. Changing that in place changes the module."""

    def __init__(self, module: nn.Module) -> None:
        self.parameters = tuple(it for it in module.parameters() if it.numel())
        self.vector = flatten([it.detach() for it in self.parameters])
        shares = self.vector.split([it.numel() for it in self.parameters])
        for parameter, share in zip(self.parameters, shares, strict=True):
            parameter.data = share.view_as(parameter)

    def gradient(self, scalar: Tensor, retain_graph: bool = False) -> Tensor:
        return flatten(torch.autograd.grad(scalar, self.parameters, retain_graph=retain_graph))


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


class Adam:
    """Adam (Kingma and Ba 2015, algorithm 1), in six operations however many layers there are."""

    def __init__(self, module: nn.Module, max_grad_norm: float | None) -> None:
        self._weights = Weights(module)
        self._max_grad_norm = max_grad_norm
        self.steps = 0
        self.mean = torch.zeros_like(self._weights.vector)
        self.square = torch.zeros_like(self._weights.vector)

    def minimize(self, loss: Tensor, lr: float) -> None:
        """Take one step down the gradient of `loss`."""
        beta1, beta2, epsilon = 0.9, 0.999, 1e-5
        gradient = self._weights.gradient(loss)
        if limit := self._max_grad_norm:
            gradient /= torch.linalg.vector_norm(gradient).div_(limit).clamp_min_(1)
        self.steps += 1
        self.mean.lerp_(gradient, 1 - beta1)
        self.square.lerp_(gradient.square_(), 1 - beta2)
        debias = math.sqrt(1 - beta2**self.steps)
        spread = self.square.sqrt().add_(epsilon * debias)
        self._weights.vector.addcdiv_(
            self.mean, spread, value=-lr * debias / (1 - beta1**self.steps)
        )
