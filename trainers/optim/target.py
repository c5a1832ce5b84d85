"""A slow copy of a network, which keeps a loss from chasing its own steps."""

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from ..state_keys import state_keys

M = TypeVar("M", bound=nn.Module)


class TargetNetwork(Generic[M]):
    STATE = state_keys("module")

    def __init__(self, source: M, shared: nn.Module | None = None) -> None:
        """A `shared` part is not copied."""
        self.module = copy.deepcopy(source, {} if shared is None else {id(shared): shared})
        self._source = source
        self._weights: tuple[list[Tensor], ...] = ()  # found late, as a move may replace them

    @torch.no_grad()
    def follow(self, share: float) -> None:
        """Close this much of the gap."""
        self._weights = self._weights or ([*self.module.parameters()], [*self._source.parameters()])
        torch._foreach_lerp_(self._weights[0], self._weights[1], share)
