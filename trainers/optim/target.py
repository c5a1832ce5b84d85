"""Target networks."""

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from ..networks.custom import custom_modules
from ..state_keys import state_keys
from .compile.step import CompiledStep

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
        self._addresses: list[int] = []  # of those, when `_average` was compiled

    @torch.no_grad()
    def update(self, tau: float) -> None:
        """Polyak averaging: move this fraction of the way to the source's weights."""
        self._weights = self._weights or ([*self.module.parameters()], [*self._source.parameters()])
        own, new = self._weights
        if tau == 1 or not own or not own[0].is_cpu:
            torch._foreach_lerp_(own, new, tau)
        else:
            if (addresses := [*map(Tensor.data_ptr, own + new)]) != self._addresses:
                self._addresses, self._average = addresses, CompiledStep(self._move_toward_source)
            self._average(torch.scalar_tensor(tau))
        for part, source in self._custom_modules:  # batch statistics are running averages already
            for buffer, value in zip(part.buffers(), source.buffers(), strict=True):
                buffer.copy_(value)

    def _move_toward_source(self, tau: Tensor) -> Tensor:
        """Compiled, since torch's own threads would spin afterwards, on the next step's cores."""
        for own, source in zip(*self._weights, strict=True):
            own.lerp_(source, tau)
        return tau
