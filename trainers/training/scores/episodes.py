"""Summing each agent's rewards into episode returns."""

import functools
from typing import NamedTuple

import numpy as np

from ...contract import Step
from ...experience.buffer import total_rewards
from ...state_keys import state_keys


class EpisodeResult(NamedTuple):
    slot: int
    total: float
    length: int
    terminated: bool
    group_total: float = 0.0  # the part of `total` that its group earned
    success: bool | None = None
    is_complete: bool = True  # False if it is still open


class EpisodeTracker:
    """The return and length so far of the episode in each slot."""

    STATE = state_keys("totals", "group_totals", "lengths")

    def __init__(self) -> None:
        self.totals = np.zeros(0)
        self.group_totals = np.zeros(0)
        self.lengths = np.zeros(0, np.int64)  # 0 where a slot is empty

    def add(self, step: Step) -> list[EpisodeResult]:
        """Count one step, and return the episodes that it ends."""
        endings, ended, rewards = len(step.terminated), [], total_rewards(step)
        group = step.group_rewards
        for row in range(endings):
            slot = int(step.slots[row])
            total = float(self.totals[slot] + rewards[row])
            group_total = float(self.group_totals[slot] + (0 if group is None else group[row]))
            length, terminated = int(self.lengths[slot]), bool(step.terminated[row])
            success = None if step.successes is None else bool(step.successes[row])
            ended.append(EpisodeResult(slot, total, length, terminated, group_total, success))
            self.totals[slot] = self.group_totals[slot] = self.lengths[slot] = 0
        if not endings and step.slots.tobytes() == _in_order(len(self.lengths)):  # a fast path
            self.lengths += 1
            self.totals += rewards
            if group is not None:
                self.group_totals += group
            return ended
        waiting = step.slots[endings:]
        try:
            self.lengths[waiting] += 1
        except IndexError:  # there are new slots
            padding = (0, waiting.max() + 1 - len(self.lengths))
            self.totals = np.pad(self.totals, padding)
            self.group_totals = np.pad(self.group_totals, padding)
            self.lengths = np.pad(self.lengths, padding)
            self.lengths[waiting] += 1
        self.totals[waiting] += rewards[endings:]
        if group is not None:
            self.group_totals[waiting] += group[endings:]
        return ended

    def open_episodes(self) -> list[EpisodeResult]:
        """Each episode in play, as far as it has come. Its last action has no outcome yet."""
        columns = self.totals.tolist(), self.lengths.tolist(), self.group_totals.tolist()
        return [
            EpisodeResult(slot, total, length - 1, False, group_total, is_complete=False)
            for slot, (total, length, group_total) in enumerate(zip(*columns, strict=True))
            if length
        ]

    def abandon(self, slots: slice) -> None:
        """Forget the episodes in `slots`, which will never end."""
        self.totals[slots] = self.group_totals[slots] = self.lengths[slots] = 0
        if not self.lengths.any():  # the next episodes may have fewer agents
            self.totals, self.lengths = self.totals[:0], self.lengths[:0]
            self.group_totals = self.group_totals[:0]


@functools.lru_cache(8)
def _in_order(slots: int) -> bytes:
    return np.arange(slots, dtype=np.int64).tobytes()
