"""Optimizations of a graph's instructions. None changes a result."""

import math
from collections import defaultdict
from dataclasses import replace

from .graph import (
    Assignment,
    Expression,
    Instruction,
    Loop,
    Memory,
    Operation,
    Product,
    TensorView,
    TorchCall,
    cast,
)

_MIN_FUSED = 256  # elements. Smaller loops take no time, and unfused ones share their code.
_MAX_FUSED = 12  # stores


def optimized(instructions: list[Instruction]) -> list[Instruction]:
    return _without_dead_code(_fused(_narrowed(_without_dead_code(instructions))))


def _without_dead_code(instructions: list[Instruction]) -> list[Instruction]:
    """Without the instructions and the stores whose results nothing reads."""
    read_later, kept = set[Memory](), []

    def is_needed(memory: Memory) -> bool:
        return memory in read_later or not memory.is_temporary

    for instruction in reversed(instructions):
        if isinstance(instruction, Loop):
            instruction.stores = [
                store._replace(is_kept=is_needed(store.target.memory))
                for store in instruction.stores
            ]
        has_effect = any(is_needed(view.memory) for view in instruction.writes())
        if has_effect or isinstance(instruction, TorchCall):
            read_later.update(view.memory for view in instruction.reads())
            kept.append(instruction)
    return kept[::-1]


def _narrowed(instructions: list[Instruction]) -> list[Instruction]:
    """Without the columns of products that nothing reads, as in the gradient of joined inputs."""
    read_later, kept = defaultdict[Memory, list[TensorView]](list), []
    for instruction in reversed(instructions):
        if isinstance(instruction, Product) and not instruction.accumulates:
            target, right = instruction.target, instruction.right
            if columns := _columns_read(target, read_later[target.memory]):
                target, right = target.narrow(1, *columns), right.narrow(1, *columns)
                instruction = replace(instruction, target=target, right=right)
        elif isinstance(instruction, Loop) and not instruction.reduction:
            [(target, value, _)] = instruction.stores
            if _is_cast(value) and (columns := _columns_read(target, read_later[target.memory])):
                [source] = value.views()
                if source.shape == target.shape:
                    target, source = target.narrow(1, *columns), source.narrow(1, *columns)
                    instruction = Loop(
                        target.shape, [Assignment(target, cast(source, target.dtype))]
                    )
        for view in instruction.reads():
            read_later[view.memory].append(view)
        kept.append(instruction)
    return kept[::-1]


def _is_cast(value: Expression) -> bool:
    if not (isinstance(value, Operation) and value.name == "cast"):
        return False
    return isinstance(value.operands[0], TensorView)


def _columns_read(matrix: TensorView, views: list[TensorView]) -> tuple[int, int] | None:
    """The first and the count, if `matrix` is a temporary and each view is of its columns."""
    if len(matrix.shape) != 2 or not (matrix.memory.is_temporary and views):
        return None
    width = matrix.shape[1]
    if (matrix.offset, matrix.strides) != (0, (width, 1)):
        return None
    if any((view.strides, view.dtype) != (matrix.strides, matrix.dtype) for view in views):
        return None
    start = min(view.offset for view in views)
    stop = max(view.offset + view.shape[1] for view in views)
    return (start, stop - start) if stop <= width and 1 < stop - start < width else None


def _fused(instructions: list[Instruction]) -> list[Instruction]:
    """With neighboring elementwise loops as one, which passes values on in registers."""
    result: list[Instruction] = []
    for current in instructions:
        last = result[-1] if result else None
        if isinstance(last, Loop) and isinstance(current, Loop) and _can_fuse(last, current):
            last.stores += current.stores
        else:
            result.append(current)
    return result


def _can_fuse(first: Loop, second: Loop) -> bool:
    """Memory that either writes must be used through one view, so that elements do not mix."""
    if first.shape != second.shape or first.reduction or second.reduction:
        return False
    if math.prod(first.shape) < _MIN_FUSED or len(first.stores) >= _MAX_FUSED:
        return False
    writes = [*first.writes(), *second.writes()]
    written = {view.memory: view for view in writes}
    used = [*writes, *first.reads(), *second.reads()]
    return all(written.get(view.memory, view) == view for view in used)
