"""Target networks."""

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from ..networks.custom import custom_modules
from ..state_keys import state_keys

M = TypeVar("M", bound=nn.Module)


class TargetNetwork(Generic[M]):
    """`module` is a copy of `source` that changes only in `update`."""

    STATE = state_keys("module")

    def __init__(self, source: M, shared: nn.Module | None = None) -> None:
        """A `shared` part is not copied."""
        self.module = copy.deepcopy(source, {} if shared is None else {id(shared): shared})
        self._source = source
        self._custom_modules = [*zip(*map(custom_modules, (self.module, source)), strict=True)]
        self._weights: tuple[list[Tensor], ...] = ()  # found late, as a move may replace them

    @torch.no_grad()
    def update(self, tau: float) -> None:
        """Polyak averaging: move this fraction of the way to the source's weights."""
        self._weights = self._weights or ([*self.module.parameters()], [*self._source.parameters()])
        torch._foreach_lerp_(self._weights[0], self._weights[1], tau)
        for own, source in self._custom_modules:  # batch statistics are running averages already
            for buffer, value in zip(own.buffers(), source.buffers(), strict=True):
                buffer.copy_(value)
