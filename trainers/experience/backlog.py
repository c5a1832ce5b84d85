"""New experience that waits while an update samples from the buffer that it belongs in."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..contract import Step
from .buffer import Buffer
from .memory_limit import Footprint


class Backlog:
    """The part of a `Buffer` that is called on every tick. For the rest it must be `merged`."""

    def __init__(self, buffer: Buffer, frames_needed: int) -> None:
        self._buffer = buffer
        self._needed = self._round = frames_needed
        self._writes: list[Callable[[], None]] = []
        self.REPORT_EVERY = buffer.REPORT_EVERY

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        self._writes.append(partial(self._buffer.add, step, memory))
        self._needed -= len(step.slots)  # a row completes one transition at most

    def record(self, slots: np.ndarray, choices: np.ndarray) -> None:
        self._writes.append(partial(self._buffer.record, slots, choices))

    def abandon(self, slots: slice) -> None:
        self._writes.append(partial(self._buffer.abandon, slots))

    def frames_needed(self) -> int:
        """For a collector of whole rounds. After one it is `ready`, and so is merged."""
        self._needed = 0
        return self._round

    def ready(self) -> bool:
        """True no later than for the buffer, which then has the last word."""
        return self._needed <= 0

    def is_prefilling(self) -> bool:
        return False

    def footprint(self) -> Footprint:
        return self._buffer.footprint()

    def merged(self) -> Buffer:
        for write in self._writes:
            write()
        return self._buffer
