"""Who was beside an agent when it reported: the rows of the others in its group."""

from typing import NamedTuple, Self

import numpy as np

from ..contract import Step
from ..state_keys import state_keys
from .tape import NOWHERE


class Members(NamedTuple):
    """Rows of a tape, and the group of each. Group 0 is none."""

    rows: np.ndarray
    groups: np.ndarray

    def spans(self, others: Self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows here, by group. For each of the `others`, its group's start and size."""
        order = np.argsort(self.groups, kind="stable")
        groups = self.groups[order]
        first = groups.searchsorted(others.groups)
        counts = (groups.searchsorted(others.groups, "right") - first) * (others.groups != 0)
        return self.rows[order], first, counts

    def beside(self, others: Self) -> np.ndarray:
        """For each of the `others`, the rows here of its group, [others, most] with padding."""
        rows, first, counts = self.spans(others)
        seats = np.arange(counts.max(initial=0))
        found = rows.take(first[:, None] + seats, mode="clip")
        return np.where(seats < counts[:, None], found, NOWHERE)


class GroupSnapshot(NamedTuple):
    """One behavior's agents after a tick, from which each new row's mates are found."""

    ended: Members  # the tick's rows that end an episode
    waiting: Members  # its other rows
    playing: Members  # the latest row of each agent in play
    # What an episode that ends leaves behind: those cut short with it, and those who play on.
    remaining: Members

    def meetings(self, other: Self) -> list[tuple[Members, Members]]:
        """The tick's rows, with the rows of `other` that their mates are among."""
        pairs = (self.ended, other.remaining), (self.waiting, other.playing)
        return [(own, theirs) for own, theirs in pairs if len(own.rows)]

    def mates_in(self, other: Self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The tick's rows, with the rows of `other` that were beside each."""
        found = []
        for own, theirs in self.meetings(other):
            mates = theirs.beside(own)
            if other is self:
                mates = _packed(np.where(mates == own.rows[:, None], NOWHERE, mates))
            found.append((own.rows, mates))
        return found


class GroupMembership:
    """The group of each slot's agent. An ending need not name it, as the agent may have left."""

    STATE = state_keys("groups")

    def __init__(self) -> None:
        self.groups = np.zeros(0, np.int64)

    def note(
        self, step: Step, rows: np.ndarray, before: np.ndarray, latest: np.ndarray
    ) -> GroupSnapshot:
        """Who is there, once the step is `rows` of a tape whose `latest` was `before`."""
        count = len(step.terminated)
        ended, waiting = step.slots[:count], step.slots[count:]
        self.groups = grown(self.groups, len(latest))
        leaving = Members(rows[:count], self.groups[ended])
        self.groups[waiting] = 0 if step.groups is None else step.groups[count:]
        goes_on = grown(before != NOWHERE, len(latest)) & (latest != NOWHERE)
        goes_on[ended] = False  # though its slot may have begun another episode
        stay, cut = np.flatnonzero(goes_on), ~step.terminated
        remaining = Members(
            np.concatenate([leaving.rows[cut], latest[stay]]),
            np.concatenate([leaving.groups[cut], self.groups[stay]]),
        )
        arrived = Members(rows[count:], self.groups[waiting])
        return GroupSnapshot(leaving, arrived, self.playing(latest), remaining)

    def playing(self, latest: np.ndarray) -> Members:
        slots = np.flatnonzero(latest != NOWHERE)
        return Members(latest[slots], self.groups[slots])

    def silent(self, latest: np.ndarray) -> GroupSnapshot:
        """After a tick on which none of them reported."""
        playing, nobody = self.playing(latest), Members(latest[:0], latest[:0])
        return GroupSnapshot(nobody, nobody, playing, playing)


class Links:
    """For each row of a tape, its mates. The table is as wide as the most that any has had."""

    STATE = state_keys("table")

    def __init__(self) -> None:
        self.table = np.zeros((0, 0), np.int64)

    def write(self, rows: np.ndarray, mates: np.ndarray) -> None:
        longer = max(rows.max() + 1 - len(self.table), 0)
        wider = max(mates.shape[1] - self.table.shape[1], 0)
        if longer or wider:
            room = (0, longer and longer + len(self.table) // 4), (0, wider)
            self.table = np.pad(self.table, room, constant_values=NOWHERE)
        self.table[rows] = NOWHERE
        self.table[rows, : mates.shape[1]] = mates


class GroupLists:
    """For each row of a tape, its group's rows, which hold the row itself unless it is terminal.

    A tick's members share one list, so memory does not grow with the square of a group's size.
    """

    STATE = state_keys("size", "members", "first", "counts")

    def __init__(self) -> None:
        self.size = 0  # of `members`, less its room to grow
        self.members = np.zeros(0, np.int64)
        self.first = np.zeros(0, np.int64)  # by row: where its list starts in `members`
        self.counts = np.zeros(0, np.int64)  # by row

    def write(self, attendance: GroupSnapshot) -> None:
        for own, theirs in attendance.meetings(attendance):
            wanted = np.isin(theirs.groups, own.groups)
            members, first, counts = Members(*(it[wanted] for it in theirs)).spans(own)
            start, self.size, rows = self.size, self.size + len(members), own.rows.max() + 1
            if self.size > len(self.members):
                self.members = grown(self.members, 2 * self.size)
            if rows > len(self.first):
                self.first, self.counts = grown(self.first, 2 * rows), grown(self.counts, 2 * rows)
            self.members[start : self.size] = members
            self.first[own.rows], self.counts[own.rows] = start + first, counts


def grown(by_slot: np.ndarray, slots: int) -> np.ndarray:
    """With zeros for any newcomers."""
    return np.pad(by_slot, (0, slots - len(by_slot))) if slots > len(by_slot) else by_slot


def _packed(mates: np.ndarray) -> np.ndarray:
    """With the padding last, and no more of it than the fullest row needs."""
    return -np.sort(-mates)[:, : (mates != NOWHERE).sum(1).max()]
