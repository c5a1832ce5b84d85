"""The training score, which estimates the current policy's return from its latest episodes.

A plain mean of the last episodes to end favors short ones, since long ones are still in play. So
each episode is weighted as in survival analysis (Kaplan and Meier 1958), where open ones count too.
"""

import bisect
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from ...state_keys import state_keys
from .episodes import EpisodeResult
from .summary import TRAINING, TRUSTED_EPISODES, Scores

MIN_WINDOW = 10  # episodes
_RECENT = 0.05  # the last part of a run, whose episodes are all of about the current policy
_END_TIME = itemgetter(0)


class RecentEpisodes:
    """Its `clock` counts the steps that an agent in play has taken, on average."""

    STATE = state_keys("clock", "since", "ended")

    def __init__(self, capacity: int = 0) -> None:
        self._capacity = max(capacity, TRUSTED_EPISODES)
        self.clock = 0.0
        self.since = 0.0  # it holds every episode that ended after this time
        self.ended: list[tuple[Any, ...]] = []  # the time of each, and then its `EpisodeResult`
        self._watched: list[EpisodeResult] | None = None

    def watch(self) -> list[EpisodeResult]:
        """Return a list that gains every episode that ends from now on. The caller empties it."""
        self._watched = []
        return self._watched

    def add(self, episodes: Sequence[EpisodeResult], agents: int) -> None:
        if self._watched is not None:
            self._watched += episodes
        self.ended += [(self.clock, *episode) for episode in episodes]
        if len(self.ended) > 2 * (keep := max(self._capacity, agents)):
            self.since, self.ended = self._window(keep)

    def clear(self) -> None:
        """Forget the episodes so far, since the task has changed."""
        self.since, self.ended = self.clock, []

    def longest(self) -> int:
        return max((EpisodeResult(*row[1:]).length for row in self.ended), default=0)

    def scores(
        self, in_play: Sequence[EpisodeResult], count: int | None = None, own: bool = False
    ) -> Scores | None:
        """Score the last `count` episodes, or one for each agent `in_play` if that is more.

        By default, `count` is as many as are recent, from 10 to 100. `own` omits group rewards.
        """
        if not self.ended:
            return None
        if count is None:
            old = bisect.bisect(self.ended, (1 - _RECENT) * self.clock, key=_END_TIME)
            count = min(max(len(self.ended) - old, MIN_WINDOW), TRUSTED_EPISODES)
        since, rows = self._window(max(count, len(in_play)))
        episodes = [*(EpisodeResult(*row[1:]) for row in rows), *in_play]
        times = np.array([*map(_END_TIME, rows), *[self.clock] * len(in_play)])
        lengths = np.array([episode.length for episode in episodes])
        weights = survival_weights(np.clip(lengths - (times - since), 0, None), lengths, len(rows))
        kept = [episodes[index] for index in np.flatnonzero(weights)]
        if own:
            kept = [each._replace(total=each.total - each.group_total) for each in kept]
        return replace(Scores.of(kept, weights[weights > 0]), episodes=len(rows), source=TRAINING)

    def _window(self, count: int) -> tuple[float, list[tuple[Any, ...]]]:
        """A time, and the `count` episodes that ended after it. Ties are never split."""
        oldest = self.ended[max(len(self.ended) - count, 0)]
        first = bisect.bisect_left(self.ended, _END_TIME(oldest), key=_END_TIME)
        return _END_TIME(self.ended[first - 1]) if first else self.since, self.ended[first:]


def survival_weights(entries: np.ndarray, lengths: np.ndarray, ended: int) -> np.ndarray:
    """The probability of each episode, [N], by the product-limit estimator with late entry.

    An episode was watched from step `entries` to step `lengths`. The first `ended` have ended.
    What probability they leave goes to the open episodes that have outlived them all.
    """
    ages, index, deaths = np.unique(lengths[:ended], return_inverse=True, return_counts=True)
    entered = np.concatenate([np.minimum(entries[:ended], lengths[:ended] - 1), entries[ended:]])
    at_risk = np.sort(entered).searchsorted(ages) - np.sort(lengths).searchsorted(ages)
    survival = np.cumprod([1, *(1 - deaths / at_risk)])
    outlived = lengths[ended:] >= ages[-1]
    rest = outlived * survival[-1] / max(outlived.sum(), 1)
    return np.concatenate([(survival[:-1] / at_risk)[index], rest])
