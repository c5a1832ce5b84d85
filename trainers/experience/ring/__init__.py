"""The ring buffer beneath replay: a tape of fixed capacity."""

import math

import numpy as np

from ...contract import Spec, Step, UserError
from ...state_keys import state_keys
from ..tape import NOWHERE, Tape, grown
from .frames import FrameStore, stack_depth

_ROWS_TO_MEASURE = 128  # for each agent, since its first row has none to share frames with


class Ring(Tape):
    """The oldest rows are overwritten first, so `next`, which points to a newer row, stays valid.

    `masks` and `costs` have no rows until the environment gives some. The column of a sensor with
    stacked images is a `FrameStore`.
    """

    COLUMNS = (*Tape.COLUMNS, "costs", "previous")
    STATE = state_keys("written", "costs", "previous")

    def __init__(
        self, spec: Spec, choices: int, memory: int, capacity: int, links_back: bool = False
    ) -> None:
        """Only if it `links_back` does it store `previous`, which `backward` follows."""
        super().__init__(spec, choices, memory)
        self._capacity, self._links_back = capacity, links_back
        self._branches = spec.branches
        for index, sensor in enumerate(spec.observations.values()):
            if stack_depth(sensor) > 1:
                self.observations[index] = FrameStore(sensor, capacity)
        self.written = 0  # rows, including those that have been overwritten
        self.costs = np.empty(0, np.float32)
        self.next = np.empty(0, np.int32)
        self.previous = np.empty(0, np.int32)

    @staticmethod
    def row_bytes(spec: Spec, choices: int, memory: int, links_back: bool = False) -> int:
        """An upper bound on the size of one row, with its stacks whole."""
        sensors = spec.observations.values()
        observed = sum(math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in sensors)
        return observed + sum(spec.branches) + 4 * (choices + memory + links_back + 3) + 1

    def saved_bytes(self) -> int:
        """By how much a row is smaller than `row_bytes`, because stacks share their frames."""
        measured = self.size >= _ROWS_TO_MEASURE * max(len(self.latest), 1)
        stores = (column for column in self.observations if not isinstance(column, np.ndarray))
        return sum(store.saved_bytes(measured) for store in stores)

    @property
    def reserved_rows(self) -> dict[str, int]:
        """Stored columns are restored at full capacity, because growing them takes a copy."""
        return dict.fromkeys({"observations", *self.COLUMNS} - {"next"}, self._capacity)

    def newest(self, count: int) -> np.ndarray:
        return np.arange(self.written - min(count, self.size), self.written) % self._capacity

    def write_index(self, rows: np.ndarray) -> np.ndarray:
        """How many rows had been written before each."""
        newest = self.written - 1
        return np.asarray(newest - (newest - rows) % max(self.size, 1))

    def write(self, step: Step, rewards: np.ndarray, memory: np.ndarray | None) -> np.ndarray:
        """Add the step's rows. Returns the older rows that they are the outcomes of."""
        count, start = len(step.slots), self.written % self._capacity
        if 2 * count > self._capacity:
            raise UserError(
                f"The replay holds {self._capacity:,} rows, and one step brings {count:,}. "
                "Raise buffer_size well above twice that."
            )
        if len(self.next) < self._capacity:
            self._allocate()
        self.written += count
        self.size = min(self.written, self._capacity)
        wraps = start + count > self._capacity
        rows = self.newest(count) if wraps else np.arange(start, start + count)
        place = rows if wraps else slice(start, start + count)  # a slice is quicker to write to
        if self.written > self._capacity:
            # An agent that has not reported for a whole turn of the ring loses its last decision.
            self.latest[(self.latest - start) % self._capacity < count] = NOWHERE
            self.decisions -= int(np.count_nonzero(self.next[place] != NOWHERE))

        for column, values in zip(self.observations, step.observations.values(), strict=True):
            if isinstance(column, np.ndarray):
                column[place] = values
            else:
                latest = grown(self.latest, int(step.slots.max(initial=0)) + 1, NOWHERE)
                column.write(rows, values, latest[step.slots])
        self.rewards[place], self.next[place], self.terminal[place] = rewards, NOWHERE, False
        if memory is not None:
            self.memory[place] = memory
        self._write_optional(rows, step)
        completed = self._link_step(step, rows)
        if self._links_back:
            self.previous[place] = NOWHERE
            self.previous[self.next[completed]] = completed
        return completed

    def forward(self, rows: np.ndarray, steps: int) -> np.ndarray:
        """`rows` and their successors, [steps + 1, N]. A trajectory's last row is repeated."""
        path = [rows]
        for _ in range(steps):
            later = self.next[rows]
            path.append(rows := np.where(later == NOWHERE, rows, later))
        return np.array(path)

    def backward(self, rows: np.ndarray, steps: int) -> np.ndarray:
        """As `forward`, with their predecessors."""
        path = [rows]
        for _ in range(steps):
            earlier = self.previous[rows]  # which may have been overwritten
            is_valid = (earlier != NOWHERE) & (self.next[earlier] == rows)
            path.append(rows := np.where(is_valid, earlier, rows))
        return np.array(path)

    def _write_optional(self, rows: np.ndarray, step: Step) -> None:
        if step.masks is not None:
            if not len(self.masks):
                self.masks = np.ones((self._capacity, sum(self._branches)), bool)
            self.masks[rows] = step.masks
            if endings := len(step.terminated):
                final = step.masks[:endings]
                self.masks[rows[:endings]] = unmask_empty_branches(final, self._branches)
        elif len(self.masks):
            self.masks[rows] = True
        if step.costs is not None and not len(self.costs):
            self.costs = np.zeros(self._capacity, np.float32)
        if len(self.costs):
            self.costs[rows] = 0 if step.costs is None else step.costs

    def _allocate(self) -> None:
        """Grow the columns in use to full capacity, on the first write and after a resume."""
        self.observations = [
            grown(column, self._capacity) if isinstance(column, np.ndarray) else column
            for column in self.observations
        ]
        in_use = {"masks": len(self.masks), "costs": len(self.costs)}
        in_use["previous"] = self._links_back
        for name in self.COLUMNS:
            if in_use.get(name, True):
                setattr(self, name, grown(getattr(self, name), self._capacity))
        self.next[self.size :] = NOWHERE


def unmask_empty_branches(masks: np.ndarray, branches: tuple[int, ...]) -> np.ndarray:
    """A final state may mask a whole branch. This unmasks it, so that the state has a value."""
    if not branches:
        return masks
    any_allowed = np.logical_or.reduceat(masks, np.cumsum([0, *branches[:-1]]), axis=1)
    return np.asarray(masks | np.repeat(~any_allowed, branches, axis=1))
