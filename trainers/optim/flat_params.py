"""A module's parameters as one vector."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import grad

from ..contract import UserError

UNUSED_ARE_ZERO: Any = {"materialize_grads": True}  # a user's network may have unused weights


class FlatParams:
    """Moves a module's parameters into `vector`. Changing that in place changes the module."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self._shapes = {name: weight.shape for name, weight in self._trainable().items()}
        self.gather()

    def gather(self) -> None:
        """Rebuild `vector`, as is needed once the module has moved to another device."""
        self.parameters = tuple(self._trainable().values())
        self.vector = flatten([weight.detach() for weight in self.parameters])
        slices = self.vector.split([weight.numel() for weight in self.parameters])
        for weight, values in zip(self.parameters, slices, strict=True):
            weight.data = values.view_as(weight)
        self._addresses = [weight.data_ptr() for weight in self.parameters]

    def gradient(self, scalar: Tensor, retain_graph: bool = False) -> Tensor:
        self.sync()
        return flatten(grad(scalar, self.parameters, retain_graph=retain_graph, **UNUSED_ARE_ZERO))

    def sync(self) -> None:
        """A user's `weight.data = ...`, or a second optimizer, takes weights out of `vector`."""
        now = self._trainable()
        if changed := {(name, now[name].shape) for name in now} ^ self._shapes.items():
            raise UserError(
                f"The weight '{min(changed)[0]}' was frozen, unfrozen or resized after its "
                "optimizer was made. Use detach() in its place, or one of torch's optimizers."
            )
        if [weight.data_ptr() for weight in now.values()] != self._addresses:
            self.gather()

    def _trainable(self) -> dict[str, nn.Parameter]:
        named = self.module.named_parameters()
        return {name: weight for name, weight in named if weight.numel() and weight.requires_grad}


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
