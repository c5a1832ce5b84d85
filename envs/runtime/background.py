"""A call that runs in a process of its own, while this one goes on.

`multiprocessing` would import the user's script again there, which needs a main guard.
"""

import contextlib
import io
import logging
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any

from ..errors import UserError
from .signals import interrupt, interruptible, unblock

_START = f"""
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from {__name__} import serve
serve()
"""


class ProcessDied(UserError):
    """The process ended without an answer."""


class BackgroundCall:
    """Starts `call`. When this process ends, however that comes, the call gets a Ctrl-C."""

    def __init__(self, call: Callable[[], object], environ: Mapping[str, str] = {}) -> None:
        request = pickle.dumps(sys.path) + pickle.dumps(pickle.dumps(call))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "PYTHONIOENCODING": "utf-8", **environ},
            start_new_session=True,  # a terminal's Ctrl-C is for this process to pass on
        )
        self._lines: SimpleQueue[str] = SimpleQueue()
        self._reply = b""
        self._stopped = threading.Event()
        self._exchange = threading.Thread(target=self._converse, args=(request,), daemon=True)
        self._exchange.start()

    def lines(self) -> list[str]:
        """What it has printed since the last call."""
        return [self._lines.get() for _ in range(self._lines.qsize())]

    def done(self, wait: float = 0.0) -> bool:
        self._exchange.join(wait)
        return not self._exchange.is_alive()

    def result(self) -> Any:
        """Once it is done, what the call returned. Raises what that raised."""
        if not self._reply:
            raise ProcessDied(
                f"Its process ended with status {self._process.returncode}. "
                "Code that it ran has crashed, or the machine is out of memory."
            )
        result, error = pickle.loads(self._reply)
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        """Interrupt the call, and do not wait for it."""
        self._stopped.set()

    def _converse(self, request: bytes) -> None:
        assert self._process.stdout
        listener = threading.Thread(target=self._listen, daemon=True)
        listener.start()
        threading.Thread(target=self._ask, args=(request,), daemon=True).start()
        with self._process.stdout as replies:
            reply = replies.read()
        self._reply = b"" if self._process.wait() else reply
        self._stopped.set()
        listener.join(1.0)  # a program that it started may hold the pipe open

    def _ask(self, request: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as requests:
            requests.write(request)
            requests.flush()
            self._stopped.wait()

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as output:
            for line in output:
                self._lines.put(line.decode(errors="replace").rstrip())


class _Tolerant(io.TextIOWrapper):
    """Once the parent is gone, printing fails. That must not get in the way of saving."""

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            super().flush()


def serve() -> None:
    """The child's side."""
    replies, requests = os.fdopen(os.dup(1), "wb"), os.dup(0)
    request = pickle.load(sys.stdin.buffer)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = io.FileIO(2, "w", closefd=False)
    sys.stdout = sys.stderr = _Tolerant(output, "utf-8", "replace", line_buffering=True)
    logging.basicConfig(format="%(message)s")
    result: object = None
    error: BaseException | None = None
    finished = threading.Event()

    def await_stop() -> None:
        os.read(requests, 1)
        if not finished.is_set():
            interrupt()

    unblock()
    try:
        with interruptible():
            call = pickle.loads(request)  # which imports what it needs
            threading.Thread(target=await_stop, daemon=True).start()
            result = call()
            finished.set()
    except (Exception, KeyboardInterrupt) as problem:
        finished.set()
        error = problem
        error.add_note(f"In a child process:\n{traceback.format_exc()}")
    except SystemExit as request_to_exit:
        finished.set()
        error = UserError(f"Some code called sys.exit({request_to_exit.code!r}). Take that out.")
    with contextlib.suppress(OSError), replies:
        replies.write(pickle.dumps((result, error)))
