"""Running code in a child process, and exchanging pickled messages with it.

`multiprocessing` would import the user's script again in every child, which needs a main guard
and loads torch each time. A child here is a fresh interpreter that imports only what it uses.
"""

import contextlib
import io
import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

from ..errors import UserError
from . import system
from .spinning import Spinner

Main = Callable[[IO[bytes], IO[bytes]], None]
EXIT_TIMEOUT = 5.0  # seconds that a worker gets to exit by itself
_SMALL_BYTES = 2**16
# Each worker has one core, so its libraries' thread pools would only slow the other workers.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

# Ctrl-C reaches the whole process group, and the parent decides what it means. A child learns
# that it should end when its pipe closes, which also happens if the parent is killed.
_BOOTSTRAP = f"""
import os, pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
requests = os.fdopen(os.dup(0), "rb")
sys.path[:], sys.argv[:] = pickle.load(requests)
from {__name__} import run_child
run_child(requests)
"""


class Subprocess:
    """A child that runs `main(requests, replies)` on its pipes. `options` are for `Popen`."""

    def __init__(self, main: Main, environ: Mapping[str, str], **options: Any) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environ},
            **options,
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout
        write(self.requests, (sys.path, sys.argv))
        write(self.requests, main)

    def close_requests(self) -> None:
        with contextlib.suppress(OSError):
            self.requests.close()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """numpy's own way to pickle a small array takes three times as long, at both ends."""
        is_small = type(value) is np.ndarray and 0 < value.nbytes <= _SMALL_BYTES
        if is_small and value.dtype.kind in "biuf" and value.flags.c_contiguous:
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.data))
        return NotImplemented


def write(pipe: IO[bytes], message: object) -> None:
    """Send one message. If the other process has gone, the next `read` reports that."""
    _Pickler(whole := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(message)
    with contextlib.suppress(OSError):
        pipe.write(whole.getvalue())
        pipe.flush()


def read(pipe: IO[bytes]) -> Any:
    """Return the next message, or raise EOFError if the other process has gone."""
    try:
        return pickle.load(pipe)
    except pickle.UnpicklingError:  # it died in the middle of a message
        raise EOFError from None


def run_child(requests: IO[bytes]) -> None:
    """Keep printing and `input()` away from the pipes, then run the child's main function."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    with contextlib.suppress(EOFError, OSError), replies:
        read(requests)(requests, replies)


class Worker(Subprocess):
    """Holds `build(*arguments)` in a child process. The first `receive` waits until it is built."""

    def __init__(
        self, build: Callable[..., object], *arguments: object, environ: Mapping[str, str] = {}
    ) -> None:
        super().__init__(_serve, environ)
        self._spinner = Spinner(system.readiness(self.replies))
        write(self.requests, (build, arguments, {}))

    def send(self, method: str, *arguments: object, **keywords: object) -> None:
        """Start a call of one of the object's methods."""
        write(self.requests, (method, arguments, keywords))

    def receive(self) -> Any:
        """Return the result of the oldest pending call, or raise its error."""
        self._spinner.wait()
        try:
            result, error = read(self.replies)
        except EOFError:
            raise UserError(
                f"A worker process ended with status {self.process.wait()}. "
                "Check its output above, and that the machine has memory to spare."
            ) from None
        if error is not None:
            raise error
        return result

    def disconnect(self) -> None:
        """Tell the worker to exit without waiting for it, so that several can exit in parallel."""
        self.close_requests()
        self.replies.close()

    def close(self, timeout: float = EXIT_TIMEOUT) -> None:
        """Tell the worker to exit, and kill it after `timeout` seconds."""
        self.disconnect()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        self.process.kill()
        self.process.wait()


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Build the object, answer calls until the parent disconnects, and then close the object."""
    system.leave_stopping_to_parent(EXIT_TIMEOUT)
    served: Any = None
    spinner = Spinner(system.readiness(requests))
    with contextlib.suppress(EOFError):
        while True:
            spinner.wait()
            call, arguments, keywords = read(requests)
            result: object = None
            error: Exception | None = None
            try:
                if served is None:
                    served = call(*arguments)
                else:
                    result = getattr(served, call)(*arguments, **keywords)
            except UserError as user_error:
                error = user_error
                if error.__cause__:  # which pickling drops, and --debug needs
                    error.add_note(f"In a worker process:\n{traceback.format_exc()}")
            except Exception:
                error = RuntimeError(f"In a worker process:\n{traceback.format_exc()}")
            write(replies, (result, error))
            if served is None:
                return
    if hasattr(served, "close"):
        served.close()
