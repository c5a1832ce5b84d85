"""A module's parameters as one vector."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import grad

from ..contract import UserError

UNUSED_ARE_ZERO: Any = {"materialize_grads": True}  # a user's network may have idle weights


class FlatParams:
    """Moves a module's parameters into `vector`. Changing that in place changes the module."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._shapes = {name: it.shape for name, it in self._trainable().items()}
        self.gather()

    def gather(self) -> None:
        """Make `vector` anew, as is needed once the module has moved to another device."""
        self.parameters = tuple(self._trainable().values())
        self.vector = flatten([it.detach() for it in self.parameters])
        shares = self.vector.split([it.numel() for it in self.parameters])
        for parameter, share in zip(self.parameters, shares, strict=True):
            parameter.data = share.view_as(parameter)
        self._addresses = [it.data_ptr() for it in self.parameters]

    def gradient(self, scalar: Tensor, retain_graph: bool = False) -> Tensor:
        self._follow_module()
        return flatten(grad(scalar, self.parameters, retain_graph=retain_graph, **UNUSED_ARE_ZERO))

    def _follow_module(self) -> None:
        """A user's `weight.data = ...`, or a second optimizer, takes weights out of `vector`."""
        now = self._trainable()
        if changed := {(name, it.shape) for name, it in now.items()} ^ self._shapes.items():
            raise UserError(
                f"The weight '{min(changed)[0]}' was frozen, unfrozen or resized after its "
                "optimizer was made. Use detach() in its place, or one of torch's optimizers."
            )
        if [it.data_ptr() for it in now.values()] != self._addresses:
            self.gather()

    def _trainable(self) -> dict[str, nn.Parameter]:
        named = self._module.named_parameters()
        return {name: it for name, it in named if it.numel() and it.requires_grad}


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
