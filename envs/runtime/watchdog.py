"""Detecting a call that hangs or exits, and reporting where it did."""

import sys
import threading
import traceback
from collections.abc import Callable
from traceback import FrameSummary
from types import TracebackType

from ..errors import UserError, warn
from . import system

WARN_AFTER = 30.0  # seconds
DEFAULT_TIMEOUT = 600.0
_PARSERS = ("argparse.py", "optparse.py")
_NO_FLAGS = "It gets no command line. Give its flags defaults, or pass them with env_kwargs."
_NO_EXIT = "Take that out. To end an episode, return terminated or truncated from step()."

Locate = Callable[[list[FrameSummary]], str]


class NoAnswer(UserError):
    """A call has taken longer than its timeout."""


class _Timeout(BaseException):
    """Not an Exception, since the code that hangs may be a loop that retries on any Exception."""


class Watchdog:
    """A context manager that turns a hang or a `sys.exit` into a UserError.

    It reads no clock in a call. `locate` describes where a stack is, as the end of a sentence.
    """

    def __init__(self, name: str, timeout: float | None, locate: Locate = lambda _: "") -> None:
        self._name, self._timeout, self._locate = name, timeout or DEFAULT_TIMEOUT, locate
        self._calls = 0
        self._caller: int | None = None  # the thread that is in a call
        self._closed = threading.Event()
        system.allow_raising()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def __enter__(self) -> None:
        self._calls += 1
        self._caller = threading.get_ident()

    def __exit__(self, _: object, error: object, trace: TracebackType | None) -> None:
        self._caller = None
        if isinstance(error, _Timeout):
            raise NoAnswer(
                f"{self._name} gave no answer in {self._timeout:g} s"
                f"{self._locate(traceback.extract_tb(trace))}. If it is only slow, raise timeout."
            ) from None
        if isinstance(error, SystemExit):
            frames = traceback.extract_tb(trace)
            status = "" if error.code is None else repr(error.code)
            fix = _NO_FLAGS if frames[-1].filename.endswith(_PARSERS) else _NO_EXIT
            where = self._locate(frames)
            raise UserError(f"{self._name} called sys.exit({status}){where}. {fix}") from error

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        # Polls are counted instead of timed, so a machine that slept does not wake to a timeout.
        interval, call, waited, warned = min(self._timeout / 4, 1.0), 0, 0.0, False
        while not self._closed.wait(interval):
            if (caller := self._caller) is None or call != self._calls:
                call, waited = self._calls, 0.0
                continue
            waited += interval
            if waited >= self._timeout:
                system.raise_in(caller, _Timeout)
                waited = 0.0
            elif waited >= WARN_AFTER and not warned:
                warned, stack = True, traceback.extract_stack(sys._current_frames().get(caller))
                if where := self._locate(stack):
                    warn(f"Still waiting for {self._name}{where}.")
