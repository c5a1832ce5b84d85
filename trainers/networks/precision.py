"""Mixed precision: bf16 products in the large hidden layers, and float32 for everything else.

bf16 applies only while a learner learns. Acting, tests and exported models use float32. PPO's
clipped ratio does not mix the two, since its old log-probabilities come from a pass in the update.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

# A narrower layer would gain no speed, and would round the observations that it reads.
MIN_INPUTS = 128


class MixedPrecision(nn.Module):
    """A module that `bf16` can switch."""

    uses_bf16 = False

    def in_precision(self, layers: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """`layers(x)`, whose result is float32 in either precision."""
        if not self.uses_bf16:
            return layers(x)
        # Autocast is local to a thread, so it is entered here, on whichever thread computes.
        # Its cache of rounded weights would not notice an optimizer's step.
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            return layers(x).float()


class HiddenLinear(nn.Linear, MixedPrecision):
    def forward(self, input: Tensor) -> Tensor:
        return self.in_precision(super().forward, input)


def switchable(parts: Iterable[object]) -> list[MixedPrecision]:
    """The layers within those of `parts` that are modules."""
    modules = (each for part in parts if isinstance(part, nn.Module) for each in part.modules())
    return [module for module in modules if isinstance(module, MixedPrecision)]


@contextmanager
def bf16(layers: list[MixedPrecision]) -> Iterator[None]:
    """It is entered for every update, so it bypasses a module's slow `__setattr__`."""
    try:
        for layer in layers:
            vars(layer)["uses_bf16"] = True
        yield
    finally:
        for layer in layers:
            vars(layer)["uses_bf16"] = False
