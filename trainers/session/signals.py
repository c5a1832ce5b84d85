"""Ctrl-C and SIGTERM stop a run, but never in the middle of an update or a save."""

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
    before = {it: signal.signal(it, handler) for it in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)


@contextmanager
def interruptible() -> Iterator[None]:
    """Either signal raises KeyboardInterrupt, even in a job that was started in the background."""
    with _handling(signal.default_int_handler):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold either signal back until the block is done."""
    received: list[int] = []
    with _handling(lambda number, _: received.append(number)):
        yield
    if received:
        raise KeyboardInterrupt
