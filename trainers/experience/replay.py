"""The replay buffer: past experience, sampled uniformly or by priority."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, cast

import numpy as np
from torch import Tensor

from .. import large_rewards
from ..batches import Rollout, Transitions, horizon, split_rows
from ..contract import Step, UserError
from ..settings import OffPolicy
from ..state_keys import state_keys
from .backlog import Backlog
from .buffer import Buffer, BufferSpec, InputPipeline, LogProbs, Relabel, training_rewards
from .expert import ExpertBuffer
from .memory_limit import Footprint, require_memory
from .priorities import Priorities
from .returns import ReturnScale
from .ring import Ring
from .ring.goals import GoalRing
from .sampler import Sampler
from .tape import NOWHERE

_DEFAULT_ROWS, _DEFAULT_BYTES = 1_000_000, 2e9
_BYTES_AT_ONCE = 2**20  # several minibatches are gathered together, up to this size
_NORMALIZER_FRACTION = 0.01  # of the rows held, that must be new before the normalizer is updated
_TYPICAL_ROWS = 1000  # the newest ones, whose median reward is the typical one
_MIN_ERROR = 1e-6  # so that every row can be sampled again


class ReplayBuffer(Buffer):
    """Serves `Transitions`. A row's priority follows the `error` that an update returns."""

    STATE = state_keys(
        *("tape", "priorities", "scale", "random"),
        *("frames", "new_frames", "pending_updates", "normalized_rows"),
    )
    REPORT_EVERY = 500

    def __init__(
        self,
        columns: BufferSpec,
        pipeline: InputPipeline,
        settings: OffPolicy,
        expert: ExpertBuffer | None = None,
    ) -> None:
        self._columns, self._pipeline, self._settings = columns, pipeline, settings
        shape = columns.spec, columns.recorded, settings.recurrent_width
        row_bytes = Ring.row_bytes(*shape, settings.links_back) + 5 * settings.prioritized
        row_bytes += GoalRing.added_bytes(settings) if settings.her else 0
        capacity = settings.buffer_size or min(_DEFAULT_ROWS, int(_DEFAULT_BYTES / row_bytes))
        self._footprint = Footprint(capacity, row_bytes)
        self._goal_ring = GoalRing(*shape, capacity, settings) if settings.her else None
        self.tape = self._goal_ring or Ring(*shape, capacity, settings.links_back)
        self._require_memory()
        self.priorities = Priorities(capacity) if settings.prioritized else None
        self.scale = ReturnScale()
        self._may_shrink = large_rewards.may_shrink(settings, columns.spec)
        self.random = np.random.default_rng(columns.seed)
        self.frames = 0
        self.new_frames = 0  # since the last update, and after the prefill
        self.pending_updates = 0.0
        self.normalized_rows = 0  # rows written, when the normalizer was last updated
        self._sampler = Sampler(self.tape, columns, pipeline, settings)
        self._batches_at_once = max(_BYTES_AT_ONCE // row_bytes // settings.batch_size, 1)
        if settings.prioritized or settings.replays_sequences:
            self._batches_at_once = 1
        self._last_rows = np.empty(0, np.int64)
        self._reward_metrics: dict[str, float] = {}

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        settings, width = self._settings, self._settings.recurrent_width
        memory = memory[:, :width] if width and memory is not None else None
        completed = self.tape.write(step, rewards := self._rewards(step), memory)
        if settings.normalize_rewards:
            self.scale.add(step, rewards, self._gamma)
        if self.priorities:
            rows = np.concatenate([self.tape.newest(len(step.slots)), completed])
            self.priorities[rows] = self.priorities.highest * (self.tape.next[rows] != NOWHERE)
        if step.hindsight and self._goal_ring:
            self._add_hindsight(step, self._goal_ring)
        self.frames += len(completed)
        self.new_frames += min(len(completed), max(self.frames - settings.prefill_steps, 0))
        if self.tape.size > 2 * self._checked_size:
            self._require_memory()

    def record(self, slots: np.ndarray, choices: np.ndarray) -> None:
        self.tape.record(slots, choices)

    def abandon(self, slots: slice) -> None:
        self.tape.abandon(slots)

    def frames_needed(self) -> int:
        if self.is_prefilling():
            return self._settings.prefill_steps - self.frames
        needed = self._frames_per_round(self.pending_updates) - self.new_frames
        return max(needed, int(not self.new_frames))

    def ready(self) -> bool:
        return self.frames_needed() <= 0 and self.tape.decisions > 0

    def batches(self, progress: float, limit: float, relabel: Relabel | None) -> Iterator[Any]:
        self._update_normalizer()
        count = self.updates_due(limit)
        if relabel and (rate := self._settings.reward_updates_per_frame):
            self._train_rewards(relabel, rate)
        self.pending_updates, self.new_frames = self._earned_updates() - count, 0
        bonus = partial(self._with_bonuses, relabel, self._reward_metrics) if relabel else None
        for done in range(0, count, self._batches_at_once):
            batches, size = min(self._batches_at_once, count - done), self._sampler.anchors
            anchors, weights = self._sample(batches * size, progress)
            self._last_rows, batch = self._sampler.gather(anchors, weights, self.random, bonus)
            batch = self._scaled(batch)
            yield from split_rows(batch, [size] * batches) if batches > 1 else [batch]

    def updates_due(self, limit: float) -> int:
        return int(min(max(self._earned_updates(), 1), limit))

    def split(
        self, progress: float, limit: float, log_probs: LogProbs | None
    ) -> tuple[Buffer, Buffer]:
        pending = self._earned_updates() - self.updates_due(limit)
        return self, cast(Buffer, Backlog(self, self._frames_per_round(pending)))

    def feedback(self, metrics: Mapping[str, Any]) -> None:
        if not self.priorities:
            return
        errors = metrics.get("error")
        if not isinstance(errors, Tensor) or errors.shape != self._last_rows.shape:
            raise UserError(
                "Prioritized replay needs update() to return 'error', a tensor with each row's TD "
                "error. Return that, or leave out prioritized."
            )
        self._prioritize(self.priorities, self._last_rows, np.abs(errors.numpy(force=True)))

    def reward_metrics(self) -> dict[str, float]:
        return self._reward_metrics | self._scale_metrics()

    def discard(self) -> None:
        self.new_frames = 0

    def footprint(self) -> Footprint:
        rows, row_bytes, _ = self._footprint
        return Footprint(rows, row_bytes - self.tape.saved_bytes())

    def is_prefilling(self) -> bool:
        return self.frames < self._settings.prefill_steps

    def restored(self) -> None:
        """A resume may have changed `buffer_size`."""
        ring, capacity = self.tape, self._footprint.rows
        if ring.size > capacity or ring.written > ring.size != capacity:
            raise UserError(
                f"The stored replay has {ring.size:,} rows, in an order that a buffer_size of "
                f"{capacity:,} would break. Leave buffer_size as it was, or start anew with --load."
            )
        if self._goal_ring:
            self._goal_ring.require_same_table()
        if (stored := self.priorities) and len(stored) != len(resized := Priorities(capacity)):
            resized[np.arange(ring.size)] = stored[np.arange(ring.size)]
            self.priorities, resized.highest = resized, stored.highest

    def _add_hindsight(self, step: Step, ring: GoalRing) -> None:
        for given in step.hindsight or ():
            relabeled = given._replace(
                rewards=self._rewards(step, given.rewards),
                final_rewards=self._rewards(step, given.final_rewards),
            )
            rows = ring.add_goals(step, relabeled)
            if self.priorities:  # their errors under the new goals are unknown
                self.priorities[rows] = self.priorities.highest
            if self._settings.normalize_rewards:
                self.scale.include(ring.largest_return(relabeled, self._gamma))

    def _earned_updates(self) -> float:
        return self.pending_updates + self.new_frames * self._settings.updates_per_frame

    def _frames_per_round(self, pending_updates: float) -> int:
        """Between one round of updates and the next."""
        settings, agents = self._settings, max(len(self.tape.latest), 1)
        for_one_update = math.ceil((1 - pending_updates) / settings.updates_per_frame)
        return max(settings.rollout * agents, for_one_update)

    def _require_memory(self) -> None:
        """It is checked again as it fills, since what looks like a stack may not be one."""
        self._checked_size = self.tape.size
        require_memory([ReplayBuffer.footprint(self)])

    def _rewards(self, step: Step, relabeled: np.ndarray | None = None) -> np.ndarray:
        rewards = training_rewards(step, self._settings, self._settings.reward_clip, relabeled)
        return self._with_large_rewards_shrunk(rewards) if self._may_shrink else rewards

    def _with_large_rewards_shrunk(self, rewards: np.ndarray) -> np.ndarray:
        """The limit has a floor, so that a policy's bad spell does not lower it far."""
        floor = self.scale.largest / 4
        if rewards.max(initial=0) <= floor or self.tape.size < _TYPICAL_ROWS:
            return rewards
        typical = float(np.median(self.tape.rewards[self.tape.newest(_TYPICAL_ROWS)]))
        limit = max(large_rewards.limit_for(typical, self._gamma), floor)
        return large_rewards.shrunk(rewards, limit) if typical > 0 else rewards

    def _with_bonuses(self, relabel: Relabel, metrics: dict[str, float], steps: Rollout) -> Rollout:
        earned = relabel(steps, metrics)
        if self._settings.normalize_rewards:
            self.scale.include(earned.rewards.abs().mean().item() * horizon(self._gamma))
        return earned

    @property
    def _gamma(self) -> float:
        """The discount of the environment's rewards."""
        return self._settings.gamma

    def _scaled(self, batch: Transitions) -> Transitions:
        if not self._settings.normalize_rewards:
            return batch
        divisor = self.scale.divisor
        heads = batch.heads and (batch.heads[0] / divisor, batch.heads[1])
        return batch._replace(rewards=batch.rewards / divisor, heads=heads)

    def _scale_metrics(self) -> dict[str, float]:
        return {"reward_spread": self.scale.divisor} if self._settings.normalize_rewards else {}

    def _train_rewards(self, relabel: Relabel, rate: float) -> None:
        """The steps that the new frames have earned the reward models, on their own minibatches."""
        frames = self.frames - self._settings.prefill_steps
        self._reward_metrics.clear()  # an earlier round's loss would be missing after a resume
        for _ in range(int(frames * rate) - int((frames - self.new_frames) * rate)):
            rows = self._uniform_decisions(self._settings.batch_size)
            relabel.learn(self._sampler.unrewarded(rows), self._reward_metrics)

    def _sample(self, count: int, progress: float) -> tuple[np.ndarray, np.ndarray]:
        """Rows that have an outcome, and their importance weights."""
        if self.priorities:
            rows = self.priorities.sample(count, self.random)
            priorities, beta = self.priorities[rows], self._settings.priority_correction
            if "priority_correction" not in self._settings.scheduled:
                beta += (1 - beta) * progress
            return rows, (priorities.min() / priorities) ** beta
        return self._uniform_decisions(count), np.ones(count, np.float32)

    def _uniform_decisions(self, count: int) -> np.ndarray:
        rows = self._uniform_rows(count)
        while len(again := (self.tape.next[rows] == NOWHERE).nonzero()[0]):
            rows[again] = self._uniform_rows(len(again))
        return rows

    def _uniform_rows(self, count: int) -> np.ndarray:
        """`Generator.integers` takes three times as long for a minibatch."""
        return (self.random.random(count) * self.tape.size).astype(np.int64)

    def _prioritize(self, priorities: Priorities, rows: np.ndarray, errors: np.ndarray) -> None:
        values = (errors + _MIN_ERROR) ** self._settings.priority_power
        if math.isfinite(highest := float(values.max())):  # or the run is about to be stopped
            priorities[rows] = values * (self.tape.next[rows] != NOWHERE)
            priorities.highest = max(priorities.highest, highest)

    def _update_normalizer(self) -> None:
        new_rows = self.tape.written - self.normalized_rows
        if new_rows < self.tape.size * _NORMALIZER_FRACTION:
            return
        if self._settings.normalize and self._columns.spec.width:
            self._sampler.update_normalizer(rows := self.tape.newest(new_rows))
            if self._goal_ring:  # achieved goals may lie far outside the spread of desired ones
                self._sampler.update_normalizer(rows, desires_achieved=True)
        self.normalized_rows = self.tape.written
