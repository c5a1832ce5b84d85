"""One call that runs in a child process while this process carries on."""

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
from typing import IO, Any

from ..errors import UserError
from . import system, user_code
from .signals import interruptible
from .worker import Subprocess, read, write


class ProcessDied(UserError):
    """A background call's process ended without a result."""


class BackgroundCall:
    """Starts `call`. If this process ends first, for any reason, the call gets a Ctrl-C."""

    def __init__(self, call: Callable[[], object], environ: Mapping[str, str] = {}) -> None:
        request = user_code.dumps(call)
        environ = {"PYTHONIOENCODING": "utf-8", **environ}
        # In its own session the child misses a terminal's Ctrl-C, which this process passes on.
        self._child = Subprocess(_run, environ, stderr=subprocess.PIPE, start_new_session=True)
        self._lines: SimpleQueue[str] = SimpleQueue()
        self._reply = b""
        self._stopped = threading.Event()
        _start_thread(self._send, request)
        self._receiver = _start_thread(self._receive)

    def lines(self) -> list[str]:
        """Return the lines that the child has printed since the last call."""
        return [self._lines.get() for _ in range(self._lines.qsize())]

    def done(self, wait: float = 0.0) -> bool:
        self._receiver.join(wait)
        return not self._receiver.is_alive()

    def result(self) -> Any:
        """Once the call is done, return its result or raise its error."""
        if not self._reply or self._child.process.returncode:
            raise ProcessDied(
                f"Its process ended with status {self._child.process.returncode}. "
                "Code that it ran has crashed, or the machine is out of memory."
            )
        result, error = pickle.loads(self._reply)
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        """Interrupt the call without waiting for it."""
        self._stopped.set()

    def _send(self, request: bytes) -> None:
        write(self._child.requests, request)
        self._stopped.wait()
        self._child.close_requests()

    def _receive(self) -> None:
        output_reader = _start_thread(self._read_output)
        with contextlib.suppress(EOFError), self._child.replies as replies:
            self._reply = read(replies)
        self._child.process.wait()
        self._stopped.set()
        output_reader.join(1.0)  # a program that the child started may hold the pipe open

    def _read_output(self) -> None:
        assert self._child.process.stderr
        with self._child.process.stderr as output:
            for line in output:
                self._lines.put(line.decode(errors="replace").rstrip())


class _SafeOutput(io.TextIOWrapper):
    """Printing fails once the parent has gone, and that must not prevent saving a checkpoint."""

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            super().write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            super().flush()


def _run(requests: IO[bytes], replies: IO[bytes]) -> None:
    """Make the call in the child, and interrupt it if the parent closes `requests`."""
    output = io.FileIO(2, "w", closefd=False)
    sys.stdout = sys.stderr = _SafeOutput(output, "utf-8", "replace", line_buffering=True)
    logging.basicConfig(format="%(message)s")
    request = read(requests)
    result: object = None
    error: BaseException | None = None

    def interrupt_on_close() -> None:
        os.read(requests.fileno(), 1)
        system.interrupt()  # SIGINT is ignored again once the call has returned

    system.unblock_sigint()
    try:
        with interruptible():
            call = pickle.loads(request)
            _start_thread(interrupt_on_close)
            result = call()
    except (Exception, KeyboardInterrupt) as raised:
        error = raised
        error.add_note(f"In a child process:\n{traceback.format_exc()}")
    except SystemExit as raised:
        error = UserError(f"Some code called sys.exit({raised.code!r}). Take that out.")
    write(replies, user_code.dumps((result, error)))


def _start_thread(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
