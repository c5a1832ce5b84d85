"""Kernels that run with no return to Python, in the tables that `kernels.runner` reads."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .graph import TensorView
from .kernels import Launch, jit
from .kernels.runner import CHUNK_WORDS
from .threads import Workers

_WORKERS = Workers()


class Job:
    def __init__(
        self,
        launches: Iterable[Launch],
        locate: Callable[[TensorView], tuple[int, int]],
        threads: int,
    ) -> None:
        self._launches = [*launches]  # which keep alive what the tables point to
        self._tables: list[np.ndarray] = []
        stages: list[list[list[list[int]]]] = []  # of chunks, of calls, of words
        for kernel, views, parameters, ranges in self._launches:
            words = [word for view in views for word in locate(view)]
            words += [x.ctypes.data if isinstance(x, np.ndarray) else x for x in parameters]
            start = jit.address(kernel), self._table(words)
            calls = [[*start, *each] for each in ranges]
            if threads > 1 and len(calls) > 1:
                stages.append([[call] for call in calls])
            elif stages and len(stages[-1]) == 1:  # small kernels in a row are one chunk
                stages[-1][0] += calls
            else:
                stages.append([calls])
        self._threads = min(threads, max(map(len, stages)))
        rows = [[self._table([*map(self._chunk, chunks)]), len(chunks)] for chunks in stages]
        self._address = self._table([0, self._table(rows), len(rows), 0, 0, self._threads])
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
        _WORKERS.run(self._address, self._runs, self._threads, self)
        self._in_use = None

    def _chunk(self, calls: list[list[int]]) -> list[int]:
        return [0, 0, self._table(calls), len(calls), *[0] * (CHUNK_WORDS - 4)]

    def _table(self, rows: Any) -> int:
        self._tables.append(table := np.array(rows, np.int64))
        return int(table.ctypes.data)
