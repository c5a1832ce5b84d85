"""Launching all of a step's kernels at once, as a CUDA graph.

A graph runs the kernels that eager torch would, so it gives the same bits. A step for which there
is no memory left can therefore run without one, and no result changes.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from ...batches import map_tensors, tensors
from .dispatch import DispatchMode, UndoLog, can_repeat, is_random, written_by

Step = Callable[..., Tensor]

_MAX_MEMORY = 0.5  # of the GPU's; once torch holds this much, further shapes run eagerly
_CAPTURING = threading.RLock()  # in torch, a capture has the random generator to itself
_GRAPHS = weakref.WeakSet["_Graph"]()


def compiled(step: Step, arguments: tuple[Any, ...]) -> Callable[[list[Tensor]], Tensor] | None:
    """`step` for arguments of these shapes, as a function of their tensors, or None to run eagerly.

    This call changes no tensor. The function is for the CUDA stream that is current now.
    """
    device = next(tensors(arguments)).device
    arguments = map_tensors(_copy, arguments)  # which a graph keeps, as it reads fixed addresses
    with _CAPTURING, torch.cuda.device(device):
        try:
            result = dry_run(step, arguments)
            if result is None:  # a first call may still copy constants to the GPU
                result = dry_run(step, arguments)
        except Exception:  # it draws random numbers, or has a fault that the eager call will raise
            return None
        if result is None:
            return None
        total = torch.cuda.get_device_properties(device).total_memory
        if torch.cuda.memory_reserved() <= _MAX_MEMORY * total:
            with suppress(RuntimeError):  # out of memory, or a kernel that cannot be captured
                _GRAPHS.add(graph := _Graph(step, arguments, result))
                return graph
    return _without_graph(step, arguments)


def _without_graph(step: Step, arguments: tuple[Any, ...]) -> Callable[[list[Tensor]], Tensor]:
    """It too works on copies, since a tensor's alignment decides how a kernel rounds."""
    nest = map_tensors(lambda _: torch.empty(0), arguments)

    def run(inputs: list[Tensor]) -> Tensor:
        copies = map(_copy, inputs)
        return step(*map_tensors(lambda _: next(copies), nest)).clone()

    return run


def dry_run(step: Step, arguments: tuple[Any, ...]) -> Tensor | None:
    """The step's result, with its writes undone. None if the host has a part in computing it.

    It also lets cuBLAS and cuDNN initialize, which they cannot do during a capture.
    """
    run = _DryRun(next(tensors(arguments)).device)
    try:
        with run:
            result = step(*arguments)
        return None if run.needs_host else _copy(result)
    finally:
        run.writes.undo()


class _Graph:
    """Graphs of one stream never run at once, so they share the memory of their temporaries."""

    def __init__(self, step: Step, arguments: tuple[Any, ...], result: Tensor) -> None:
        self._arguments, self._result = [*tensors(arguments)], result
        self.stream = torch.cuda.current_stream()
        self._graph = torch.cuda.CUDAGraph()
        sibling = next((graph for graph in _GRAPHS if graph.stream == self.stream), None)
        pool = sibling._graph.pool() if sibling else None
        with torch.cuda.stream(_capture_stream(self.stream)):
            # "relaxed" lets other threads, and the garbage collector, use the GPU meanwhile.
            self._graph.capture_begin(pool, capture_error_mode="relaxed")
            try:
                result.copy_(step(*arguments))
            finally:
                self._graph.capture_end()

    def __call__(self, inputs: list[Tensor]) -> Tensor:
        torch._foreach_copy_(self._arguments, inputs)
        with _CAPTURING:
            self._graph.replay()
        return self._result.clone()


@functools.cache
def _capture_stream(launch_stream: torch.cuda.Stream) -> torch.cuda.Stream:
    """Graphs that may run at once need different ones, as each has one cuBLAS workspace."""
    return torch.cuda.Stream(launch_stream.device)


class _DryRun(DispatchMode):
    """Finds whether a step needs the host, and keeps what it overwrites."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.writes = UndoLog()
        self.needs_host = False
        self._device = device
        self._temporaries = set[int]()  # the addresses of the storages that the step made

    def __torch_dispatch__(
        self, kernel: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if is_random(kernel):
            raise RuntimeError(f"{kernel} draws random numbers, which cannot be undone.")
        written = written_by(kernel, args, kwargs)
        self.writes.back_up(each for each in written if _address(each) not in self._temporaries)
        result = kernel(*args, **kwargs)
        inputs, outputs = [*tensors([args, kwargs])], [*tensors([result])]
        self._temporaries |= {*map(_address, outputs)} - {*map(_address, inputs)}
        self.needs_host |= not can_repeat(kernel, inputs)
        self.needs_host |= kernel is torch.ops.aten.lift_fresh.default  # from torch.tensor(data)
        self.needs_host |= not all(map(self._is_capturable, [*inputs, *outputs]))
        return result

    def _is_capturable(self, tensor: Tensor) -> bool:
        """A graph keeps the first value of a tensor on the host, which suits only constants."""
        is_constant = not tensor.ndim and _address(tensor) in self._temporaries
        return tensor.device == self._device or is_constant


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()
