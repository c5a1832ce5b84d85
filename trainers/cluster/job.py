"""A whole run on some node of a Ray cluster, with its folder kept up to date on this machine."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import ray

from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..contract import BackgroundCall, ProcessDied, UserError, warn
from ..reports.metrics_log import HISTORY
from .mirror import Files, Mirror, listing, write_files
from .remote import MAX_LOSSES, Remote, WorkerLost


def places(gpu: bool) -> int:
    """How many runs the cluster has room for at once. One may wait for a node to join."""
    resources = ray.cluster_resources()
    return max(int(min(resources.get(kind, 0) for kind in ("CPU", "GPU")[: 1 + gpu])), 1)


class RayJob:
    """Like a `BackgroundCall`. A run that is lost resumes elsewhere, from its last checkpoint."""

    def __init__(
        self,
        job: Callable[[Path], object],
        folder: RunFolder,
        environ: Mapping[str, str],
        gpu: bool,
    ) -> None:
        if gpu and not ray.cluster_resources().get("GPU"):
            raise UserError("No node of the Ray cluster has a GPU. Give --device cpu.")
        self._job, self._folder, self._environ, self._gpu = job, folder, environ, gpu
        self._lines: list[str] = []
        self._outcome: tuple[object, BaseException | None] | None = None
        self._stopping = self._has_started = False
        self._losses = 0
        self._lock = contextlib.ExitStack()
        if folder.path.exists():
            self._lock.enter_context(folder.locked())
        self._remote = self._launch()

    def lines(self) -> list[str]:
        lines, self._lines = self._lines, []
        return lines

    def done(self) -> bool:
        if self._outcome is None and self._remote.has_answered():
            try:
                self._handle(self._remote.receive())
            except WorkerLost as loss:
                self._recover(loss)
            except Exception as error:
                self._end((None, error))
        return self._outcome is not None

    def result(self) -> Any:
        assert self._outcome
        result, error = self._outcome
        if error:
            raise error
        return result

    def stop(self) -> None:
        self._stopping = True
        if not (self._has_started or self._outcome):  # it is still waiting for a CPU
            self._end((None, KeyboardInterrupt()))

    def _launch(self) -> Remote:
        path, self._mirror = self._folder.path, Mirror(self._folder.path)
        name = Path(path.parent.name, path.name)
        build = partial(_NodeRun, self._job, name, self._mirror.pack())
        self._has_started = False
        return Remote(build, self._environ, cpus=1, gpus=int(self._gpu))

    def _handle(self, report: tuple[list[str], Files, Any] | None) -> None:
        self._has_started = True
        lines, files, outcome = report or ([], {}, None)
        self._lines += lines
        if files and not self._folder.path.exists():
            path = self._folder.path
            Store(path.parent).create(path.name, lambda draft: write_files(files, draft.path))
            self._mirror.mark_synced(files)
            self._lock.enter_context(self._folder.locked())
        elif files:
            self._mirror.update(files)
            self._losses = 0
        if outcome:
            if outcome[1] is None:
                self._mirror.finish()
            self._end(outcome)
        else:
            self._remote.send("report", self._stopping)

    def _recover(self, loss: WorkerLost) -> None:
        self._losses += 1
        if self._stopping:
            self._end((None, KeyboardInterrupt()))
        elif self._losses >= MAX_LOSSES:
            problem = f"Its Ray worker was lost {MAX_LOSSES} times in a row. Ray says: {loss}"
            self._end((None, UserError(problem)))
        else:
            message = "%s was lost. It resumes from its last checkpoint, once a CPU is free."
            warn(message, self._folder.path.name)
            self._remote.close(gracefully=False)
            self._remote = self._launch()

    def _end(self, outcome: tuple[object, BaseException | None]) -> None:
        self._outcome = outcome
        self._remote.close()
        self._lock.close()


class _NodeRun:
    """The node's side. The run has a process of its own, so that this one is free to report."""

    def __init__(self, job: Callable[[Path], object], name: Path, files: Files) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="troupe-", ignore_cleanup_errors=True)
        self._path = Path(self._temporary.name) / name
        write_files(files, self._path)
        self._sent = listing(self._path)
        self._child = BackgroundCall(partial(job, self._path))

    def report(self, stop: bool) -> tuple[list[str], Files, Any]:
        """Return the run's new output, its changed files if it has saved, and any outcome."""
        if stop:
            self._child.stop()
        outcome: Any = None
        if self._child.done(wait=0.5):
            try:
                outcome = self._child.result(), None
            except ProcessDied:
                os._exit(1)  # so that this worker counts as lost
            except (Exception, KeyboardInterrupt) as error:
                outcome = None, error
        return self._child.lines(), self._changes(everything=bool(outcome)), outcome

    def close(self) -> None:
        self._temporary.cleanup()

    def _changes(self, everything: bool) -> Files:
        """The checkpoint is read first and written last, so it is never ahead of its rows."""
        last = RunFolder(Path()).checkpoint().as_posix()
        stamp = listing(self._path).get(last)
        if stamp is None or (stamp == self._sent.get(last) and not everything):
            return {}
        try:
            checkpoint = (self._path / last).read_bytes()
            current = listing(self._path)
            changed = [name for name in current if current[name] != self._sent.get(name)]
            changed.sort(key=lambda name: name == HISTORY)  # last, so that no table is ahead of it
            files = {name: (self._path / name).read_bytes() for name in changed if name != last}
        except FileNotFoundError:  # the run has saved again meanwhile
            return {}
        if current.get(last) != stamp:
            return {}
        removed, self._sent = self._sent.keys() - current.keys(), current
        return {**files, last: checkpoint, **dict.fromkeys(removed)}
