"""Run a training step once in plain torch, then replay it without Python or autograd.

At the sizes that control tasks use, bookkeeping costs more than arithmetic. A replay calls the
same kernels in the same order, so it gives the same bits. TorchScript's interpreter makes those
calls without Python's lock, which lets two networks learn on two cores. `torch.compile` would
need a compiler, and many seconds to start.
"""

import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.jit import optimized_execution  # type: ignore[attr-defined]
from torch.utils._python_dispatch import TorchDispatchMode

from . import graphs

_MOST_SHAPES = 64
_MOST_GRAPHS = 8  # each holds the memory of a whole step
_TRACING = threading.Lock()  # warning filters and TorchScript's names are global


class Recorded:
    """Wraps `step`, which takes tensors, tuples of them or None, and returns a tensor.

    Other tensors that the step reads or changes in place stay live. Python numbers are fixed at
    the first call, so one that varies must be passed as a tensor. A step that reads a tensor's
    value into Python, or draws random numbers, cannot be replayed and simply runs each time.
    """

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step = step
        self.replays: dict[Hashable, Callable[..., Tensor] | None] = {}  # by argument shapes

    def __call__(self, *arguments: Any) -> Tensor:
        shapes = _shapes(arguments)
        if replay := self.replays.get(shapes):
            return replay(*_tensors(arguments))
        if shapes in self.replays or len(self.replays) >= _MOST_SHAPES:
            return self._step(*arguments)
        # Aliases, so that a tensor that is passed twice is recorded as two arguments.
        arguments = _mapped(Tensor.detach, arguments)
        with _Recorder() as recorder:
            result = self._step(*arguments)
        given = [*_tensors(arguments)]
        replay = recorder.replay(given, result)
        if replay and result.is_cuda and len(self.replays) < _MOST_GRAPHS:
            replay = graphs.faster(replay, given, recorder.outside(given))
        self.replays[shapes] = replay
        return result


class _Recorder(TorchDispatchMode):
    """Sees every kernel call below autograd, those of the backward pass included."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._calls: list[tuple[Any, tuple[Any, ...], dict[str, Any], Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend two seconds importing its compiler

    def __torch_dispatch__(
        self, kernel: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = kernel(*args, **(kwargs or {}))
        self._calls.append((kernel, args, kwargs or {}, result))
        return result

    def replay(self, arguments: list[Tensor], result: Tensor) -> Callable[..., Tensor] | None:
        if any(_UNREPEATABLE.intersection(kernel.tags) for kernel, *_ in self._calls):
            return None
        outside = self.outside(arguments)
        sources = [*arguments, *outside]

        def run(*given: Tensor) -> Tensor:
            now = dict(zip(map(id, sources), given, strict=True))
            for kernel, args, kwargs, old in self._calls:
                args, values = _mapped(lambda it: now[id(it)], (args, [*kwargs.values()]))
                if kernel is torch.ops.aten.detach.default:
                    new = args[0]
                else:
                    new = kernel(*args, **dict(zip(kwargs, values, strict=True)))
                now.update(zip(map(id, _tensors([old])), _tensors([new]), strict=True))
            return now[id(result)]

        try:
            with _TRACING, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                spares = tuple(it.detach().clone() for it in sources)  # tracing runs the step
                traced = torch.jit.trace(run, spares, check_trace=False)
        except (AttributeError, RuntimeError):  # TorchScript is deprecated, and may go
            return None
        live = [it.detach() for it in outside]

        def replay(*given: Tensor) -> Tensor:
            with torch.inference_mode(), optimized_execution(False):
                replayed: Tensor = traced(*given, *live)
            return replayed

        return replay

    def outside(self, arguments: list[Tensor]) -> list[Tensor]:
        """Tensors that the step used without being given them or making them."""
        known, outside = set(map(id, arguments)), []
        for _, args, kwargs, result in self._calls:
            for tensor in _tensors([args, [*kwargs.values()]]):
                if id(tensor) not in known:
                    known.add(id(tensor))
                    outside.append(tensor)
            known.update(map(id, _tensors([result])))
        return outside


_UNREPEATABLE = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.nondeterministic_seeded,
}


def _tensors(nest: Sequence[Any]) -> Iterator[Tensor]:
    for item in nest:
        if isinstance(item, Tensor):
            yield item
        elif isinstance(item, tuple | list):
            yield from _tensors(item)


def _mapped(change: Callable[[Tensor], Any], nest: Any) -> Any:
    if isinstance(nest, tuple | list):
        return getattr(nest, "_make", type(nest))(_mapped(change, item) for item in nest)
    return change(nest) if isinstance(nest, Tensor) else nest


def _shapes(arguments: Sequence[Any]) -> Hashable:
    return tuple(
        _shapes(it) if isinstance(it, tuple) else it if it is None else it.shape for it in arguments
    )
