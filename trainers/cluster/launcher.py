"""Whole runs in parallel, each in a process of its own, on this machine or on Ray."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import loky

from ..checkpoint.run_folder import RunFolder
from ..contract import BackgroundCall
from ..experience.memory_limit import SEEDS_AT_ONCE
from ..signals import StopRequest

Job = Callable[[Path], object]  # trains in a folder, or resumes what is there
Outcome = dict[str, Any] | BaseException  # a run's summary, or what ended it


class RunningJob(Protocol):
    def lines(self) -> list[str]: ...
    def done(self) -> bool: ...
    def result(self) -> Any: ...
    def stop(self) -> None: ...


def print_line(folder: RunFolder, line: str, name: str | None = None) -> None:
    with contextlib.suppress(OSError):  # the terminal may have closed
        print(f"{name or folder.path.name}: {line}", file=sys.stderr, flush=True)


class Launcher:
    def __init__(self, launch: Callable[[Job, RunFolder], RunningJob], capacity: int) -> None:
        self._launch, self.capacity = launch, capacity
        self.running: dict[RunFolder, RunningJob] = {}
        self.signal = StopRequest()

    def run(
        self,
        jobs: Iterable[tuple[RunFolder, Job]],
        on_end: Callable[[RunFolder, Outcome], None],
        on_line: Callable[[RunFolder, str], None] = print_line,
    ) -> None:
        """Take each job once there is room for it. A job that fails does not stop the others.

        A signal, or an error in a hook, stops all of them and waits until they have saved.
        """
        waiting = iter(jobs)
        with self.signal.listening():
            try:
                while self._fill(waiting):
                    self._poll(on_end, on_line, stop=self.signal.requested)
            finally:
                while self.running:
                    self._poll(lambda *_: None, lambda *_: None, stop=True)

    def _fill(self, waiting: Iterator[tuple[RunFolder, Job]]) -> bool:
        """Start as many jobs as fit, and return whether any is running."""
        while len(self.running) < self.capacity and not self.signal.requested:
            if not (taken := next(waiting, None)):
                break
            folder, job = taken
            self.running[folder] = self._launch(job, folder)
        return bool(self.running)

    def _poll(
        self,
        on_end: Callable[[RunFolder, Outcome], None],
        on_line: Callable[[RunFolder, str], None],
        stop: bool,
    ) -> None:
        time.sleep(0.05)
        for folder, job in [*self.running.items()]:
            if stop:
                job.stop()
            done = job.done()  # before the lines are read, so that none is left behind
            for line in job.lines():
                on_line(folder, line)
            if done:
                del self.running[folder]
                on_end(folder, _outcome(job))


@contextlib.contextmanager
def opened(ray: str | None, device: str, at_most: int, per_core: int) -> Iterator[Launcher]:
    """Yield a launcher of up to `per_core` runs for each core, and `at_most` in all."""
    if not ray:
        cores = loky.cpu_count()
        count = min(at_most, per_core * cores)
        limits = {"LOKY_MAX_CPU_COUNT": str(max(cores // count, 1)), SEEDS_AT_ONCE: str(count)}
        yield Launcher(lambda job, folder: BackgroundCall(partial(job, folder.path), limits), count)
        return
    from .connection import connected

    with connected(ray) as environ:
        from .job import RayJob, places

        gpu = device.startswith("cuda")
        # Ray itself queues what does not fit, and a cluster may grow to meet that demand.
        count = min(at_most, places(gpu)) if per_core == 1 else at_most
        yield Launcher(partial(RayJob, environ=environ, gpu=gpu), count)


def _outcome(job: RunningJob) -> Outcome:
    try:
        return dict(job.result())
    except (Exception, KeyboardInterrupt) as error:
        return error
