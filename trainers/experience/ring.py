"""A tape that wraps."""

import math
from typing import Any

import numpy as np

from ..contract import Spec, Step, UserError
from ..state_keys import state_keys
from .tape import NOWHERE, Tape

_COLUMNS = ("memory", "masks", "choices", "rewards", "costs", "terminal", "next", "previous")


class Ring(Tape):
    """The oldest rows are overwritten first, so a `next` link always holds, as it leads to a newer.

    `masks` and `costs` have no rows until the environment gives some.
    """

    STATE = state_keys("written", "costs", "previous")

    def __init__(self, spec: Spec, choices: int, memory: int, capacity: int) -> None:
        super().__init__(spec, choices, memory)
        self._capacity = capacity
        self._branches = spec.branches
        self.written = 0  # rows, ever
        self.costs = np.empty(0, np.float32)
        self.next = np.empty(0, np.int32)
        self.previous = np.empty(0, np.int32)  # kept only with a memory

    @staticmethod
    def row_bytes(spec: Spec, choices: int, memory: int) -> int:
        """At most."""
        sensors = spec.observations.values()
        seen = sum(math.prod(it.shape) * np.dtype(it.dtype).itemsize for it in sensors)
        return seen + sum(spec.branches) + 4 * (choices + memory + bool(memory) + 3) + 1

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {it: getattr(self, it)[: self.size] for it in _COLUMNS}

    @property
    def reserved_rows(self) -> dict[str, int]:
        """A stored column comes back at its full length, or growing it would take a copy."""
        return dict.fromkeys({"observations", *_COLUMNS} - {"next"}, self._capacity)

    def newest(self, count: int) -> np.ndarray:
        return np.arange(self.written - min(count, self.size), self.written) % self._capacity

    def serial(self, rows: np.ndarray) -> np.ndarray:
        """How many rows had been written before each."""
        newest = self.written - 1
        return np.asarray(newest - (newest - rows) % max(self.size, 1))

    def write(self, step: Step, rewards: np.ndarray, memory: np.ndarray | None) -> np.ndarray:
        """Add the step's rows. Returns the older rows whose outcome they are."""
        count, endings, start = len(step.slots), len(step.terminated), self.written % self._capacity
        if 2 * count > self._capacity:
            raise UserError(
                f"The replay holds {self._capacity:,} rows, and one step brings {count:,}. "
                "Raise buffer_size well above twice that."
            )
        if len(self.next) < self._capacity:
            self._make_room()
        self.written += count
        self.size = min(self.written, self._capacity)
        rows = self.newest(count)
        # An agent that has been silent for a whole turn of the ring loses its last decision.
        self.latest[(self.latest - start) % self._capacity < count] = NOWHERE
        self.decisions -= int(np.count_nonzero(self.next[rows] != NOWHERE))

        for column, values in zip(self.observations, step.observations.values(), strict=True):
            column[rows] = values
        self.rewards[rows], self.next[rows], self.terminal[rows] = rewards, NOWHERE, False
        if memory is not None:
            self.memory[rows], self.previous[rows] = memory, NOWHERE
        self._write_optional(rows, step)

        answered = self.latest[step.slots[step.slots < len(self.latest)]]
        answered = answered[answered != NOWHERE]
        if endings:  # a slot that ends and begins again is there twice
            answered = np.unique(answered)
        self._join(step, rows)
        if memory is not None:
            self.previous[self.next[answered]] = answered
        return answered

    def forward(self, rows: np.ndarray, steps: int) -> np.ndarray:
        """`rows` and those that follow, [steps + 1, N]. A chain that ends repeats its last."""
        path = [rows]
        for _ in range(steps):
            later = self.next[rows]
            path.append(rows := np.where(later == NOWHERE, rows, later))
        return np.array(path)

    def backward(self, rows: np.ndarray, steps: int) -> np.ndarray:
        """As `forward`, into the past."""
        path = [rows]
        for _ in range(steps):
            earlier = self.previous[rows]  # which may have been overwritten
            holds = (earlier != NOWHERE) & (self.next[earlier] == rows)
            path.append(rows := np.where(holds, earlier, rows))
        return np.array(path)

    def _write_optional(self, rows: np.ndarray, step: Step) -> None:
        if step.masks is not None:
            if not len(self.masks):
                self.masks = np.ones((self._capacity, sum(self._branches)), bool)
            self.masks[rows] = step.masks
            if endings := len(step.terminated):
                self.masks[rows[:endings]] = with_a_way_out(step.masks[:endings], self._branches)
        elif len(self.masks):
            self.masks[rows] = True
        costs = step.costs
        if costs is not None and not len(self.costs):
            self.costs = np.zeros(self._capacity, np.float32)
        if len(self.costs):
            self.costs[rows] = 0 if costs is None else costs

    def _make_room(self) -> None:
        """At first, and after a resume. Zeros take up no memory until they are written."""

        def whole(column: np.ndarray) -> np.ndarray:
            if len(column) == self._capacity:
                return column
            new = np.zeros((self._capacity, *column.shape[1:]), column.dtype)
            new[: len(column)] = column
            return new

        self.observations = [whole(column) for column in self.observations]
        idle = {it for it in ("masks", "costs") if not len(getattr(self, it))}
        for name in {*_COLUMNS} - idle - ({"previous"} if not self.memory.shape[1] else set()):
            setattr(self, name, whole(getattr(self, name)))
        self.next[self.size :] = NOWHERE


def with_a_way_out(masks: np.ndarray, branches: tuple[int, ...]) -> np.ndarray:
    """Where an episode ends, a branch may allow nothing. It then allows all, to have a value."""
    if not branches:
        return masks
    some = np.logical_or.reduceat(masks, np.cumsum([0, *branches[:-1]]), axis=1)
    return np.asarray(masks | np.repeat(~some, branches, axis=1))
