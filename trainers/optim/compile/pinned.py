"""Replaying a small step in the same tensors that it was recorded in, as a CUDA graph does.

Nothing is allocated. Views and constants need no recomputing, which removes two calls in three.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...batches import map_tensors, tensors
from .kernels import Computation, KernelCall, KernelLog, effects, rolled_back, traced

aten = torch.ops.aten
_MAX_BYTES = 3e6  # a larger step is faster in memory that is reused, and so stays in the cache
_READ_ONLY_SHAPES = (aten.ones_like, aten.zeros_like, aten.new_zeros, aten.new_ones)


def can_pin(log: KernelLog) -> bool:
    if any(torch.Tag.inplace_view in call.kernel.tags for call in log.calls):
        return False
    sizes = {_storage(made): made.nbytes for call in log.calls[::-1] for made in call.outputs()}
    return sum(sizes.values()) <= _MAX_BYTES


def faster(
    replay: Computation, step: Computation, arguments: Sequence[Any], live: Sequence[Tensor]
) -> Computation:
    """`step` pinned, if that gives the same bits as its `replay`, so results never change.

    `live` is what the step may change in place, and is left as it was.
    """
    copies = map_tensors(lambda tensor: tensor.detach().clone(), arguments)
    given, buffers = [*tensors(arguments)], [*tensors(copies)]
    with rolled_back(live):
        with KernelLog() as log:
            result = step(*copies)
        if _storages(buffers) & _written(log.calls):
            return replay
        calls = _needed(_varying(log.calls, [*buffers, *live]), [result, *live])
        pinned = traced(_Program(calls, buffers, result), [tensor.detach() for tensor in given])
    if pinned is None:
        return replay
    same = map(torch.equal, effects(pinned, given, live), effects(replay, given, live))
    return pinned if all(same) else replay


def _varying(calls: list[KernelCall], sources: list[Tensor]) -> list[KernelCall]:
    """The calls without views, and without those whose results are constant."""
    varying, kept = _storages(sources) | _written(calls), []
    for call in calls:
        made = _storages(call.outputs())
        is_view = made <= _storages(call.inputs())
        if _writes(call) or (not is_view and (made | _reads(call)) & varying):
            varying |= made
            kept.append(call)
    return kept


def _needed(calls: list[KernelCall], results: list[Tensor]) -> list[KernelCall]:
    needed, kept = _storages(results), []
    for call in calls[::-1]:
        if (_storages(call.outputs()) | _writes(call)) & needed:
            needed |= _reads(call)
            kept.append(call)
    return kept[::-1]


class _Program(nn.Module):
    """Its tensors are buffers, or TorchScript would take them for constants and drop the writes."""

    def __init__(self, calls: list[KernelCall], buffers: list[Tensor], result: Tensor) -> None:
        super().__init__()
        self._held: dict[int, tuple[Tensor, Tensor]] = {}
        self._interface = map_tensors(self._hold, (buffers, result))
        self._operations = [self._operation(part) for call in calls for part in _simplified(call)]

    def forward(self, *given: Tensor) -> Tensor:
        buffers, result = self._interface
        for buffer, argument in zip(buffers, given, strict=True):
            buffer.copy_(argument)
        for operation in self._operations:
            operation()
        return Tensor.clone(result)

    def _hold(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self._held:
            self.register_buffer(f"t{len(self._held)}", alias := tensor.detach())
            self._held[id(tensor)] = tensor, alias
        return self._held[id(tensor)][1]

    def _operation(self, call: KernelCall) -> Callable[[], Any]:
        kernel, made = call.kernel, [*map(self._hold, call.outputs())]
        args, kwargs = map_tensors(self._hold, (_tensor_arguments(call), call.kwargs))
        if kernel._schema.is_mutable:
            return functools.partial(kernel, *args, **kwargs)
        if direct := _with_out(kernel):
            names = [arg.name for arg in direct._schema.arguments if arg.is_out]
            return functools.partial(direct, *args, **kwargs, **dict(zip(names, made, strict=True)))
        return lambda: [*map(Tensor.copy_, made, tensors([kernel(*args, **kwargs)]))]


def _simplified(call: KernelCall) -> Iterator[KernelCall]:
    """As torch itself computes these on the CPU, but with nothing to allocate or convert."""
    kernel, args, _, result = call
    if kernel is aten.relu.default:
        yield KernelCall(aten.clamp_min.default, (*args, 0), {}, result)
    elif kernel in (aten.mul.Scalar, aten.div.Scalar):
        yield call._replace(kernel=kernel.overloadpacket.Tensor)
    elif kernel is aten._to_copy.default:
        yield KernelCall(aten.copy_.default, (result, args[0]), {}, result)
    elif kernel in (aten.mean.default, aten.mean.dim) and not call.kwargs:
        yield KernelCall(aten.sum.dim_IntList, (args[0], *(args[1:] or [None])), {}, result)
        yield KernelCall(aten.div_.Tensor, (result, args[0].numel() // result.numel()), {}, result)
    else:
        yield call


def _tensor_arguments(call: KernelCall) -> list[Any]:
    """Its arguments with numbers as tensors, or torch would convert them twice on each call."""
    dtypes = {tensor.dtype for tensor in call.inputs()}
    return [
        torch.tensor(value, dtype=torch.float32)
        if dtypes == {torch.float32} and type(value) in (int, float) and str(arg.type) == "Tensor"
        else value
        for value, arg in zip(call.args, call.kernel._schema.arguments, strict=False)
    ]


@functools.cache
def _with_out(kernel: Any) -> Any:
    """The overload that writes its results where it is told, unless that only copies them there."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        return [(arg.name, str(arg.type)) for arg in overload._schema.arguments if not arg.is_out]

    if ("reduction", "int") in inputs(kernel):  # a loss, which uses its `out` as scratch space
        return None
    for name in kernel.overloadpacket.overloads():
        overload = getattr(kernel.overloadpacket, name)
        has_out = any(arg.is_out for arg in overload._schema.arguments)
        if has_out and inputs(overload) == inputs(kernel):
            return None if torch.Tag.generated in overload.tags else overload
    return None


def _reads(call: KernelCall) -> set[int]:
    return set() if call.kernel.overloadpacket in _READ_ONLY_SHAPES else _storages(call.inputs())


def _writes(call: KernelCall) -> set[int]:
    """The storages of the arguments that it changes in place."""
    schema = call.kernel._schema.arguments
    values = dict(zip((arg.name for arg in schema), call.args, strict=False)) | call.kwargs
    changed = [values.get(arg.name) for arg in schema if arg.alias_info and arg.alias_info.is_write]
    return _storages(tensors(changed))


def _written(calls: list[KernelCall]) -> set[int]:
    return {storage for call in calls for storage in _writes(call)}


def _storages(values: Iterable[Tensor]) -> set[int]:
    return {_storage(tensor) for tensor in values if tensor.numel()}


def _storage(tensor: Tensor) -> int:
    """An address that all views of one tensor share."""
    return tensor.untyped_storage().data_ptr()
