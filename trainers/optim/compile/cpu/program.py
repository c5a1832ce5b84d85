"""A graph's instructions, compiled and ready to run."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from ....batches import tensors
from .branches import in_stages
from .graph import Instruction, Memory, TensorView, TorchCall
from .job import Job
from .kernels.matmul import SCRATCH_BYTES
from .memory import MemoryPlan
from .passes import optimized

_SERIES_BYTES = 2**24  # of temporaries, summed over a series. Ctrl-C waits for a series to end.


class Workspace:
    """What the programs of one step share, since only one of them runs at a time."""

    def __init__(self) -> None:
        self.memory = torch.empty(0, dtype=torch.uint8)

    def reserve(self, nbytes: int) -> None:
        if nbytes > len(self.memory):
            self.memory = torch.zeros(nbytes, dtype=torch.uint8)


class Program:
    def __init__(
        self, instructions: list[Instruction], given: int, workspace: Workspace, threads: int
    ) -> None:
        """A call's base addresses are of the `given` tensors, the temporaries and the storages."""
        stages = in_stages(optimized(instructions), threads)
        plan = MemoryPlan(stages)
        self._workspace, self._offsets, self._scratch = workspace, plan.offsets, plan.nbytes
        workspace.reserve(plan.nbytes + threads * SCRATCH_BYTES)
        # Their addresses are read in each call, since `share_memory_` moves a storage's data.
        self._storages: dict[UntypedStorage, int] = {}
        self._given = given
        self.parts: list[TorchCall | Job] = []
        for in_torch, group in itertools.groupby(stages, lambda x: isinstance(x[0][0], TorchCall)):
            if in_torch:
                self.parts += [call for [[call]] in group if isinstance(call, TorchCall)]
            else:
                self.parts.append(Job(group, self._locate, threads))

    def __call__(self, given: Sequence[Tensor]) -> None:
        """`given` is the arguments, laid out as when they were traced, and then the result."""
        memory, own = self._workspace.memory, self._own_addresses()
        addresses = [*map(Tensor.data_ptr, given), *own]
        for part in self.parts:
            if isinstance(part, TorchCall):
                self._call_torch(part, given)
            else:
                part.run(addresses, own[0] + self._scratch, (memory, given))

    def series(self, calls: Sequence[Sequence[Tensor]]) -> None:
        """Makes these calls in order, and short ones with no return to Python between them."""
        job, length = next(iter(self.parts), None), _SERIES_BYTES // max(self._scratch, 1)
        if len(self.parts) > 1 or not isinstance(job, Job) or job.threads > 1 or length < 2:
            for given in calls:
                self(given)
            return
        for start in range(0, len(calls), length):
            own, some = self._own_addresses(), calls[start : start + length]
            job.run_series([[*map(Tensor.data_ptr, x), *own] for x in some], own[0] + self._scratch)

    def _own_addresses(self) -> list[int]:
        return [self._workspace.memory.data_ptr(), *map(UntypedStorage.data_ptr, self._storages)]

    def _locate(self, view: TensorView) -> tuple[int, int]:
        """The index of its base address, and its offset from that in bytes."""
        memory, offset = view.memory, view.offset * view.dtype.itemsize
        if memory.position is not None:
            return memory.position, offset
        if memory.storage is not None:
            index = self._storages.setdefault(memory.storage, len(self._storages))
            return self._given + 1 + index, offset
        return self._given, self._offsets[memory] + offset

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
        with torch.set_grad_enabled(call.is_grad_enabled):
            result = call.operator(*real(args), **{name: real(x) for name, x in kwargs.items()})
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
