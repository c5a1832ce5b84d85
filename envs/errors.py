"""Errors and warnings about problems that the user can fix."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_logger = logging.getLogger("troupe")
warn = _logger.warning


class UserError(Exception):
    """Its message names the cause and the fix. The command line prints it with no traceback."""


@contextmanager
def without_warnings() -> Iterator[None]:
    """Drop this thread's warnings, for work that repeats what has already given them."""
    thread = threading.get_ident()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    _logger.addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        _logger.removeFilter(is_from_elsewhere)
