"""Run a training step once in plain torch, then replay it without Python or autograd.

At the sizes that control tasks use, bookkeeping costs more than arithmetic. A replay calls the
same kernels in the same order, so it gives the same bits. TorchScript's interpreter makes those
calls without Python's lock, which lets two networks learn on two cores. `torch.compile` would
need a compiler, and many seconds to start.
"""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.jit import optimized_execution  # type: ignore[attr-defined]

from ...batches import map_tensors, tensors
from . import cuda_graph, pinned
from .kernels import Computation, KernelLog, traced

_MOST_SHAPES = 64
_MOST_GRAPHS = 8  # each holds the memory of a whole step
_ALIGNMENT = 64  # bytes, of each tensor that torch allocates
_UNREPEATABLE = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.nondeterministic_seeded,
}


class TracedStep:
    """Wraps `step`, which takes tensors, tuples of them or None, and returns a tensor.

    Other tensors that the step reads or changes in place stay live. Python numbers are fixed at
    the first call, so one that varies must be passed as a tensor, and no user's code may be in
    it. A step that calls `item`, or draws random numbers, simply runs each time.
    """

    PIN_AFTER = 300  # replays of one shape, by when the time that pinning takes should pay

    def __init__(self, step: Computation) -> None:
        self._step = step
        self.replays: dict[Hashable, Computation | None] = {}  # by argument shapes
        self._uses = Counter[Hashable]()
        self._live: dict[Hashable, list[Tensor]] = {}  # of those that may yet be pinned

    def __call__(self, *arguments: Any) -> Tensor:
        shapes = _shapes(arguments)
        if replay := self.replays.get(shapes):
            self._uses[shapes] += 1
            if self._uses[shapes] == self.PIN_AFTER and shapes in self._live:
                replay = pinned.faster(replay, self._step, arguments, self._live.pop(shapes))
                self.replays[shapes] = replay
            return replay(*tensors(arguments))
        arguments = map_tensors(_aligned, arguments)
        if shapes in self.replays or len(self.replays) >= _MOST_SHAPES:
            return self._step(*arguments)
        # Aliases, so that a tensor that is passed twice is recorded as two arguments.
        arguments = map_tensors(Tensor.detach, arguments)
        with KernelLog() as log:
            result = self._step(*arguments)
        given = [*tensors(arguments)]
        replay = _replay(log, given, result)
        if replay and len(self.replays) < _MOST_GRAPHS:
            live = [it.detach() for it in log.outside(given)]
            if result.is_cuda:
                replay = cuda_graph.faster(replay, given, live)
            elif pinned.suits(log):
                self._live[shapes] = live
        self.replays[shapes] = replay
        return result


def _replay(log: KernelLog, arguments: list[Tensor], result: Tensor) -> Computation | None:
    if any(_UNREPEATABLE.intersection(call.kernel.tags) for call in log.calls):
        return None
    outside = log.outside(arguments)
    sources = [*arguments, *outside]

    def run(*given: Tensor) -> Tensor:
        now = dict(zip(map(id, sources), given, strict=True))
        for kernel, args, kwargs, old in log.calls:
            args, values = map_tensors(lambda it: now[id(it)], (args, [*kwargs.values()]))
            if kernel is torch.ops.aten.detach.default:
                new = args[0]
            else:
                new = kernel(*args, **dict(zip(kwargs, values, strict=True)))
            now.update(zip(map(id, tensors([old])), tensors([new]), strict=True))
        return now[id(result)]

    if not (script := traced(run, [it.detach().clone() for it in sources])):
        return None
    live = [it.detach() for it in outside]

    def replay(*given: Tensor) -> Tensor:
        with torch.inference_mode(), optimized_execution(False):
            replayed: Tensor = script(*map(_aligned, given), *live)
        return replayed

    return replay


def _aligned(tensor: Tensor) -> Tensor:
    """Laid out as a pinned step's copy of it is, since BLAS rounds by where a matrix begins."""
    is_aligned = tensor.is_contiguous() and tensor.data_ptr() % _ALIGNMENT == 0
    return tensor if is_aligned else tensor.clone()


def _shapes(nest: Any) -> Hashable:
    items = nest.values() if isinstance(nest, dict) else nest
    return tuple(
        [
            item.shape if isinstance(item, Tensor) else _shapes(item) if item else None
            for item in items
        ]
    )
