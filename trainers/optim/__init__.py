"""Optimizers, natural gradients and target networks."""

from collections.abc import Iterable
from typing import Any, Protocol

from torch import Tensor


class Optimizer(Protocol):
    """Minimizes one loss over the weights of one module. It does not know what the loss is for."""

    steps: int

    def step(self, batch: tuple[Any, ...], lr: float) -> Tensor:
        """Take one step down the gradient of `loss(*batch)`, and return that loss.

        A loss may return a pair. The second tensor is then returned in its place.
        """

    def step_on_each(self, batches: Iterable[tuple[Any, ...]], lr: float) -> None:
        """A `step` for each batch, in order. No batch may depend on the steps before it."""
        for batch in batches:
            self.step(batch, lr)

    def metrics(self, loss: str = "policy_loss", norm: str = "grad_norm") -> dict[str, Tensor]:
        """The last step's loss and its gradient's norm before clipping, under these names.

        The next step may overwrite both tensors, and checkpoints store neither.
        """
