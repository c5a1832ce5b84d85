"""Handling the signals that stop a process: Ctrl-C, SIGTERM and SIGHUP."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from . import system


@contextmanager
def handling(handler: Callable[..., Any]) -> Iterator[None]:
    """Send the stop signals to `handler`. Outside the main thread, this does nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = system.stop_signals() if is_main else []
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old_handler in previous.items():
            signal.signal(number, old_handler or signal.SIG_DFL)


def interruptible() -> AbstractContextManager[None]:
    """Make every stop signal raise KeyboardInterrupt, even in a shell's background job."""
    return handling(signal.default_int_handler)
