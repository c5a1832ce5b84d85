"""Ctrl-C, SIGTERM and a hang-up stop a run, but never in the middle of an update or a save."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic as clock

from .contract import handling, interrupt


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
        with handling(self._hear):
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
