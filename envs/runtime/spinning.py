"""Waiting for a message that is about to come, without going to sleep."""

from collections.abc import Callable
from time import perf_counter as clock

_SPIN = 5e-4  # seconds
_MAX_REST = 255  # waits


class Spinner:
    """Waking a sleeping process takes about as long as it waits between two ticks, so this polls.

    On a busy machine, that may keep the sender from its core. So each time that no message comes,
    it leaves out twice as many of the next waits.
    """

    def __init__(self, has_message: Callable[[], object]) -> None:
        self._has_message = has_message
        self._rest = 0  # waits to leave out, after the next that fails
        self._resting = 0

    def wait(self) -> None:
        """Call this before a read that blocks. It may return before the message has come."""
        if self._resting:
            self._resting -= 1
        elif not self._has_message():
            deadline = clock() + _SPIN
            while not self._has_message():
                if clock() > deadline:
                    self._resting, self._rest = self._rest, min(2 * self._rest + 1, _MAX_REST)
                    return
            self._rest //= 2
