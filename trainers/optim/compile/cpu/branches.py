"""Finding independent branches of a step, such as twin critics, to run on a thread each.

A thread then has its branch's weights and activations to itself. If threads share each
instruction instead, those cross between their caches, which can take a third of the time.
"""

import math
from collections import defaultdict

from .graph import Instruction, Memory, Product, TensorView, TorchCall

# Branches that run at once. A stage of one branch has one instruction, which threads may share.
Stage = list[list[Instruction]]

_LOOKAHEAD = 64  # instructions
_MIN_WORK = 4e6  # multiply-adds, in each branch
_MIN_BALANCE = 0.9  # the least work of a branch, over the most


def in_stages(instructions: list[Instruction], threads: int) -> list[Stage]:
    stages: list[Stage] = []
    start = 0
    while start < len(instructions):
        ahead = instructions[start : start + _LOOKAHEAD]
        stages.append((threads > 1 and _longest_stage(ahead, threads)) or [ahead[:1]])
        start += sum(map(len, stages[-1]))
    return stages


def _longest_stage(instructions: list[Instruction], threads: int) -> Stage | None:
    """As many of the first instructions as form one branch for each thread, with equal work."""
    if (
        not isinstance(instructions[0], Product)
        or sum(map(_work, instructions)) < _MIN_WORK * threads
    ):
        return None
    uses = defaultdict[Memory, list[tuple[int, range, bool]]](list)
    groups: list[set[int]] = []  # of instructions that depend on each other
    best = None
    for index, instruction in enumerate(instructions):
        if isinstance(instruction, TorchCall):
            break
        own = [(view, False) for view in instruction.reads()]
        own += [(view, True) for view in instruction.writes()]
        linked = {index} | {
            earlier
            for view, writes in own
            for earlier, span, wrote in uses[view.memory]
            if (writes or wrote) and overlap(span, _span(view))
        }
        for view, writes in own:
            uses[view.memory].append((index, _span(view), writes))
        joined = linked.union(*(group for group in groups if group & linked))
        groups = [*(group for group in groups if not group & linked), joined]
        best = _balanced(groups, instructions, threads) or best
    return best


def _balanced(
    groups: list[set[int]], instructions: list[Instruction], threads: int
) -> Stage | None:
    work = [sum(_work(instructions[index]) for index in group) for group in groups]
    order = sorted(range(len(groups)), key=lambda group: -work[group])
    heavy, light = order[:threads], order[threads:]
    loads = [*(work[group] for group in heavy[:-1]), sum(work[i] for i in (heavy[-1], *light))]
    if len(heavy) < threads or min(loads) < max(_MIN_WORK, _MIN_BALANCE * max(loads)):
        return None
    members = [groups[group] for group in heavy]
    members[-1] = members[-1].union(*(groups[group] for group in light))
    # In the order of their weights, so that a thread has the same branch forward and backward.
    return sorted(([instructions[i] for i in sorted(each)] for each in members), key=_first_weight)


def _work(instruction: Instruction) -> int:
    return (
        instruction.left.size * instruction.right.shape[1]
        if isinstance(instruction, Product)
        else 0
    )


def _first_weight(branch: list[Instruction]) -> float:
    views = (view for instruction in branch for view in instruction.reads())
    stored = ((view.memory.storage, _span(view)) for view in views)
    return min(
        (at.data_ptr() + span.start for at, span in stored if at is not None), default=math.inf
    )


def _span(view: TensorView) -> range:
    """The bytes from its first to its last."""
    pairs = zip(view.shape, view.strides, strict=True)
    last = view.offset + sum((size - 1) * stride for size, stride in pairs)
    return range(view.offset * view.dtype.itemsize, (last + 1) * view.dtype.itemsize)


def overlap(first: range, second: range) -> bool:
    return first.start < second.stop and second.start < first.stop
