"""Ctrl-C, SIGTERM and a hang-up stop a run, but never in the middle of an update or a save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic as clock
from typing import NoReturn

from .contract import handling, interrupt


class Terminated(KeyboardInterrupt):
    """SIGTERM or a hang-up. A run stops as it does on Ctrl-C, and then the process must end."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


def stoppable() -> AbstractContextManager[None]:
    """Make every stop signal raise KeyboardInterrupt, even in a shell's background job."""
    return handling(_raise_for)


def _raise_for(number: int, *_: object) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else Terminated(number)


class StopRequest:
    """Defers signals until the run reaches a state that it can resume from.

    That is the end of the next update or, after `patience` seconds, of the next tick. An
    environment that has not responded after `deadline` seconds is interrupted.
    """

    def __init__(self, patience: float = 0.0, deadline: float = 0.0) -> None:
        self._patience, self._deadline = patience, deadline
        self._requested_at: float | None = None
        self._signal: int = signal.SIGINT
        self._overdue = self._waiting = False
        self._timer = threading.Timer(deadline, self._on_deadline)
        self._timer.daemon = True

    @property
    def requested(self) -> bool:
        return self._requested_at is not None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """A signal that no `check` has acted on takes effect at the end."""
        with handling(self._on_signal):
            try:
                yield
            finally:
                self._timer.cancel()
        if self.requested:
            _raise_for(self._signal)

    def check(self, updated: bool) -> None:
        since = self._requested_at
        if since is not None and (updated or clock() - since >= self._patience):
            _raise_for(self._signal)

    def __enter__(self) -> None:
        """Enter while waiting for the environment, when it is safe to interrupt the run."""
        self._waiting = True
        if self._overdue:
            self._abort()

    def __exit__(self, *_: object) -> None:
        self._waiting = False

    def _on_signal(self, number: int, *_: object) -> None:
        if number != signal.SIGINT:
            self._signal = number
        if self._requested_at is None:
            self._requested_at, self._overdue = clock(), not self._deadline
            if self._deadline:
                self._timer.start()
        if self._overdue and self._waiting:
            self._abort()

    def _on_deadline(self) -> None:
        self._overdue = True
        if self._waiting:
            interrupt()

    def _abort(self) -> None:
        self._waiting = False
        _raise_for(self._signal)
