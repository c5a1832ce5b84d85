"""The threads that help with a step. They sleep between steps, and take no core from others."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_NAP = 5e-5  # seconds
_MAX_REST = 256  # runs
_POOL = ThreadPoolExecutor(os.cpu_count(), "step")


class Team:
    """Runs a step on several threads, or alone while other programs have the other cores.

    A thread that loses its core in the middle of a chunk stalls the rest for a whole time slice.
    Each time that happens, the caller works alone for twice as many runs. Results are the same.
    """

    def __init__(self) -> None:
        self._rest = 0.0  # runs alone, after the next stall
        self._resting = 0

    def run(self, work: Callable[[int, int, int], int], stages: int, threads: int) -> None:
        """`work(first stage, thread, threads)` returns the stage that it reached."""
        if self._resting:
            self._resting, threads = self._resting - 1, 1
        for thread in range(1, threads):
            _POOL.submit(work, 0, thread, threads)
        if (stage := work(0, 0, threads)) == stages:
            self._rest *= 0.9 if threads > 1 else 1
            return
        self._resting, self._rest = int(self._rest), min(2 * self._rest + 0.5, _MAX_REST)
        while stage < stages:
            time.sleep(_NAP)  # which lets the stalled thread have this core
            stage = work(stage, 0, threads)
