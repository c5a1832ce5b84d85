"""An expert's episodes as a tape from disk, which is drawn from as replay is."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..settings import NetworkSettings, OffPolicy
from ..state_keys import state_keys
from .ring import Ring
from .sampler import Sampler
from .tape import NOWHERE

if TYPE_CHECKING:
    from ..batches import Transitions
    from ..demonstrations.episodes import Episode
    from ..policies.policy import Policy


class ExpertBuffer:
    """Its `choices` are actions, with continuous ones in [-1, 1]. Its rewards are all 0."""

    STATE = state_keys("random")

    def __init__(self, episodes: Sequence[Episode], policy: Policy, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self._policy = policy
        self._take(episodes)

    def __len__(self) -> int:
        return len(self._decided)

    @functools.cached_property
    def _ring(self) -> Ring:
        """Not made until it is read, since some episodes may be held out first."""
        return _ring_of(self._episodes, self._policy)

    def hold_out(self, share: float) -> ExpertBuffer | None:
        """Give up that share of its episodes, and at least one. Of a lone episode, its end."""
        episodes, random = self._episodes, np.random.default_rng(0)  # the same after a resume
        if not share or len(self) < 2:
            return None
        total = len(episodes) if len(episodes) > 1 else len(self)
        kept = total - min(max(round(share * total), 1), total - 1)
        if len(episodes) == 1:
            episodes, kept = [episodes[0].part(0, kept), episodes[0].part(kept, total)], 1
        else:
            episodes = [episodes[it] for it in random.permutation(total)]
        self._take(episodes[:kept])
        return ExpertBuffer(episodes[kept:], self._policy, seed=0)

    def draw(self, rows: int, gamma: float = 1.0, in_sequences: bool = False) -> Transitions:
        """For a memory, sequences start from nothing, and have a burn-in of their own length."""
        reading = _reading(self._policy.settings, rows, gamma, in_sequences)
        sampler = Sampler(self._ring, self._policy, reading)
        anchors = self._decided[self.random.integers(len(self), size=sampler.anchors)]
        return sampler.gather(anchors, np.ones(len(anchors), np.float32), self.random)[1]

    def show_observations(self) -> None:
        """Move the policy's normalizer by all of them."""
        sampler = Sampler(self._ring, self._policy, OffPolicy())
        for rows in np.split(self._decided, range(1024, len(self), 1024)):
            self._policy.observe(sampler.observations(rows))

    def _take(self, episodes: Sequence[Episode]) -> None:
        lasts = _last_rows(episodes)
        self._episodes, self._decided = episodes, np.delete(np.arange(lasts[-1] + 1), lasts)
        vars(self).pop("_ring", None)


@functools.lru_cache(16)
def _reading(design: NetworkSettings, rows: int, gamma: float, in_sequences: bool) -> OffPolicy:
    length, rnn = design.sequence_length, in_sequences and design.rnn
    return OffPolicy(batch_size=rows, gamma=gamma, rnn=rnn, sequence_length=length, burn_in=length)


def _last_rows(episodes: Sequence[Episode]) -> np.ndarray:
    return np.asarray(np.cumsum([len(it.actions) + 1 for it in episodes]) - 1)


def _ring_of(episodes: Sequence[Episode], policy: Policy) -> Ring:
    spec, lasts = policy.spec, _last_rows(episodes)
    size = int(lasts[-1]) + 1
    ring = Ring(spec, spec.action_width, policy.settings.memory_width, size)
    sensors = zip(*(it.observations for it in episodes), strict=True)
    ring.observations = [np.concatenate(it) for it in sensors]
    ring.next = np.arange(1, size + 1, dtype=np.int32)
    ring.next[lasts] = NOWHERE
    ring.previous = np.arange(-1, size - 1, dtype=np.int32)  # `backward` checks these by `next`
    middle, reach, low, high = (it.numpy() for it in policy.action_range())
    actions = np.concatenate([it.actions for it in episodes]).clip(low, high)
    ring.choices = np.zeros((size, spec.action_width), np.float32)
    ring.choices[ring.next != NOWHERE] = (actions - middle) / np.where(reach > 0, reach, 1)
    ring.terminal = np.zeros(size, bool)
    ring.terminal[lasts] = [it.terminated for it in episodes]
    ring.rewards = np.zeros(size, np.float32)
    ring.memory = np.broadcast_to(np.float32(0), (size, policy.settings.memory_width))
    if any(it.masks is not None and not it.masks.all() for it in episodes):
        ring.masks = np.ones((size, sum(spec.branches)), bool)
        for episode, last in zip(episodes, lasts, strict=True):
            if episode.masks is not None:
                ring.masks[last - len(episode.actions) : last + 1] = episode.masks
    return ring
