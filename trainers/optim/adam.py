"""Adam, on all of a module's weights at once."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..networks.custom import custom_modules, training_mode
from ..settings import AlgorithmSettings
from ..state_keys import state_keys
from . import Optimizer
from .compile import compiler_for
from .flat_params import FlatParams

_EPSILON = 1e-5
CRITIC_METRICS = "value_loss", "critic_grad_norm"  # the names for a critic's `Adam.metrics`


def as_floats(metrics: Mapping[str, Tensor]) -> dict[str, float]:
    return {name: value.item() for name, value in metrics.items()}


class Adam(Optimizer):
    """Kingma and Ba 2015, in the order given at the end of section 2."""

    STATE = state_keys("steps", mean="first_moment", square="second_moment")

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[..., Any],
        settings: AlgorithmSettings,
        constraint: Callable[[], None] | None = None,
    ) -> None:
        """Any `constraint` ends each step, and changes the weights in place."""
        self._params, self._loss, self._constraint = FlatParams(module), loss, constraint
        self._custom_modules = custom_modules(module)
        self._settings, self._floor = settings, settings.gradient_floor
        self._beta1, self._beta2 = settings.betas
        self._step = compiler_for(loss, self._params, settings)(self._descend)
        self.steps = 0
        self.first_moment = torch.zeros_like(self._params.vector)
        self.second_moment = torch.zeros_like(self._params.vector)
        # Steps write to these in place, which a compiled step repeats.
        self._last_loss, self._last_norm = (self.first_moment.new_zeros(()) for _ in range(2))

    def step(self, batch: tuple[Any, ...], lr: float) -> Tensor:
        return self._step(self._next_rate(lr), *batch)

    def step_on_each(self, batches: Iterable[tuple[Any, ...]], lr: float) -> None:
        if hasattr(self._step, "series") and self.first_moment.is_cpu:
            self._step.series((self._next_rate(lr), *batch) for batch in batches)
        else:
            super().step_on_each(batches, lr)

    def step_in_parts(self, parts: Iterable[tuple[tuple[Any, ...], float]], lr: float) -> Tensor:
        """One step by gradient accumulation, over parts that come with their weights."""
        total, gradient = self.first_moment.new_zeros(()), torch.zeros_like(self.first_moment)
        for part, weight in parts:
            with training_mode(self._custom_modules):
                loss = weight * self._loss(*part)
                gradient += self._params.gradient(loss)
            total += loss.detach()
        self._apply(total, gradient, self._next_rate(lr))
        return total

    def metrics(self, loss: str = "policy_loss", norm: str = "grad_norm") -> dict[str, Tensor]:
        return {loss: self._last_loss, norm: self._last_norm}

    def _next_rate(self, lr: float) -> Tensor:
        """The learning rate with both bias corrections."""
        self.steps += 1
        rate = lr * math.sqrt(1 - self._beta2**self.steps) / (1 - self._beta1**self.steps)
        return torch.scalar_tensor(rate, device=self.first_moment.device)

    def _descend(self, rate: Tensor, *batch: Any) -> Tensor:
        with training_mode(self._custom_modules):
            result = self._loss(*batch)
            loss, report = result if isinstance(result, tuple) else (result, result)
            self._apply(loss.detach(), self._params.gradient(loss), rate)
        return Tensor.detach(report)

    def _apply(self, loss: Tensor, gradient: Tensor, rate: Tensor) -> None:
        self._last_loss.copy_(loss.squeeze() if loss.dim() else loss)
        self._last_norm.copy_(norm := torch.linalg.vector_norm(gradient))
        if limit := self._settings.max_grad_norm:
            gradient /= norm.div_(limit).clamp_min_(1)
        if self._floor:
            gradient += self._floor
        self.first_moment.lerp_(gradient, 1 - self._beta1)
        self.second_moment.lerp_(gradient * gradient, 1 - self._beta2)
        scaled, denominator = self.first_moment * rate, self.second_moment.sqrt().add_(_EPSILON)
        self._params.vector.addcdiv_(scaled, denominator, value=-1)
        if self._constraint:
            self._constraint()
