"""The code of a `Loop`: nested loops, of which one takes a vector of elements at a time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from . import begin
from .arithmetic import ELEMENTS, OPERATIONS, cast
from .llvm import Function, Value, Variable


class Node(NamedTuple):
    name: str  # an operation, "cast", "load" or "number"
    dtype: torch.dtype
    operands: tuple[int, ...]  # earlier nodes, or the view that it loads


class LoopKernel(NamedTuple):
    """Its parameters are its numbers, and then each axis's size and strides in bytes."""

    nodes: tuple[Node, ...]
    stores: tuple[tuple[int, int], ...]  # a view and a node
    dtypes: tuple[torch.dtype, ...]  # of each view
    steps: tuple[int, ...]  # of each view along the vector: 0, 1, or 2 for any longer stride
    rank: int
    kept: int  # so many axes come first, and the rest are reduced
    vector_axis: int
    lanes: int
    has_whole: bool  # whether that axis has a whole vector
    has_rest: bool  # and whether it ends with part of one
    reduction: str | None

    def emit(self) -> Function:
        return _Writer(self).function


class _Writer:
    def __init__(self, kernel: LoopKernel) -> None:
        self._kernel = kernel
        self.function, pointers, parameter, self._chunk, _ = begin(len(kernel.dtypes))
        self._numbers = {
            index: self._number(parameter(), node.dtype)
            for index, node in enumerate(kernel.nodes)
            if node.name == "number"
        }
        self._axes = [(parameter(), [parameter() for _ in pointers]) for _ in range(kernel.rank)]
        self._nest(
            range(kernel.kept), pointers, None, self._reduce if kernel.reduction else self._map
        )

    def _number(self, bits: Value, dtype: torch.dtype) -> Value:
        bits = bits.convert("trunc", "i32") if dtype == torch.float32 else bits
        return bits.convert("bitcast", ELEMENTS[dtype]).broadcast(self._kernel.lanes)

    def _nest(
        self,
        axes: range,
        pointers: list[Value],
        mask: Value | None,
        body: Callable[[list[Value], Value | None], None],
    ) -> None:
        if not axes:
            body(pointers, mask)
            return
        kernel, function, (size, strides) = self._kernel, self.function, self._axes[axes[0]]
        start, stop = self._chunk[:2] if axes[0] == 0 else (size.like(0), size)
        is_vector = axes[0] == kernel.vector_axis

        def inside(index: Value, mask: Value | None) -> None:
            moved = []
            for view, (pointer, stride) in enumerate(zip(pointers, strides, strict=True)):
                if is_vector and (step := kernel.steps[view]) < 2:
                    stride = stride.like(step * kernel.dtypes[view].itemsize)
                moved.append(pointer + index * stride)
            self._nest(axes[1:], moved, mask, body)

        if not is_vector:
            with function.loop(start, stop) as index:
                inside(index, mask)
            return
        rest = stop.binary("and", kernel.lanes - 1)
        if kernel.has_whole:
            with function.loop(start, stop - rest, kernel.lanes) as index:
                inside(index, None)
        if kernel.has_rest:
            with function.when(rest > 0):
                inside(stop - rest, function.mask(rest, kernel.lanes))

    def _map(self, pointers: list[Value], mask: Value | None) -> None:
        values = self._evaluate(pointers, mask)
        for view, node in self._kernel.stores:
            self._store(pointers, view, values[node], mask)

    def _reduce(self, pointers: list[Value], outer_mask: Value | None) -> None:
        kernel, [(view, node)] = self._kernel, self._kernel.stores
        assert kernel.reduction
        combine, dtype = OPERATIONS[kernel.reduction], kernel.dtypes[view]
        largest = math.inf if dtype.is_floating_point else 2**63 - 1
        first = {"sum": 0, "max": -largest, "min": largest}[kernel.reduction]
        total = Variable(self.function.constant(first, ELEMENTS[dtype], kernel.lanes))

        def accumulate(pointers: list[Value], mask: Value | None) -> None:
            combined = combine(before := total.get(), self._evaluate(pointers, mask)[node])
            total.set(combined if mask is outer_mask or not mask else combined.where(mask, before))

        self._nest(range(kernel.kept, kernel.rank), pointers, outer_mask, accumulate)
        result = total.get()
        if kernel.vector_axis < kernel.kept:
            self._store(pointers, view, result, outer_mask)
            return
        while half := result.lanes // 2:
            result = combine(*(result.shuffle(result, range(at, at + half)) for at in (0, half)))
        pointers[view].store(result)

    def _evaluate(self, pointers: list[Value], mask: Value | None) -> list[Value]:
        nodes, values = self._kernel.nodes, list[Value]()
        for index, (name, dtype, operands) in enumerate(nodes):
            if name == "number":
                value = self._numbers[index]
            elif name == "load":
                value = self._load(pointers, operands[0], mask)
            elif name == "cast":
                value = cast(values[operands[0]], nodes[operands[0]].dtype, dtype)
            else:
                value = OPERATIONS[name](*(values[operand] for operand in operands))
            values.append(value)
        return values

    def _load(self, pointers: list[Value], view: int, mask: Value | None) -> Value:
        kernel, is_flag = self._kernel, self._kernel.dtypes[view] == torch.bool
        element = "i8" if is_flag else ELEMENTS[kernel.dtypes[view]]
        if kernel.steps[view]:
            value = self._addresses(pointers, view).load(element, kernel.lanes, mask)
        else:
            value = pointers[view].load(element).broadcast(kernel.lanes)
        return value.compare("ne", 0) if is_flag else value

    def _store(self, pointers: list[Value], view: int, value: Value, mask: Value | None) -> None:
        value = value.convert("zext", "i8") if value.element == "i1" else value
        self._addresses(pointers, view).store(value, mask)

    def _addresses(self, pointers: list[Value], view: int) -> Value:
        """That of a contiguous vector, or one for each lane."""
        kernel = self._kernel
        if kernel.steps[view] == 1:
            return pointers[view]
        stride = self._axes[kernel.vector_axis][1][view].broadcast(kernel.lanes)
        return pointers[view] + stride * self.function.vector(range(kernel.lanes), "i64")
