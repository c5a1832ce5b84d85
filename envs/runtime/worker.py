"""An object that lives in a process of its own.

`multiprocessing` would import the user's script again in every worker, which needs a main guard
and loads torch each time. A worker here is a fresh interpreter that imports only what it uses.
"""

import contextlib
import io
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import UserError
from .system import leave_stopping_to_parent

PATIENCE = 5.0  # seconds for a worker to end by itself

# Ctrl-C reaches the whole process group. The parent decides what it means, and the worker ends
# when its pipe closes, which also happens if the parent is killed.
_START = f"""
import pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import serve
serve()
"""


class WorkerDied(UserError):
    """The process ended without an answer."""


class Worker:
    """Builds `build(*arguments)` in a new process. The first `receive` waits until it is built."""

    def __init__(
        self, build: Callable[..., object], *arguments: object, environ: Mapping[str, str] = {}
    ) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environ},
        )
        self._write(sys.path)
        self._write((build, arguments))

    def send(self, method: str, *arguments: object) -> None:
        """Start a call of one of the object's methods."""
        self._write((method, arguments))

    def receive(self) -> Any:
        """The result of the oldest unanswered call. Raises what that call raised."""
        assert self._process.stdout
        try:
            result, error = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise WorkerDied(
                f"A worker process ended with status {self._process.wait()}. "
                "Check its output above, and that the machine has memory to spare."
            ) from None
        if error is not None:
            raise error
        return result

    def hang_up(self) -> None:
        """Tell the worker to end, and do not wait for it. Several can then end side by side."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._process.stdout.close()

    def close(self, patience: float = PATIENCE) -> None:
        """End the worker, by force after `patience` seconds."""
        self.hang_up()
        try:
            self._process.wait(patience)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _write(self, message: object) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):  # `receive` reports a dead worker
            self._process.stdin.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._process.stdin.flush()


def serve() -> None:
    """The worker's side: answer calls until the parent goes, then close the object."""
    leave_stopping_to_parent(PATIENCE)
    replies = os.fdopen(os.dup(1), "wb")
    requests = sys.stdin.buffer
    # Whatever the object prints must stay out of the replies, and it must not read the requests.
    os.dup2(2, 1)
    sys.stdout, sys.stdin = sys.stderr, io.StringIO()
    served: Any = None
    with contextlib.suppress(EOFError, OSError), replies:
        while True:
            call, arguments = pickle.load(requests)
            result: object = None
            error: Exception | None = None
            try:
                if served is None:
                    served = call(*arguments)
                else:
                    result = getattr(served, call)(*arguments)
            except UserError as problem:
                error = problem
            except Exception:
                error = RuntimeError(f"In a worker process:\n{traceback.format_exc()}")
            replies.write(pickle.dumps((result, error), pickle.HIGHEST_PROTOCOL))
            replies.flush()
            if served is None:
                return
    if hasattr(served, "close"):
        served.close()
