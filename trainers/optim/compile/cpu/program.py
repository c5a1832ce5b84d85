"""A graph's instructions, compiled and ready to run."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ....batches import tensors
from .branches import in_stages
from .graph import Instruction, Memory, TensorView, TorchCall
from .job import Job
from .kernels.matmul import SCRATCH_BYTES
from .memory import MemoryPlan
from .passes import optimized

# A call's base addresses are these two, and then those of its arguments and its result.
_ABSOLUTE, _TEMPORARIES, _FIRST_TENSOR = range(3)


class Workspace:
    """What the programs of one step share, since only one of them runs at a time."""

    def __init__(self) -> None:
        self.memory = torch.empty(0, dtype=torch.uint8)

    def reserve(self, nbytes: int) -> None:
        if nbytes > len(self.memory):
            self.memory = torch.zeros(nbytes, dtype=torch.uint8)


class Program:
    def __init__(self, instructions: list[Instruction], workspace: Workspace, threads: int) -> None:
        stages = in_stages(optimized(instructions), threads)
        plan = MemoryPlan(stages)
        self._workspace, self._offsets, self._scratch = workspace, plan.offsets, plan.nbytes
        workspace.reserve(plan.nbytes + threads * SCRATCH_BYTES)
        self.parts: list[TorchCall | Job] = []
        for in_torch, group in itertools.groupby(stages, lambda x: isinstance(x[0][0], TorchCall)):
            if in_torch:
                self.parts += [call for [[call]] in group if isinstance(call, TorchCall)]
            else:
                self.parts.append(Job(group, self._locate, threads))

    def __call__(self, given: Sequence[Tensor]) -> None:
        """`given` is the arguments, laid out as when they were traced, and then the result."""
        memory = self._workspace.memory
        addresses = [0, start := memory.data_ptr(), *map(Tensor.data_ptr, given)]
        for part in self.parts:
            if isinstance(part, TorchCall):
                self._call_torch(part, given)
            else:
                part.run(addresses, start + self._scratch, (memory, given))

    def _locate(self, view: TensorView) -> tuple[int, int]:
        """The index of its base address, and its offset from that in bytes."""
        memory, offset = view.memory, view.offset * view.dtype.itemsize
        if memory.position is not None:
            return _FIRST_TENSOR + memory.position, offset
        if memory.storage is not None:
            return _ABSOLUTE, memory.storage.data_ptr() + offset
        return _TEMPORARIES, self._offsets[memory] + offset

    def _call_torch(self, call: TorchCall, given: Sequence[Tensor]) -> None:
        def real(item: Any) -> Any:
            if isinstance(item, TensorView):
                storage, start = self._storage(item.memory, given)
                offset = start // item.dtype.itemsize + item.offset
                return torch.empty(0, dtype=item.dtype).set_(
                    storage, offset, item.shape, item.strides
                )
            return [*map(real, item)] if isinstance(item, list | tuple) else item

        args, kwargs = call.arguments
        result = call.operator(*real(args), **{name: real(item) for name, item in kwargs.items()})
        for view, values in zip(call.outputs, tensors([result]), strict=True):
            real(view).copy_(values)

    def _storage(self, memory: Memory, given: Sequence[Tensor]) -> tuple[Any, int]:
        """The storage that holds it, and where it starts in bytes."""
        if memory.position is not None:
            tensor = given[memory.position]
            return tensor.untyped_storage(), int(tensor.storage_offset()) * tensor.itemsize
        if memory.storage is not None:
            return memory.storage, 0
        return self._workspace.memory.untyped_storage(), self._offsets[memory]
