"""The threads that share a step's work. They soon sleep when idle, and take no core from others."""

import ctypes
import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from weakref import WeakKeyDictionary

from .kernels.runner import runner, worker

_NAP = 5e-5  # seconds
_SECONDS_A_STALL = 4e-3  # a run that naps more often than this has lost a core
# So has one that takes so much longer than its job's fastest, as when two threads share a core.
_SLOWDOWN, _NOISE, _FORGETTING = 1.5, 3e-4, 1.001
_MAX_REST = 256  # runs
_POOL = ThreadPoolExecutor(os.cpu_count(), "step")


class Workers(threading.local):
    """Each thread that calls steps has its own. It works alone while the other cores are busy.

    A thread that loses its core in the middle of a chunk stalls the rest for a whole time slice.
    Each time that happens, the caller works alone for twice as many runs. Results are the same.
    """

    def __init__(self) -> None:
        self._mailbox = ctypes.c_int64()
        self._posted = set[object]()  # the owners of jobs that a worker may still be reading
        self._awake: dict[int, Future[None]] = {}
        self._fastest = WeakKeyDictionary[object, float]()  # seconds, by the job's owner
        self._rest = 0.0  # runs alone, after the next stall
        self._resting = 0

    def run(self, job: int, run: int, threads: int, owner: object) -> None:
        if threads == 1 or self._resting:
            self._resting -= threads > 1
            _finish(job, run, 0)
            return
        self._wake(threads, owner)
        start = time.perf_counter()
        naps = _finish(job, run, ctypes.addressof(self._mailbox))
        seconds = time.perf_counter() - start
        fastest = self._fastest[owner] = min(
            seconds, _FORGETTING * self._fastest.get(owner, seconds)
        )
        if naps * _SECONDS_A_STALL > seconds or seconds > _SLOWDOWN * fastest + _NOISE:
            self._resting, self._rest = int(self._rest), min(2 * self._rest + 0.5, _MAX_REST)
        else:
            self._rest *= 0.9

    def _wake(self, threads: int, owner: object) -> None:
        self._awake = {thread: each for thread, each in self._awake.items() if not each.done()}
        if not self._awake:
            self._mailbox, self._posted = ctypes.c_int64(), set()
        self._posted.add(owner)
        for thread in range(1, threads):
            if thread not in self._awake:
                with suppress(RuntimeError):  # Python is exiting, or can start no more threads
                    self._awake[thread] = _POOL.submit(_work, self._mailbox, thread, self._posted)


def _finish(job: int, run: int, mailbox: int) -> int:
    """Returns how often it gave up waiting, and napped so that a stalled thread could go on."""
    naps = 0
    try:
        while not runner()(job, run, 0, mailbox):
            time.sleep(_NAP)
            naps += 1
    except KeyboardInterrupt:  # workers must not go on changing weights after the call has ended
        _finish(job, run, mailbox)
        raise
    return naps


def _work(mailbox: ctypes.c_int64, thread: int, _posted: object) -> None:
    while not worker()(ctypes.addressof(mailbox), thread):
        time.sleep(_NAP)
