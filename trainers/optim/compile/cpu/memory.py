"""Placing a step's temporaries in one block of memory."""

from collections import Counter, defaultdict

from .branches import Stage
from .graph import Instruction, Loop, Memory

_ALIGNMENT = 64  # bytes, of a cache line


class MemoryPlan:
    """Memory is reused as soon as it is free, most recent first, while it is still in the cache.

    Branches run at once, so each reuses only what it has freed itself.
    """

    def __init__(self, stages: list[Stage]) -> None:
        self.offsets: dict[Memory, int] = {}
        self.nbytes = 0
        self._free = defaultdict[tuple[int | None, int], list[int]](list)  # by branch and size
        self._uses = Counter(
            memory
            for stage in stages
            for branch in stage
            for each in branch
            for memory in _used(each)
        )
        self._births: dict[Memory, int] = {}
        for stage in stages:
            users = Counter(m for branch in stage for m in {m: 0 for x in branch for m in _used(x)})
            shared = [memory for memory, count in users.items() if count > 1]
            self._uses.update(shared)  # which keeps them until the stage ends
            for index, branch in enumerate(stage):
                for instruction in branch:
                    self._place(instruction, index if len(stage) > 1 else None, shared)
            self._release(self._ended(shared), None)

    def _place(self, instruction: Instruction, branch: int | None, shared: list[Memory]) -> None:
        ended = self._ended(used := _used(instruction))
        for memory in used:
            if memory in self.offsets:
                continue
            owner = None if memory in shared else branch
            inputs = [old for old in ended if old in self.offsets and memory not in shared]
            if old := [old for old in inputs if _can_overwrite(instruction, old, memory)]:
                ended.remove(newest := max(old, key=self._births.__getitem__))
                self.offsets[memory] = self.offsets[newest]
            elif free := self._free[owner, memory.nbytes]:
                self.offsets[memory] = free.pop()
            else:
                self.offsets[memory] = self.nbytes
                self.nbytes += -(-memory.nbytes // _ALIGNMENT) * _ALIGNMENT
            self._births[memory] = len(self._births)
        self._release(ended, branch)

    def _ended(self, used: list[Memory]) -> list[Memory]:
        """Counts one use of each. Returns those that have no more."""
        self._uses.subtract(used)
        return [memory for memory in used if not self._uses[memory]]

    def _release(self, memories: list[Memory], branch: int | None) -> None:
        for memory in memories:
            self._free[branch, memory.nbytes].append(self.offsets[memory])


def _used(instruction: Instruction) -> list[Memory]:
    memories = dict.fromkeys(view.memory for view in (*instruction.reads(), *instruction.writes()))
    return [memory for memory in memories if memory.is_temporary]


def _can_overwrite(instruction: Instruction, old: Memory, new: Memory) -> bool:
    """Whether an elementwise loop writes each element of `new` where it has just read `old`."""
    if not isinstance(instruction, Loop) or instruction.reduction or old.nbytes != new.nbytes:
        return False
    written = instruction.writes()
    if old in (view.memory for view in written):
        return False
    views = [view for view in (*instruction.reads(), *written) if view.memory in (old, new)]
    return len({(view.offset, view.shape, view.strides, view.dtype) for view in views}) == 1
