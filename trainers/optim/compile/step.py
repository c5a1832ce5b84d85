"""A step that is compiled for each shape of its arguments."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from ...batches import map_tensors, tensors
from . import cuda_graph
from .cpu.program import Program, Workspace
from .cpu.tracing import Tracer

Computation = Callable[..., Tensor]
Compiled = Callable[[list[Tensor]], Tensor]  # takes the arguments' tensors
_MAX_SHAPES = 256  # that are kept
_own_threads: list[int] = []


@contextmanager
def compiled_threads(count: int) -> Iterator[None]:
    """Steps that are compiled in this block get so many threads, in place of torch's number."""
    _own_threads.append(count)
    try:
        yield
    finally:
        _own_threads.pop()


class CompiledStep:
    """Wraps `step`, which takes tensors, tuples of them or None, and returns a tensor.

    Other tensors that the step reads or changes in place stay live. Python numbers are fixed at
    the first call, so one that varies must be passed as a tensor. A step that calls `item`, or
    draws random numbers, runs in plain torch each time.

    Compiled code rounds differently from torch. So that a resumed run repeats an unbroken one, it
    runs from the first call on: the call that is traced is undone.
    """

    def __init__(self, step: Computation, prepare: Callable[[], None] | None = None) -> None:
        """It calls `prepare` before each trace. It traces again once a parameter's data moves."""
        self._step, self._prepare = step, prepare
        self._workspace = Workspace()
        self.thread_factor = 1  # multiplies the threads of shapes that are compiled from now on
        self.compiled: dict[Hashable, Compiled | None] = {}  # by the arguments' layout

    def __getstate__(self) -> dict[str, Any]:
        """A copy compiles again, since compiled code holds the original's addresses."""
        return vars(self) | {"_workspace": Workspace(), "compiled": {}}

    def __call__(self, *arguments: Any) -> Tensor:
        inputs: list[Tensor] = []
        layout = _flatten(arguments, inputs)
        if compiled := self.compiled.get(layout):
            try:
                return compiled(inputs)
            except _WeightsMoved:
                del self.compiled[layout]
        if layout in self.compiled:
            return self._step(*arguments)
        if len(self.compiled) >= _MAX_SHAPES:
            del self.compiled[next(iter(self.compiled))]
        is_detached = not any(tensor.requires_grad for tensor in inputs)
        if is_detached and all(tensor.is_cpu for tensor in inputs):
            return self._compile_for_cpu(layout, arguments, inputs)
        on_gpu = is_detached and inputs[0].is_cuda
        self.compiled[layout] = cuda_graph.compiled(self._step, arguments) if on_gpu else None
        return self(*arguments)

    def series(self, calls: Iterable[tuple[Any, ...]]) -> list[Tensor]:
        """The results of these calls, in order. No call's arguments may depend on an earlier call.

        Threads that return to Python after every short step spend their time waiting for its lock.
        """
        results: list[Tensor] = []
        flat = [(_flatten(each, inputs := list[Tensor]()), each, inputs) for each in calls]
        for layout, group in itertools.groupby(flat, lambda call: call[0]):
            compiled: Any = self.compiled.get(layout)
            if hasattr(compiled, "series") and not compiled.have_weights_moved():
                results += compiled.series([inputs for _, _, inputs in group])
            else:
                results += [self(*arguments) for _, arguments, _ in group]
        return results

    def _compile_for_cpu(self, layout: Hashable, arguments: Any, inputs: list[Tensor]) -> Tensor:
        if self._prepare:
            self._prepare()
        # Aliases with storages of their own, since a later call's tensors may share none.
        aliases = map_tensors(from_dlpack, arguments)
        with Tracer([*tensors(aliases)]) as tracer:
            result = self._step(*aliases)
        if not tracer.is_repeatable or tracer.writes_shared_memory():
            self.compiled[layout] = None
            return result
        tracer.add_result(result)
        tracer.writes.undo()
        threads = self.thread_factor * (_own_threads or [torch.get_num_threads()])[-1]
        program = Program(tracer.graph.instructions, len(inputs) + 1, self._workspace, threads)
        self.compiled[layout] = compiled = _Call(program, result, [*tracer.parameters.values()])
        return compiled(inputs)


class _WeightsMoved(Exception):
    """By `weight.data = ...`, which torch's `vector_to_parameters` does."""


class _Call:
    def __init__(self, program: Program, result: Tensor, parameters: list[Tensor]) -> None:
        self.program, self._like = program, torch.empty(result.shape, dtype=result.dtype)
        self._parameters, self._addresses = parameters, [*map(Tensor.data_ptr, parameters)]

    def __call__(self, inputs: list[Tensor]) -> Tensor:
        if self.have_weights_moved():
            raise _WeightsMoved
        self.program([*inputs, result := torch.empty_like(self._like)])
        return result

    def series(self, calls: list[list[Tensor]]) -> tuple[Tensor, ...]:
        results = self._like.new_empty(len(calls), *self._like.shape).unbind()
        self.program.series([[*inputs, out] for inputs, out in zip(calls, results, strict=True)])
        return results

    def have_weights_moved(self) -> bool:
        return [*map(Tensor.data_ptr, self._parameters)] != self._addresses


def layout_of(arguments: tuple[Any, ...]) -> Hashable:
    """Their key in `CompiledStep.compiled`."""
    return _flatten(arguments, [])


def _flatten(nest: Iterable[Any], leaves: list[Tensor]) -> Hashable:
    """The layout of `nest`. In the same pass, which every step takes, it collects the tensors."""
    layout: list[Hashable] = []
    for item in nest.values() if isinstance(nest, dict) else nest:
        if isinstance(item, Tensor):
            leaves.append(item)
            layout.append((item.shape, item.stride(), item.dtype, item.requires_grad, item.is_cpu))
        elif item and isinstance(item, (tuple, list, dict)):
            layout.append(_flatten(item, leaves))
        else:
            layout.append(item is None)
    return (*layout, *nest) if isinstance(nest, dict) else (*layout,)
