"""The signals that stop a process: Ctrl-C, SIGTERM and a hang-up."""

import _thread
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def handling(handler: Callable[..., Any]) -> Iterator[None]:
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
    with handling(signal.default_int_handler):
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
