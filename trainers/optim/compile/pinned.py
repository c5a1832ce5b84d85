"""Replaying a small step in the very tensors that it was recorded in, as a CUDA graph does.

Nothing is allocated. Views and constants keep their places, so two calls in three fall away.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit import optimized_execution  # type: ignore[attr-defined]

from ...batches import map_tensors, tensors
from .kernels import Call, Computation, KernelLog, effects, traced, undone

aten = torch.ops.aten
_MOST_BYTES = 3e6  # a larger step is faster in memory that is reused, and so stays in the cache
_READ_ONLY_SHAPES = (aten.ones_like, aten.zeros_like, aten.new_zeros, aten.new_ones)


def suits(log: KernelLog) -> bool:
    if any(torch.Tag.inplace_view in call.kernel.tags for call in log.calls):
        return False
    sizes = {_place(it): it.nbytes for call in log.calls[::-1] for it in call.made()}
    return sum(sizes.values()) <= _MOST_BYTES


def faster(
    replay: Computation, step: Computation, arguments: Sequence[Any], live: Sequence[Tensor]
) -> Computation:
    """`step` pinned, if that gives the same bits as its `replay`. So it cannot change a run.

    `live` is what the step may change in place, and is left as it was.
    """
    copies = map_tensors(lambda it: it.detach().clone(), arguments)
    given, places = [*tensors(arguments)], [*tensors(copies)]
    with undone(live):
        with KernelLog() as log:
            result = step(*copies)
        if _places(places) & _written(log.calls):
            return replay
        calls = _needed(_varying(log.calls, [*places, *live]), [result, *live])
        script = traced(_Program(calls, places, result), [it.detach() for it in given])
    if script is None:
        return replay
    forward = script.forward

    def launch(*given: Tensor) -> Tensor:
        with torch.inference_mode(), optimized_execution(False):
            replayed: Tensor = forward(*given)
        return replayed

    same = map(torch.equal, effects(launch, given, live), effects(replay, given, live))
    return launch if all(same) else replay


def _varying(calls: list[Call], sources: list[Tensor]) -> list[Call]:
    """Without views, and without what comes out the same each time."""
    varying, kept = _places(sources) | _written(calls), []
    for call in calls:
        made = _places(call.made())
        is_view = made <= _places(call.given())
        if _writes(call) or (not is_view and (made | _reads(call)) & varying):
            varying |= made
            kept.append(call)
    return kept


def _needed(calls: list[Call], ends: list[Tensor]) -> list[Call]:
    needed, kept = _places(ends), []
    for call in calls[::-1]:
        if (_places(call.made()) | _writes(call)) & needed:
            needed |= _reads(call)
            kept.append(call)
    return kept[::-1]


class _Program(nn.Module):
    """Its tensors are buffers, or TorchScript would take them for constants and drop the writes."""

    def __init__(self, calls: list[Call], places: list[Tensor], result: Tensor) -> None:
        super().__init__()
        self._held: dict[int, tuple[Tensor, Tensor]] = {}
        self._ends = map_tensors(self._hold, (places, result))
        self._lines = [self._line(it) for call in calls for it in _simplified(call)]

    def forward(self, *given: Tensor) -> Tensor:
        places, result = self._ends
        for place, argument in zip(places, given, strict=True):
            place.copy_(argument)
        for line in self._lines:
            line()
        return Tensor.clone(result)

    def _hold(self, tensor: Tensor) -> Tensor:
        if id(tensor) not in self._held:
            self.register_buffer(f"t{len(self._held)}", alias := tensor.detach())
            self._held[id(tensor)] = tensor, alias
        return self._held[id(tensor)][1]

    def _line(self, call: Call) -> Callable[[], Any]:
        kernel, made = call.kernel, [self._hold(it) for it in call.made()]
        args = map_tensors(self._hold, _without_numbers(call))
        kwargs = {name: map_tensors(self._hold, it) for name, it in call.kwargs.items()}
        if kernel._schema.is_mutable:
            return functools.partial(kernel, *args, **kwargs)
        if direct := _with_out(kernel):
            names = [it.name for it in direct._schema.arguments if it.is_out]
            return functools.partial(direct, *args, **kwargs, **dict(zip(names, made, strict=True)))
        return lambda: [*map(Tensor.copy_, made, tensors([kernel(*args, **kwargs)]))]


def _simplified(call: Call) -> Iterator[Call]:
    """As torch itself computes these on the CPU, but with nothing to allocate or convert."""
    kernel, args, _, result = call
    if kernel is aten.relu.default:
        yield Call(aten.clamp_min.default, (*args, 0), {}, result)
    elif kernel in (aten.mul.Scalar, aten.div.Scalar):
        yield call._replace(kernel=kernel.overloadpacket.Tensor)
    elif kernel is aten._to_copy.default:
        yield Call(aten.copy_.default, (result, args[0]), {}, result)
    elif kernel in (aten.mean.default, aten.mean.dim) and not call.kwargs:
        yield Call(aten.sum.dim_IntList, (args[0], *(args[1:] or [None])), {}, result)
        yield Call(aten.div_.Tensor, (result, args[0].numel() // result.numel()), {}, result)
    else:
        yield call


def _without_numbers(call: Call) -> list[Any]:
    """torch makes a tensor of a number on each call, and then another of the right type."""
    dtypes = {it.dtype for it in call.given()}
    return [
        torch.tensor(value, dtype=torch.float32)
        if dtypes == {torch.float32} and type(value) in (int, float) and str(it.type) == "Tensor"
        else value
        for value, it in zip(call.args, call.kernel._schema.arguments, strict=False)
    ]


@functools.cache
def _with_out(kernel: Any) -> Any:
    """The overload that writes its results where it is told, unless that only copies them there."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        return [(it.name, str(it.type)) for it in overload._schema.arguments if not it.is_out]

    if ("reduction", "int") in inputs(kernel):  # a loss, which uses its `out` as scratch space
        return None
    for name in kernel.overloadpacket.overloads():
        overload = getattr(kernel.overloadpacket, name)
        has_out = any(it.is_out for it in overload._schema.arguments)
        if has_out and inputs(overload) == inputs(kernel):
            return None if torch.Tag.generated in overload.tags else overload
    return None


def _reads(call: Call) -> set[int]:
    return set() if call.kernel.overloadpacket in _READ_ONLY_SHAPES else _places(call.given())


def _writes(call: Call) -> set[int]:
    """The places that it changes, of those that it was given."""
    schema = call.kernel._schema.arguments
    values = dict(zip((it.name for it in schema), call.args, strict=False)) | call.kwargs
    changed = [values.get(it.name) for it in schema if it.alias_info and it.alias_info.is_write]
    return _places(tensors(changed))


def _written(calls: list[Call]) -> set[int]:
    return {place for call in calls for place in _writes(call)}


def _places(some: Iterable[Tensor]) -> set[int]:
    return {_place(it) for it in some if it.numel()}


def _place(tensor: Tensor) -> int:
    """The same for all views of one piece of memory."""
    return tensor.untyped_storage().data_ptr()
