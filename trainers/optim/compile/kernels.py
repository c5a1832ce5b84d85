"""Recording the kernels that a step calls, and running a step without keeping its effects."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.jit import optimized_execution  # type: ignore[attr-defined]
from torch.utils._python_dispatch import TorchDispatchMode

from ...batches import tensors

Computation = Callable[..., Tensor]
_TRACING = threading.Lock()  # warning filters and TorchScript's names are global


class KernelCall(NamedTuple):
    kernel: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any

    def inputs(self) -> Iterator[Tensor]:
        return tensors([self.args, self.kwargs])

    def outputs(self) -> Iterator[Tensor]:
        return tensors([self.result])


class KernelLog(TorchDispatchMode):
    """Records every kernel call below autograd, those of the backward pass included."""

    def __init__(self) -> None:
        TorchDispatchMode.__init__(self)
        self.calls: list[KernelCall] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend two seconds importing its compiler

    def __torch_dispatch__(
        self, kernel: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = kernel(*args, **(kwargs or {}))
        self.calls.append(KernelCall(kernel, args, kwargs or {}, result))
        return result

    def captured(self, arguments: list[Tensor]) -> list[Tensor]:
        """Tensors that the step used without being given them or making them."""
        known, captured = set(map(id, arguments)), dict[int, Tensor]()
        for call in self.calls:
            captured |= {id(tensor): tensor for tensor in call.inputs() if id(tensor) not in known}
            known.update(map(id, call.outputs()))
        return [*captured.values()]


def traced(step: Computation, arguments: Sequence[Tensor]) -> Computation | None:
    """`step` as TorchScript, or None: that is deprecated, and may go. Tracing runs the step."""
    try:
        with _TRACING, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            script = torch.jit.trace(step, tuple(arguments), check_trace=False)
    except (AttributeError, RuntimeError):
        return None
    forward = getattr(script, "forward", script)  # which skips a module's hooks

    def run(*inputs: Tensor) -> Tensor:
        with torch.inference_mode(), optimized_execution(False):
            result: Tensor = forward(*inputs)
        return result

    return run


@contextmanager
def rolled_back(live: Sequence[Tensor]) -> Iterator[None]:
    """Restores these tensors when the block ends."""
    before = [tensor.clone() for tensor in live]
    try:
        yield
    finally:
        for tensor, saved in zip(live, before, strict=True):
            if not torch.equal(tensor, saved):
                tensor.copy_(saved)


def effects(step: Computation, arguments: Sequence[Tensor], live: Sequence[Tensor]) -> list[Tensor]:
    """What the step would return, followed by the new values of the `live` tensors."""
    with rolled_back(live):
        return [tensor.clone() for tensor in (step(*arguments), *live)]
