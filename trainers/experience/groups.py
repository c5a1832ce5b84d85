"""Finding the rows of an agent's teammates, as they were when the agent reported."""

from typing import NamedTuple, Self

import numpy as np

from ..contract import Step
from ..state_keys import state_keys
from .tape import NOWHERE, grown


class Members(NamedTuple):
    """Rows of a tape, and the group of each. Group 0 means that it has none."""

    rows: np.ndarray
    groups: np.ndarray

    def spans(self, others: Self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """These rows sorted by group, and the start and size there of each other's group."""
        order = np.argsort(self.groups, kind="stable")
        groups = self.groups[order]
        first = groups.searchsorted(others.groups)
        counts = (groups.searchsorted(others.groups, "right") - first) * (others.groups != 0)
        return self.rows[order], first, counts

    def grouped_with(self, others: Self) -> np.ndarray:
        """For each of the `others`, those of these rows that share its group, with padding."""
        rows, first, counts = self.spans(others)
        offsets = np.arange(counts.max(initial=0))
        found = rows.take(first[:, None] + offsets, mode="clip")
        return np.where(offsets < counts[:, None], found, NOWHERE)


class GroupSnapshot(NamedTuple):
    """One behavior's agents after a tick, from which each new row's teammates are found."""

    ended: Members  # the tick's rows that end an episode
    waiting: Members  # its other rows
    playing: Members  # the latest row of each active agent
    # The teammates of an ended row: the agents that were truncated with it, and those that go on.
    remaining: Members

    def candidates(self, other: Self) -> list[tuple[Members, Members]]:
        """The tick's rows, with the rows of `other` that their teammates are among."""
        pairs = (self.ended, other.remaining), (self.waiting, other.playing)
        return [(own, theirs) for own, theirs in pairs if len(own.rows)]

    def teammates_in(self, other: Self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The tick's rows, with the rows of `other` that are the teammates of each."""
        found = []
        for own, theirs in self.candidates(other):
            teammates = theirs.grouped_with(own)
            if other is self:
                teammates = _packed(np.where(teammates == own.rows[:, None], NOWHERE, teammates))
            found.append((own.rows, teammates))
        return found


class GroupMembership:
    """The group of each slot's agent. An ending need not name it, as the agent may have left."""

    STATE = state_keys("groups")

    def __init__(self) -> None:
        self.groups = np.zeros(0, np.int64)

    def update(
        self, step: Step, rows: np.ndarray, before: np.ndarray, latest: np.ndarray
    ) -> GroupSnapshot:
        """Update the groups. The step is `rows` of a tape whose `latest` was `before` it."""
        count = len(step.terminated)
        ended, waiting = step.slots[:count], step.slots[count:]
        self.groups = grown(self.groups, len(latest))
        leaving = Members(rows[:count], self.groups[ended])
        self.groups[waiting] = 0 if step.groups is None else step.groups[count:]
        continues = grown(before != NOWHERE, len(latest)) & (latest != NOWHERE)
        continues[ended] = False  # though its slot may have begun another episode
        staying, truncated = np.flatnonzero(continues), ~step.terminated
        remaining = Members(
            np.concatenate([leaving.rows[truncated], latest[staying]]),
            np.concatenate([leaving.groups[truncated], self.groups[staying]]),
        )
        arrived = Members(rows[count:], self.groups[waiting])
        return GroupSnapshot(leaving, arrived, self._active(latest), remaining)

    def idle_snapshot(self, latest: np.ndarray) -> GroupSnapshot:
        """The snapshot after a tick on which none of these agents reported."""
        active, nobody = self._active(latest), Members(latest[:0], latest[:0])
        return GroupSnapshot(nobody, nobody, active, active)

    def _active(self, latest: np.ndarray) -> Members:
        slots = np.flatnonzero(latest != NOWHERE)
        return Members(latest[slots], self.groups[slots])


class TeammateTable:
    """For each row of a tape, its teammates' rows, padded to the largest number so far."""

    STATE = state_keys("table")

    def __init__(self) -> None:
        self.table = np.zeros((0, 0), np.int64)

    def write(self, rows: np.ndarray, teammates: np.ndarray) -> None:
        longer = max(rows.max() + 1 - len(self.table), 0)
        wider = max(teammates.shape[1] - self.table.shape[1], 0)
        if longer or wider:
            padding = (0, longer + len(self.table) // 4 if longer else 0), (0, wider)
            self.table = np.pad(self.table, padding, constant_values=NOWHERE)
        self.table[rows] = NOWHERE
        self.table[rows, : teammates.shape[1]] = teammates


class GroupLists:
    """For each row of a tape, its group's rows, which hold the row itself unless it is terminal.

    A tick's members share one list, so memory does not grow with the square of a group's size.
    """

    STATE = state_keys("size", "members", "first", "counts")

    def __init__(self) -> None:
        self.size = 0  # of `members`, without its spare capacity
        self.members = np.zeros(0, np.int64)
        self.first = np.zeros(0, np.int64)  # by row: where its list starts in `members`
        self.counts = np.zeros(0, np.int64)  # by row

    def write(self, snapshot: GroupSnapshot) -> None:
        for own, theirs in snapshot.candidates(snapshot):
            wanted = np.isin(theirs.groups, own.groups)
            members, first, counts = Members(theirs.rows[wanted], theirs.groups[wanted]).spans(own)
            start, self.size, rows = self.size, self.size + len(members), own.rows.max() + 1
            if self.size > len(self.members):
                self.members = grown(self.members, 2 * self.size)
            if rows > len(self.first):
                self.first, self.counts = grown(self.first, 2 * rows), grown(self.counts, 2 * rows)
            self.members[start : self.size] = members
            self.first[own.rows], self.counts[own.rows] = start + first, counts


def _packed(teammates: np.ndarray) -> np.ndarray:
    """Moves the padding to the end of each row, and drops the columns that hold only padding."""
    return -np.sort(-teammates)[:, : (teammates != NOWHERE).sum(1).max()]
