"""Optimizations of a graph's instructions. None changes a result."""

import math

from .graph import Instruction, Loop, Memory, TorchCall

_MIN_FUSED = 256  # elements. Smaller loops take no time, and unfused ones share their code.
_MAX_FUSED = 12  # stores


def optimized(instructions: list[Instruction]) -> list[Instruction]:
    return _without_dead_code(_fused(_without_dead_code(instructions)))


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
