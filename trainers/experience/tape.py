"""The tape: one row for each time that an agent reported, linked to that agent's next.

Agents in Unity decide on different ticks, so experience does not fit a [time, agent] grid.
"""

from typing import Any

import numpy as np

from ..contract import Spec, Step
from ..state_keys import state_keys

NOWHERE = -1


class Tape:
    """Columns of `size` rows. A row with a `next` is a decision whose outcome is known.

    The others hold an episode's last observation, or are the `latest` row of an agent in play.
    `rewards`, `terminal` and `memory` say how an agent arrived at a row, and `choices` how it left.
    """

    STATE = state_keys(
        "size",
        "decisions",
        "latest",
        "observations",
        "memory",
        "masks",
        "choices",
        "rewards",
        "terminal",
        "next",
    )

    def __init__(self, spec: Spec, choices: int, memory: int) -> None:
        """The widths of one agent's choices, and of its memory."""
        self.size = 0
        self.decisions = 0  # rows with a `next`
        self.latest = np.empty(0, np.int64)  # by slot
        self.observations = [
            np.empty((0, *it.shape), it.dtype) for it in spec.observations.values()
        ]
        self.memory = np.empty((0, memory), np.float32)
        self.masks = np.empty((0, sum(spec.branches)), bool)
        self.choices = np.empty((0, choices), np.float32)
        self.rewards = np.empty(0, np.float32)
        self.terminal = np.empty(0, bool)
        self.next = np.empty(0, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        """Without the rows that are only room to grow."""
        columns = ("memory", "masks", "choices", "rewards", "terminal", "next")
        return {
            **vars(self),
            **{name: getattr(self, name)[: self.size] for name in columns},
            "observations": [it[: self.size] for it in self.observations],
        }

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
        self._join(step, np.arange(start, stop))

    def record(self, slots: np.ndarray, choices: np.ndarray) -> None:
        """Note what the waiting agents chose."""
        self.choices[self.latest[slots]] = choices

    def chains(self) -> np.ndarray:
        """For each row, the last one that its links lead to. Each pass doubles the reach."""
        ends = np.where(
            self.next[: self.size] == NOWHERE, np.arange(self.size), self.next[: self.size]
        )
        while not np.array_equal(further := ends[ends], ends):
            ends = further
        return ends

    def abandon(self, slots: slice) -> None:
        """Cut short the episodes in `slots`, whose latest decisions will have no outcome."""
        self.latest[slots] = NOWHERE
        if (self.latest == NOWHERE).all():  # fewer agents may come
            self.latest = self.latest[:0]

    def clear(self) -> None:
        """Drop every row but the latest of each agent in play."""
        playing = np.flatnonzero(self.latest != NOWHERE)
        self._keep(self.latest[playing], capacity=len(self.next))
        self.latest[playing] = np.arange(len(playing))
        self.decisions = 0

    def _join(self, step: Step, rows: np.ndarray) -> None:
        """Put the step's new `rows` at the ends of their agents' chains."""
        # A slot may end one episode and begin another within a tick, so close episodes first.
        if endings := len(step.terminated):
            self.terminal[rows[:endings]] = step.terminated
            self._link(step.slots[:endings], rows[:endings])
            self.latest[step.slots[:endings]] = NOWHERE
        self._link(step.slots[endings:], rows[endings:])

    def _link(self, slots: np.ndarray, rows: np.ndarray) -> None:
        try:
            previous = self.latest[slots]
        except IndexError:
            newcomers = slots.max() + 1 - len(self.latest)
            self.latest = np.pad(self.latest, (0, newcomers), constant_values=NOWHERE)
            previous = self.latest[slots]
        continuing = previous != NOWHERE
        if 0 in continuing.tobytes():  # on most ticks no episode begins
            previous = previous[continuing]
            self.next[previous] = rows[continuing]
        else:
            self.next[previous] = rows
        self.decisions += len(previous)
        self.latest[slots] = rows

    def _keep(self, rows: np.ndarray, capacity: int) -> None:
        """Move `rows` to the front of new columns, and leave the rest blank."""

        def moved(column: np.ndarray, blank: int = 0) -> np.ndarray:
            new = np.zeros((capacity, *column.shape[1:]), column.dtype)
            if blank:
                new[:] = blank
            new[: len(rows)] = column[rows]
            return new

        self.observations = [moved(column) for column in self.observations]
        self.masks, self.next = moved(self.masks, True), moved(self.next, NOWHERE)
        self.choices, self.rewards = moved(self.choices), moved(self.rewards)
        self.terminal, self.memory = moved(self.terminal), moved(self.memory)
        self.size = len(rows)
