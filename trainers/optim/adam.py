"""Adam, on all of a module's weights at once."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from .. import plugins
from ..settings import Learning, Offline, OffPolicy
from ..state_keys import state_keys
from .compile.torchscript import Recorded
from .flat_params import FlatParams

_EPSILON = 1e-5
# A dead ReLU's moments would decay into subnormal numbers, on which processors are very slow.
_FLOOR = 1e-15
_BUILT_IN = tuple(
    __name__.replace("optim.adam", it)
    for it in ("algorithms.", "critics.", "policies.", "rewards.")
)


class Adam:
    """Minimizes `loss` (Kingma and Ba 2015, in the order given at the end of section 2).

    A loss may come paired with another tensor, which `step` then returns in its place. The step
    of a built-in loss is `Recorded`, so whatever varies in one must reach it as a tensor.
    """

    STATE = state_keys("steps", "mean", "square")

    def __init__(
        self, module: nn.Module, loss: Callable[..., Any], settings: Learning | Offline
    ) -> None:
        self._has_relu = isinstance(settings, OffPolicy)
        self._weights, self._loss = FlatParams(module), loss
        self._max_grad_norm, (self._beta1, self._beta2) = settings.max_grad_norm, settings.betas
        self._step = Recorded(self._descend) if _is_built_in(loss, settings) else self._descend
        self.steps = 0
        self.mean = torch.zeros_like(self._weights.vector)
        self.square = torch.zeros_like(self._weights.vector)

    def step(self, batch: tuple[Any, ...], lr: float) -> Tensor:
        """Take one step down the gradient of `loss(*batch)`, and return that loss."""
        return self._step(self._next_rate(lr), *batch)

    def step_in_parts(self, parts: Iterable[tuple[tuple[Any, ...], float]], lr: float) -> Tensor:
        """One step on a batch too large for memory, given as parts with their shares of it."""
        total, gradient = self.mean.new_zeros(()), torch.zeros_like(self.mean)
        for part, share in parts:
            loss = share * self._loss(*part)
            gradient += self._weights.gradient(loss)
            total += loss.detach()
        self._follow(gradient, self._next_rate(lr))
        return total

    def _next_rate(self, lr: float) -> Tensor:
        self.steps += 1
        rate = lr * math.sqrt(1 - self._beta2**self.steps) / (1 - self._beta1**self.steps)
        return torch.scalar_tensor(rate, device=self.mean.device)

    def _descend(self, rate: Tensor, *batch: Any) -> Tensor:
        result = self._loss(*batch)
        loss, report = result if isinstance(result, tuple) else (result, result)
        self._follow(self._weights.gradient(loss), rate)
        return Tensor.detach(report)

    def _follow(self, gradient: Tensor, rate: Tensor) -> None:
        if limit := self._max_grad_norm:
            gradient /= torch.linalg.vector_norm(gradient).div_(limit).clamp_min_(1)
        if self._has_relu:
            gradient += _FLOOR
        self.mean.lerp_(gradient, 1 - self._beta1)
        self.square.lerp_(gradient * gradient, 1 - self._beta2)
        self._weights.vector.addcdiv_(self.mean * rate, self.square.sqrt().add_(_EPSILON), value=-1)


def _is_built_in(loss: Callable[..., Any], settings: Learning | Offline) -> bool:
    """Whether no code of a user's runs in the step, or can change what it reads.

    Such code may depend on any Python value, and a replay would keep the first one for good.
    """
    owner = type(getattr(loss, "__self__", None))
    has_users_module = any(getattr(settings, name) for name in plugins.MODULES)
    return owner.__module__.startswith(_BUILT_IN) and not (
        has_users_module or plugins.in_users_code.get()
    )
