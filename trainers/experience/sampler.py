"""From rows of a ring to `Transitions`: n-step returns, and sequences."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ..batches import Inputs, Rollout, SequenceWindow, Transitions, map_tensors, split_rows
from ..settings import OffPolicy
from .buffer import BufferSpec, InputPipeline
from .returns import rewards_by_head
from .ring import Ring
from .ring.goals import GoalRing

Bonus = Callable[[Rollout], Rollout]  # given steps with no reward, it gives them their bonuses


class Sampler:
    def __init__(
        self, ring: Ring, columns: BufferSpec, pipeline: InputPipeline, settings: OffPolicy
    ) -> None:
        self._ring, self._columns, self._pipeline = ring, columns, pipeline
        self._settings = settings
        self._length = settings.replayed_length
        self.anchors = max(settings.batch_size // self._length, 1)  # for one minibatch

    def gather(
        self,
        anchors: np.ndarray,
        weights: np.ndarray,
        random: np.random.Generator,
        bonus: Bonus | None = None,
    ) -> tuple[np.ndarray, Transitions]:
        """The rows that are learned from, and their batch.

        They are the `anchors`, or else a sequence around each. Sequences are time-major.
        """
        ring, settings, rows = self._ring, self._settings, anchors
        if settings.replays_sequences:
            # If each began at its anchor, an episode's first steps would seldom be in one.
            offsets = random.integers(self._length, size=len(anchors))
            starts = ring.backward(anchors, self._length - 1)[offsets, np.arange(len(anchors))]
            rows = ring.forward(starts, self._length - 1).ravel()
        path = ring.forward(rows, settings.n_step)
        if settings.her:
            relabeled = cast(GoalRing, ring).relabel(path, len(anchors), random)
            path, step_rewards, terminal, goals, is_learned = relabeled
        else:
            step_rewards, terminal, goals = ring.rewards[path[1:]], ring.terminal[path[1:]], None
        moved, ends = path[1:] != path[:-1], path[-1]
        discounts = (settings.gamma ** np.arange(settings.n_step + 1)).astype(np.float32)
        steps, factors = moved.sum(0), moved * discounts[:-1, None]
        if settings.replays_sequences:
            counts = moved[0] & is_learned if settings.her else moved[0]
            weights = np.tile(weights, self._length) * counts / np.float32(counts.mean())
        if settings.rnn:
            inputs, next_inputs = self._sequences(starts, steps, goals)
        else:
            both = self.inputs(np.concatenate([rows, ends]), goals)
            inputs, next_inputs = split_rows(both, [len(rows)] * 2)
        rewards = self.tensor((factors * step_rewards).sum(0))
        heads = None
        if bonus:  # for each of the n steps, and by the current models, so that none is stale
            step_goals = None if goals is None else _filled(np.tile(goals, (len(moved), 1)), moved)
            taken = self.unrewarded(_filled(path[:-1], moved), step_goals)
            earned = bonus(replace(taken, terminal=self.tensor(_filled(terminal, moved))))
            if settings.value_heads > 1:
                heads = self._heads(rewards, earned, moved, terminal[-1])
            rewards = rewards + self._discounted(earned.rewards, factors)
        costs = (factors * ring.costs[path[1:]]).sum(0) if len(ring.costs) else 0 * factors[0]
        choices, extras = self.tensor(ring.choices.take(rows, axis=0)), {}
        if widths := self._columns.extras:
            choices, *columns = choices.split([self._columns.choices, *widths.values()], 1)
            extras = dict(zip(widths, columns, strict=True))
        return rows, Transitions(
            inputs=inputs,
            masks=self.masks(rows),
            choices=choices,
            rewards=rewards,
            costs=self.tensor(costs),
            discounts=self.tensor(discounts[steps] * ~terminal[-1]),
            next_inputs=next_inputs,
            next_masks=self.masks(ends),
            weights=self.tensor(weights),
            extras=extras,
            heads=heads,
        )

    def unrewarded(self, rows: np.ndarray, goals: np.ndarray | None = None) -> Rollout:
        """Those single steps, as reward transforms take them."""
        outcomes = self._ring.next[rows]
        return Rollout(
            inputs=self.inputs(rows, goals),
            masks=None,
            choices=self.choices(rows),
            rewards=self.tensor(np.zeros(len(rows), np.float32)),
            terminal=self.tensor(self._ring.terminal[outcomes]),
            next=self.tensor(len(rows) + np.arange(len(rows))),
            last_inputs=self.inputs(outcomes, goals),
        )

    def update_normalizer(self, rows: np.ndarray, desires_achieved: bool = False) -> None:
        for part in np.split(rows, range(1024, len(rows), 1024)):
            goals = part if desires_achieved else None
            self._pipeline.update_normalizer(self._observations(part, goals))

    def inputs(self, rows: np.ndarray, goals: np.ndarray | None = None) -> Inputs:
        """`goals` are as in `HindsightPaths`."""
        return self._pipeline.inputs(self._observations(rows, goals))

    def masks(self, rows: np.ndarray) -> Tensor | None:
        return self.tensor(self._ring.masks[rows]) if len(self._ring.masks) else None

    def choices(self, rows: np.ndarray) -> Tensor:
        return self.tensor(self._ring.choices[rows, : self._columns.choices])

    def tensor(self, column: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(column)
        return tensor if self._is_cpu else tensor.to(self._pipeline.device)

    @functools.cached_property
    def _is_cpu(self) -> bool:
        """Asked on first use, when the policy is on its device."""
        return self._pipeline.device.type == "cpu"

    def _observations(self, rows: np.ndarray, goals: np.ndarray | None) -> dict[str, Tensor]:
        sensors = [column.take(rows, axis=0) for column in self._ring.observations]
        if goals is not None:
            cast(GoalRing, self._ring).replace_goals(sensors, goals)
        return dict(zip(self._columns.spec.observations, map(self.tensor, sensors), strict=True))

    def _sequences(
        self, starts: np.ndarray, steps: np.ndarray, goals: np.ndarray | None
    ) -> tuple[Inputs, Inputs]:
        """The inputs now and `steps` later: the same sequences, read at different rows."""
        ring, settings, count = self._ring, self._settings, len(starts)
        before = ring.backward(starts, settings.burn_in)[::-1]
        after = ring.forward(starts, self._length - 1 + settings.n_step)
        later = self.inputs(
            np.concatenate([before[:-1], after]).ravel(), None if goals is None else goals[:count]
        )
        now = map_tensors(lambda column: column[: len(steps) + count * settings.burn_in], later)
        memory = self.tensor(ring.memory[before[0]])
        valid, rows = self.tensor((before[:-1] != before[1:])[:, :, None]), np.arange(len(steps))
        now = now._replace(memory=memory, window=SequenceWindow(valid, self.tensor(rows)))
        window = SequenceWindow(valid, self.tensor(rows + count * steps))
        return now, later._replace(memory=memory, window=window)

    def _heads(
        self, rewards: Tensor, earned: Rollout, moved: np.ndarray, terminal: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """Each value head's n-step reward and discount, [N, H]. `rewards` are the environment's."""
        sums, discounts = [], []
        for head, bonuses in rewards_by_head(earned, self._settings):
            powers = (head.gamma ** np.arange(len(moved) + 1)).astype(np.float32)
            sums.append(self._discounted(bonuses, moved * powers[:-1, None]))
            discounts.append(powers[moved.sum(0)] * ~(terminal & head.is_episodic))
        sums[0] += rewards
        return torch.stack(sums, 1), self.tensor(np.stack(discounts, 1))

    def _discounted(self, bonuses: Tensor, factors: np.ndarray) -> Tensor:
        return (bonuses.view(factors.shape) * self.tensor(factors)).sum(0)


def _filled(rows: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """`rows`, flat, with valid ones in place of the others, which keeps shapes fixed."""
    return np.where(valid.ravel(), rows.ravel(), np.resize(rows[valid], rows.size))
