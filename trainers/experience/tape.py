"""The tape: one row for each time that an agent reported, linked to that agent's next.

Agents in Unity decide on different ticks, so experience does not fit a [time, agent] grid.
"""

from typing import Any

import numpy as np

from ..contract import Spec, Step
from ..state_keys import state_keys

NOWHERE = -1  # in place of a row


class Tape:
    """Columns of `size` rows. A row with a `next` is a decision whose outcome is known.

    The others hold an episode's last observation, or are the `latest` row of an active agent.
    `rewards`, `terminal` and `memory` say how an agent arrived at a row, and `choices` how it left.
    """

    COLUMNS: tuple[str, ...] = ("memory", "masks", "choices", "rewards", "terminal", "next")
    STATE = state_keys("size", "decisions", "latest", "observations", *COLUMNS)

    def __init__(self, spec: Spec, choices: int, memory: int) -> None:
        """`choices` and `memory` are the widths of those columns."""
        self.size = 0
        self.decisions = 0  # rows with a `next`
        self.latest = np.empty(0, np.int64)  # by slot
        sensors = spec.observations.values()
        self.observations: list[Any] = [np.empty((0, *each.shape), each.dtype) for each in sensors]
        self.memory = np.empty((0, memory), np.float32)
        self.masks = np.empty((0, sum(spec.branches)), bool)
        self.choices = np.empty((0, choices), np.float32)
        self.rewards = np.empty(0, np.float32)
        self.terminal = np.empty(0, bool)
        self.next = np.empty(0, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the spare capacity."""
        columns = {name: getattr(self, name)[: self.size] for name in self.COLUMNS}
        observations = [
            column[: self.size] if isinstance(column, np.ndarray) else column
            for column in self.observations
        ]
        return {**vars(self), **columns, "observations": observations}

    def append(self, step: Step, rewards: np.ndarray, memory: np.ndarray | None) -> None:
        start, stop = self.size, self.size + len(step.slots)
        if stop > len(self.next):
            self._keep(np.arange(start), capacity=2 * stop)
        for column, values in zip(self.observations, step.observations.values(), strict=True):
            column[start:stop] = values
        if memory is not None:
            self.memory[start:stop] = memory
        if step.masks is not None:
            self.masks[start:stop] = step.masks
        self.rewards[start:stop] = rewards
        self.size = stop
        self._link_step(step, np.arange(start, stop))

    def record(self, slots: np.ndarray, choices: np.ndarray) -> None:
        """Store what the waiting agents chose."""
        self.choices[self.latest[slots]] = choices

    def chains(self) -> np.ndarray:
        """For each row, the last one that its links lead to. Each pass doubles the reach."""
        links = self.next[: self.size]
        ends = np.where(links == NOWHERE, np.arange(self.size), links)
        while not np.array_equal(further := ends[ends], ends):
            ends = further
        return ends

    def abandon(self, slots: slice) -> None:
        """Truncate the episodes in `slots`, whose latest decisions will have no outcome."""
        self.latest[slots] = NOWHERE
        if (self.latest == NOWHERE).all():  # the environment may come back with fewer agents
            self.latest = self.latest[:0]

    def clear(self) -> None:
        """Drop every row but the latest of each active agent."""
        active = np.flatnonzero(self.latest != NOWHERE)
        self._keep(self.latest[active], capacity=len(self.next))
        self.latest[active] = np.arange(len(active))
        self.decisions = 0

    def _link_step(self, step: Step, rows: np.ndarray) -> np.ndarray:
        """Append the step's `rows` to their agents' trajectories. Returns the rows before them."""
        if not (endings := len(step.terminated)):
            return self._link(step.slots, rows)
        # A slot may end one episode and begin another within a tick, so close episodes first.
        self.terminal[rows[:endings]] = step.terminated
        last = self._link(step.slots[:endings], rows[:endings])
        self.latest[step.slots[:endings]] = NOWHERE
        return np.concatenate([last, self._link(step.slots[endings:], rows[endings:])])

    def _link(self, slots: np.ndarray, rows: np.ndarray) -> np.ndarray:
        try:
            previous = self.latest[slots]
        except IndexError:
            self.latest = grown(self.latest, slots.max() + 1, NOWHERE)
            previous = self.latest[slots]
        continuing = previous != NOWHERE
        if 0 in continuing.tobytes():  # faster than all(), and on most ticks no episode begins
            previous = previous[continuing]
            self.next[previous] = rows[continuing]
        else:
            self.next[previous] = rows
        self.decisions += len(previous)
        self.latest[slots] = rows
        return np.asarray(previous)

    def _keep(self, rows: np.ndarray, capacity: int) -> None:
        """Move `rows` to the front of new columns, and leave the rest blank."""
        self.observations = [grown(column[rows], capacity) for column in self.observations]
        for name in self.COLUMNS:
            blank = {"masks": True, "next": NOWHERE}.get(name, 0)
            setattr(self, name, grown(getattr(self, name)[rows], capacity, blank))
        self.size = len(rows)


def grown(column: np.ndarray, rows: int, fill: float = 0) -> np.ndarray:
    """`column`, padded to at least so many rows. Zeros take no memory until they are written."""
    if rows <= len(column):
        return column
    padded = np.zeros((rows, *column.shape[1:]), column.dtype)
    padded[: len(column)] = column
    if fill:
        padded[len(column) :] = fill
    return padded
