"""Optimizers, natural gradients and target networks."""

from typing import Any, Protocol

from torch import Tensor


class Optimizer(Protocol):
    """Minimizes one loss over the weights of one module. It does not know what the loss is for."""

    steps: int

    def step(self, batch: tuple[Any, ...], lr: float) -> Tensor:
        """Take one step down the gradient of `loss(*batch)`, and return that loss.

        A loss may return a pair. The second tensor is then returned in its place.
        """
