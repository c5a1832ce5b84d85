"""A module's parameters as one vector."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import grad

UNUSED_ARE_ZERO: Any = {"materialize_grads": True}  # a user's network may have idle weights


class Weights:
    """Moves a module's parameters into `vector`. Changing that in place changes the module."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self.gather()

    def gather(self) -> None:
        """Make `vector` anew, as is needed once the module has moved to another device."""
        self.parameters = tuple(
            it for it in self._module.parameters() if it.numel() and it.requires_grad
        )
        self.vector = flatten([it.detach() for it in self.parameters])
        shares = self.vector.split([it.numel() for it in self.parameters])
        for parameter, share in zip(self.parameters, shares, strict=True):
            parameter.data = share.view_as(parameter)

    def gradient(self, scalar: Tensor, retain_graph: bool = False) -> Tensor:
        return flatten(grad(scalar, self.parameters, retain_graph=retain_graph, **UNUSED_ARE_ZERO))


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
