"""An expert's episodes, stored and sampled as a replay buffer's are."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from ..batches import Episode, Transitions, action_range
from ..settings import OffPolicy
from ..state_keys import state_keys
from .buffer import BufferSpec, InputPipeline
from .ring import Ring
from .sampler import Sampler
from .tape import NOWHERE


class ExpertBuffer:
    """Its `choices` are actions, with continuous ones in [-1, 1]. Its rewards are all 0.

    Unless every episode has actions, its `choices` are all 0 too.
    """

    STATE = state_keys("random")

    def __init__(
        self, episodes: Sequence[Episode], columns: BufferSpec, pipeline: InputPipeline, seed: int
    ) -> None:
        self.random = np.random.default_rng(seed)
        self._columns = dataclasses.replace(columns, choices=columns.spec.action_width, extras={})
        self._pipeline = pipeline
        self._has_actions = all(episode.has_actions for episode in episodes)
        self._has_terminal_observations = not any(
            episode.terminated and _repeats_last(episode) for episode in episodes
        )
        if not self.has_actions:
            episodes = [*map(_without_repeat, episodes)]
        self._set_episodes(episodes)

    def __len__(self) -> int:
        return len(self._decision_rows)

    @property
    def has_actions(self) -> bool:
        return self._has_actions

    @property
    def has_terminal_observations(self) -> bool:
        """Files that lack an episode's final observation repeat the one before."""
        return self._has_terminal_observations

    def hold_out(self, fraction: float) -> "ExpertBuffer | None":
        """Split off that fraction of the episodes, and at least one. Of a lone episode, its end."""
        episodes, random = self._episodes, np.random.default_rng(0)  # the same after a resume
        if not fraction or len(self) < 2:
            return None
        total = len(episodes) if len(episodes) > 1 else len(self)
        kept = total - min(max(round(fraction * total), 1), total - 1)
        if len(episodes) == 1:
            episodes, kept = [episodes[0].part(0, kept), episodes[0].part(kept, total)], 1
        else:
            episodes = [episodes[index] for index in random.permutation(total)]
        self._set_episodes(episodes[:kept])
        return ExpertBuffer(episodes[kept:], self._columns, self._pipeline, seed=0)

    def sample(self, rows: int, gamma: float = 1.0, in_sequences: bool = False) -> Transitions:
        """Sequences start from a zero recurrent state, with a burn-in of their own length."""
        length = self._columns.sequence_length if in_sequences else None
        return self._sample(_sampling(rows, gamma, length))

    def sample_for(self, settings: OffPolicy) -> Transitions:
        """A batch of the shape that a replay buffer with these settings serves."""
        batch, width = self._sample(settings), settings.recurrent_width
        if not width or (stored := batch.inputs.memory) is None:
            return batch
        memory = stored.new_zeros(len(stored), width)
        return batch._replace(
            inputs=batch.inputs._replace(memory=memory),
            next_inputs=batch.next_inputs._replace(memory=memory),
        )

    def _sample(self, settings: OffPolicy) -> Transitions:
        sampler = Sampler(self._ring, self._columns, self._pipeline, settings)
        anchors = self._decision_rows[self.random.integers(len(self), size=sampler.anchors)]
        return sampler.gather(anchors, np.ones(len(anchors), np.float32), self.random)[1]

    def update_normalizer(self) -> None:
        sampler = Sampler(self._ring, self._columns, self._pipeline, OffPolicy())
        sampler.update_normalizer(self._decision_rows)

    @functools.cached_property
    def _ring(self) -> Ring:
        """Built on first use, because some episodes may be held out first."""
        episodes, columns, spec = self._episodes, self._columns, self._columns.spec
        lasts, size = self._last_rows, len(self) + len(episodes)
        ring = Ring(spec, spec.action_width, columns.memory, size)
        sensors = zip(*(episode.observations for episode in episodes), strict=True)
        ring.observations = [np.concatenate(sensor) for sensor in sensors]
        ring.next = np.arange(1, size + 1, dtype=np.int32)
        ring.next[lasts] = NOWHERE
        ring.previous = np.arange(-1, size - 1, dtype=np.int32)  # `backward` checks by `next`
        ring.choices = np.zeros((size, spec.action_width), np.float32)
        if self.has_actions:
            center, scale, low, high = (bound.numpy() for bound in action_range(spec))
            actions = np.concatenate([episode.actions for episode in episodes]).clip(low, high)
            ring.choices[ring.next != NOWHERE] = (actions - center) / np.where(scale > 0, scale, 1)
        ring.terminal = np.zeros(size, bool)
        ring.terminal[lasts] = [episode.terminated for episode in episodes]
        ring.rewards = np.zeros(size, np.float32)
        ring.memory = np.broadcast_to(np.float32(0), (size, columns.memory))
        if any(episode.masks is not None and not episode.masks.all() for episode in episodes):
            ring.masks = np.ones((size, sum(spec.branches)), bool)
            for episode, last in zip(episodes, lasts, strict=True):
                if episode.masks is not None:
                    ring.masks[last - len(episode.actions) : last + 1] = episode.masks
        return ring

    def _set_episodes(self, episodes: Sequence[Episode]) -> None:
        lasts = np.cumsum([len(episode.actions) + 1 for episode in episodes]) - 1
        self._episodes, self._last_rows = episodes, lasts
        self._decision_rows = np.delete(np.arange(lasts[-1] + 1), lasts)
        vars(self).pop("_ring", None)


def _repeats_last(episode: Episode) -> bool:
    return all(np.array_equal(values[-1:], values[-2:-1]) for values in episode.observations)


def _without_repeat(episode: Episode) -> Episode:
    """A truncated episode without a last step that would show the expert standing still."""
    steps = len(episode.actions)
    is_kept = episode.terminated or steps == 1 or not _repeats_last(episode)
    return episode if is_kept else episode.part(0, steps - 1)


@functools.lru_cache(16)
def _sampling(rows: int, gamma: float, length: int | None) -> OffPolicy:
    plain = OffPolicy(batch_size=rows, gamma=gamma)
    if length is None:
        return plain
    return dataclasses.replace(plain, rnn=True, sequence_length=length, burn_in=length)
