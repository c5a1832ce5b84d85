"""Seeing which kernels a step calls, and trying a step without keeping what it did."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ...batches import tensors

Computation = Callable[..., Tensor]
_TRACING = threading.Lock()  # warning filters and TorchScript's names are global


class Call(NamedTuple):
    kernel: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any

    def given(self) -> Iterator[Tensor]:
        return tensors([self.args, [*self.kwargs.values()]])

    def made(self) -> Iterator[Tensor]:
        return tensors([self.result])


class KernelLog(TorchDispatchMode):
    """Sees every kernel call below autograd, those of the backward pass included."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[Call] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend two seconds importing its compiler

    def __torch_dispatch__(
        self, kernel: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = kernel(*args, **(kwargs or {}))
        self.calls.append(Call(kernel, args, kwargs or {}, result))
        return result

    def outside(self, arguments: list[Tensor]) -> list[Tensor]:
        """Tensors that the step used without being given them or making them."""
        known, outside = set(map(id, arguments)), []
        for call in self.calls:
            for tensor in call.given():
                if id(tensor) not in known:
                    known.add(id(tensor))
                    outside.append(tensor)
            known.update(map(id, call.made()))
        return outside


def traced(step: Computation, arguments: Sequence[Tensor]) -> Any:
    """As TorchScript, or None: that is deprecated, and may go. Tracing runs the step."""
    try:
        with _TRACING, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.jit.trace(step, tuple(arguments), check_trace=False)
    except (AttributeError, RuntimeError):
        return None


@contextmanager
def undone(live: Sequence[Tensor]) -> Iterator[None]:
    """Whatever is done to these tensors is taken back."""
    before = [it.clone() for it in live]
    try:
        yield
    finally:
        for tensor, saved in zip(live, before, strict=True):
            if not torch.equal(tensor, saved):
                tensor.copy_(saved)


def effects(step: Computation, arguments: Sequence[Tensor], live: Sequence[Tensor]) -> list[Tensor]:
    """What the step would return, and make of the `live` tensors."""
    with undone(live):
        return [it.clone() for it in (step(*arguments), *live)]
