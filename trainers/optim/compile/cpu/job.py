"""Kernels that run with no return to Python, in the tables that `kernels.runner` reads."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .branches import Stage
from .graph import Instruction, Loop, Product, TensorView
from .kernels import Launch, jit, loop_plan, matmul_plan
from .kernels.runner import CHUNK_WORDS, series
from .threads import Workers

Call = list[int]
Locate = Callable[[TensorView], tuple[int, int]]  # a base address's index, and an offset
_WORKERS = Workers()


class Job:
    def __init__(self, stages: Iterable[Stage], locate: Locate, threads: int) -> None:
        self._launches: list[Launch] = []  # which keep alive what the tables point to
        self._tables: list[np.ndarray] = []
        plan: list[list[list[Call]]] = []  # stages of chunks of calls
        for stage in stages:
            if len(stage) > 1:
                plan.append([self._calls(branch, locate, 1) for branch in stage])
            elif len(calls := self._calls(stage[0], locate, threads)) > 1 and threads > 1:
                plan.append([[call] for call in calls])
            elif plan and len(plan[-1]) == 1:  # small kernels in a row are one chunk
                plan[-1][0] += calls
            else:
                plan.append([calls])
        self.threads = min(threads, max(map(len, plan)))
        rows = [[self._table([*map(self._chunk, chunks)]), len(chunks)] for chunks in plan]
        self._address = self._table([0, self._table(rows), len(rows), 0, 0, self.threads])
        self._header = self._tables[-1]
        self._bases = np.zeros(0, np.int64)
        self._runs = 0

    def run(self, addresses: list[int], scratch: int, in_use: object) -> None:
        """If an interrupt ends this call before its workers, what is `in_use` stays alive."""
        if not len(self._bases):
            self._bases = np.zeros(len(addresses), np.int64)
            self._header[3] = self._bases.ctypes.data
        self._bases[:], self._header[4], self._in_use = addresses, scratch, in_use
        self._runs += 1
        _WORKERS.run(self._address, self._runs, self.threads, self)
        self._in_use = None

    def run_series(self, addresses: list[list[int]], scratch: int) -> None:
        """Runs on each row of `addresses` in turn, in one call and on this thread alone."""
        bases, first = np.array(addresses, np.int64), self._runs + 1
        self._runs += len(bases)
        self._bases, self._header[4] = self._bases[:0], scratch  # so `run` sets the header again
        series()(self._address, first, bases.ctypes.data, bases.strides[0], len(bases))

    def _calls(self, instructions: list[Instruction], locate: Locate, threads: int) -> list[Call]:
        calls = []
        for instruction in instructions:
            self._launches.append(launch := _launch(instruction, threads))
            words = [word for view in launch.views for word in locate(view)]
            words += [x.ctypes.data if isinstance(x, np.ndarray) else x for x in launch.parameters]
            start = jit.address(launch.kernel), self._table(words)
            calls += [[*start, *ranges] for ranges in launch.chunks]
        return calls

    def _chunk(self, calls: list[Call]) -> list[int]:
        return [0, 0, self._table(calls), len(calls), *[0] * (CHUNK_WORDS - 4)]

    def _table(self, rows: Any) -> int:
        self._tables.append(table := np.array(rows, np.int64))
        return int(table.ctypes.data)


def _launch(instruction: Instruction, threads: int) -> Launch:
    if isinstance(instruction, Product):
        return matmul_plan.launch(instruction, jit.processor(), threads)
    assert isinstance(instruction, Loop)
    return loop_plan.launch(instruction, jit.processor(), threads)
