"""Ctrl-C, SIGTERM and a hang-up stop a run, but never in the middle of an update or a save."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold them back until the block is done."""
    received: list[int] = []
    with _handling(lambda number, _: received.append(number)):
        yield
    if received:
        raise KeyboardInterrupt
