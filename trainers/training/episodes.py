"""Summing each agent's rewards into episode returns, and summarizing episodes as scores."""

import functools
import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..contract import Step
from ..experience.buffer import total_rewards
from ..state_keys import state_keys


class EpisodeResult(NamedTuple):
    slot: int
    total: float
    length: int
    terminated: bool
    group_total: float = 0.0  # the part of `total` that its group earned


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
            ended.append(EpisodeResult(slot, total, length, terminated, group_total))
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

    def abandon(self, slots: slice) -> None:
        """Forget the episodes in `slots`, which will never end."""
        self.totals[slots] = self.group_totals[slots] = self.lengths[slots] = 0
        if not self.lengths.any():  # the next episodes may have fewer agents
            self.totals, self.lengths = self.totals[:0], self.lengths[:0]
            self.group_totals = self.group_totals[:0]


def mean_or_none(values: Collection[float]) -> float | None:
    return statistics.fmean(values) if values else None


@functools.lru_cache(8)
def _in_order(slots: int) -> bytes:
    return np.arange(slots, dtype=np.int64).tobytes()


@dataclass(frozen=True)
class Scores:
    """How a policy did in a test."""

    episodes: int
    frames: int
    return_mean: float
    return_std: float
    return_min: float
    length_mean: float
    ended_early: float  # the fraction of episodes that ended before any time limit

    @classmethod
    def of(cls, *groups: Iterable[EpisodeResult]) -> Self:
        episodes = [episode for group in groups for episode in group]
        _, totals, lengths, terminated, _ = zip(*episodes, strict=True)
        return cls(
            episodes=len(episodes),
            frames=sum(lengths),
            return_mean=float(np.mean(totals)),
            return_std=float(np.std(totals)),
            return_min=min(totals),
            length_mean=statistics.fmean(lengths),
            ended_early=statistics.fmean(terminated),
        )

    def __str__(self) -> str:
        return (
            f"{self.episodes} episodes: return {self.return_mean:.2f} +- {self.return_std:.2f}, "
            f"worst {self.return_min:.2f}, length {self.length_mean:.1f}, "
            f"{self.ended_early:.0%} ended early"
        )
