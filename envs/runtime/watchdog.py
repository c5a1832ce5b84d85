"""Noticing code that never returns, and saying where it is."""

import logging
import sys
import threading
import traceback
from collections.abc import Callable
from traceback import FrameSummary
from types import TracebackType

from ..errors import UserError
from . import system

SECONDS_TO_NOTICE = 30.0
DEFAULT_TIMEOUT = 600.0

Describe = Callable[[list[FrameSummary]], str]


class _Overdue(BaseException):
    """No Exception, since the code that hangs may be a loop that retries on any."""


class Watchdog:
    """Around a call, turns a hang into a UserError. It costs the call no clock reading.

    `place` says where a stack is, as the end of a sentence.
    """

    def __init__(self, name: str, timeout: float | None, place: Describe = lambda _: "") -> None:
        self._name, self._timeout, self._place = name, timeout or DEFAULT_TIMEOUT, place
        self._calls = 0
        self._caller: int | None = None  # the thread that is in a call
        self._closed = threading.Event()
        system.allow_raising()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def __enter__(self) -> None:
        self._calls += 1
        self._caller = threading.get_ident()

    def __exit__(self, kind: type | None, _: object, trace: TracebackType | None) -> None:
        self._caller = None
        if kind is _Overdue:
            raise UserError(
                f"{self._name} gave no answer in {self._timeout:g} s"
                f"{self._place(traceback.extract_tb(trace))}. If it is only slow, raise timeout."
            ) from None

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        # Polls are counted, not timed, so a machine that slept does not wake to a time-out.
        interval, call, waited, noticed = min(self._timeout / 4, 1.0), 0, 0.0, False
        while not self._closed.wait(interval):
            if (caller := self._caller) is None or call != self._calls:
                call, waited = self._calls, 0.0
                continue
            waited += interval
            if waited >= self._timeout:
                system.raise_in(caller, _Overdue)
                waited = 0.0
            elif waited >= SECONDS_TO_NOTICE and not noticed:
                noticed, stack = True, traceback.extract_stack(sys._current_frames().get(caller))
                if place := self._place(stack):
                    logging.getLogger("troupe").warning(f"Still waiting for {self._name}{place}.")
