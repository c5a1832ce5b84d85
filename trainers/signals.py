"""Ctrl-C, SIGTERM and a hang-up stop a run, but never in the middle of an update or a save."""

import _thread
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic as clock
from typing import Any


@contextmanager
def _handling(handler: Callable[..., Any]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # no other gets signals
        yield
        return
    stops = [signal.SIGINT, signal.SIGTERM]
    hang_up = getattr(signal, "SIGHUP", None)
    if hang_up and signal.getsignal(hang_up) != signal.SIG_IGN:  # as it is under nohup
        stops.append(hang_up)
    before = {it: signal.signal(it, handler) for it in stops}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)


@contextmanager
def interruptible() -> Iterator[None]:
    """Each of them raises KeyboardInterrupt, even in a job that was started in the background."""
    with _handling(signal.default_int_handler):
        yield


def unblock() -> None:
    """Ray starts its processes with SIGINT blocked, and theirs inherit that."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def interrupt() -> None:
    """From another thread, act as Ctrl-C does."""
    main = threading.main_thread().ident
    if hasattr(signal, "pthread_kill") and main:  # which also ends a sleep or a read
        signal.pthread_kill(main, signal.SIGINT)
    else:
        _thread.interrupt_main()


class Stop:
    """Holds signals back until the run is at a point that it can go on from.

    That is the next update's end or, after `patience` seconds, the next tick's. An environment
    that is still silent after `deadline` seconds is interrupted.
    """

    def __init__(self, patience: float = 0.0, deadline: float = 0.0) -> None:
        self._patience, self._deadline = patience, deadline
        self._asked: float | None = None  # when
        self._overdue = self._waiting = False
        self._alarm = threading.Timer(deadline, self._ring)
        self._alarm.daemon = True

    @property
    def asked(self) -> bool:
        return self._asked is not None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """A signal that no `check` has acted on takes effect at the end."""
        with _handling(self._hear):
            try:
                yield
            finally:
                self._alarm.cancel()
        if self.asked:
            raise KeyboardInterrupt

    def check(self, updated: bool) -> None:
        if self._asked is not None and (updated or clock() - self._asked >= self._patience):
            raise KeyboardInterrupt

    def __enter__(self) -> None:
        """While the run waits for its environment, and nothing of its own is half done."""
        self._waiting = True
        if self._overdue:
            self._give_up()

    def __exit__(self, *_: object) -> None:
        self._waiting = False

    def _hear(self, *_: object) -> None:
        if self._asked is None:
            self._asked, self._overdue = clock(), not self._deadline
            if self._deadline:
                self._alarm.start()
        if self._overdue and self._waiting:
            self._give_up()

    def _ring(self) -> None:
        self._overdue = True
        if self._waiting:
            interrupt()

    def _give_up(self) -> None:
        self._waiting = False
        raise KeyboardInterrupt
