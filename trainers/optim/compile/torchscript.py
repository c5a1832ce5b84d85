"""Run a training step once in eager mode, then replay it without Python or autograd.

At the sizes that control tasks use, bookkeeping costs more than arithmetic. A replay calls the
same kernels in the same order, so it gives the same bits. TorchScript's interpreter makes those
calls without Python's lock, which lets two networks learn on two cores. `torch.compile` would
need a compiler, and many seconds to start.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch import Tensor

from ...batches import map_tensors, tensors
from . import cuda_graph, pinned
from .kernels import Computation, KernelLog, traced

_MAX_SHAPES = 64
_MAX_GRAPHS = 8  # each holds the memory of a whole step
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
        inputs: list[Tensor] = []
        shapes = _flatten(arguments, inputs)
        if replay := self.replays.get(shapes):
            uses = self._uses[shapes] = self._uses[shapes] + 1
            if uses == self.PIN_AFTER and shapes in self._live:
                replay = pinned.faster(replay, self._step, arguments, self._live.pop(shapes))
                self.replays[shapes] = replay
            return replay(*inputs)
        arguments = map_tensors(_aligned, arguments)
        if shapes in self.replays or len(self.replays) >= _MAX_SHAPES:
            return self._step(*arguments)
        if inputs and inputs[0].is_cuda:
            graph = cuda_graph.compiled(self._step, arguments)
            self.replays[shapes] = (lambda *inputs: graph([*inputs])) if graph else None
            return graph(inputs) if graph else self._step(*arguments)
        # Aliases, so that a tensor that is passed twice is recorded as two arguments.
        arguments = map_tensors(Tensor.detach, arguments)
        with KernelLog() as log:
            result = self._step(*arguments)
        inputs = [*tensors(arguments)]
        replay = _replay(log, inputs, result)
        if replay and len(self.replays) < _MAX_GRAPHS:
            live = [tensor.detach() for tensor in log.captured(inputs)]
            if pinned.can_pin(log):
                self._live[shapes] = live
        self.replays[shapes] = replay
        return result


def _replay(log: KernelLog, arguments: list[Tensor], result: Tensor) -> Computation | None:
    if any(_UNREPEATABLE.intersection(call.kernel.tags) for call in log.calls):
        return None
    captured = log.captured(arguments)
    sources = [*arguments, *captured]

    def run(*inputs: Tensor) -> Tensor:
        current = dict(zip(map(id, sources), inputs, strict=True))  # by the recorded tensor's id
        for kernel, args, kwargs, old in log.calls:
            args, kwargs = map_tensors(lambda recorded: current[id(recorded)], (args, kwargs))
            new = args[0] if kernel is torch.ops.aten.detach.default else kernel(*args, **kwargs)
            current.update(zip(map(id, tensors([old])), tensors([new]), strict=True))
        return current[id(result)]

    if not (script := traced(run, [tensor.detach().clone() for tensor in sources])):
        return None
    live = [tensor.detach() for tensor in captured]
    return lambda *inputs: script(*map(_aligned, inputs), *live)


def _aligned(tensor: Tensor) -> Tensor:
    """Laid out as a pinned step's copy of it is, since BLAS rounds by where a matrix begins."""
    is_aligned = tensor.is_contiguous() and tensor.data_ptr() % _ALIGNMENT == 0
    return tensor if is_aligned else tensor.clone()


def _flatten(nest: Iterable[Any], leaves: list[Tensor]) -> Hashable:
    """The shapes in `nest`. In the same pass, which every step takes, it collects the tensors."""
    shapes: list[Hashable] = []
    for item in nest.values() if isinstance(nest, dict) else nest:
        if isinstance(item, Tensor):
            leaves.append(item)
            shapes.append(item.shape)
        else:
            shapes.append(_flatten(item, leaves) if item else None)
    return tuple(shapes)
