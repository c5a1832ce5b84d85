"""From rows of a ring to what an algorithm learns from: n-step returns, and sequences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..batches import Rollout, SequenceWindow, Transitions, split_rows
from .ring import Ring

if TYPE_CHECKING:
    from ..batches import Inputs
    from ..policies.policy import Policy
    from ..settings import OffPolicy

Pay = Sequence[Callable[[Rollout], Rollout]]


class Sampler:
    def __init__(self, ring: Ring, policy: Policy, settings: OffPolicy) -> None:
        self._ring, self._policy, self._settings = ring, policy, settings
        self._length = settings.sequence_length if settings.rnn else 1
        self._discounts = (settings.gamma ** np.arange(settings.n_step + 1)).astype(np.float32)
        self.anchors = max(settings.batch_size // self._length, 1)  # for one minibatch

    def gather(
        self, anchors: np.ndarray, weights: np.ndarray, random: np.random.Generator, pay: Pay = ()
    ) -> tuple[np.ndarray, Transitions]:
        """The rows that are learned from, and their batch.

        They are the `anchors`, or with a memory a sequence around each.
        """
        ring, settings, rows = self._ring, self._settings, anchors
        if settings.rnn:
            # Were each to begin at its anchor, an episode's first steps would seldom be in one.
            offsets = random.integers(self._length, size=len(anchors))
            starts = ring.backward(anchors, self._length - 1)[offsets, np.arange(len(anchors))]
            rows = ring.onward(starts, self._length - 1).ravel()
        path = ring.onward(rows, settings.n_step)
        moved, ends = path[1:] != path[:-1], path[-1]
        steps, factors = moved.sum(0), moved * self._discounts[:-1, None]
        if settings.rnn:
            weights = np.tile(weights, self._length) * moved[0] / np.float32(moved[0].mean())
            inputs, next_inputs = self._sequences(starts, steps)
        else:
            inputs, next_inputs = split_rows(
                self._inputs(np.concatenate([rows, ends])), [len(rows)]
            )
        rewards = self._placed((factors * ring.rewards[path[1:]]).sum(0))
        if pay:
            rewards = rewards + self._bonuses(path, factors, pay)
        costs = (factors * ring.costs[path[1:]]).sum(0) if len(ring.costs) else 0 * factors[0]
        return rows, Transitions(
            inputs=inputs,
            masks=self._masks(rows),
            choices=self._placed(ring.choices.take(rows, axis=0)),
            rewards=rewards,
            costs=self._placed(costs),
            discounts=self._placed(self._discounts[steps] * ~ring.terminal[ends]),
            next_inputs=next_inputs,
            next_masks=self._masks(ends),
            weights=self._placed(weights),
        )

    def observations(self, rows: np.ndarray) -> dict[str, Tensor]:
        sensors = (self._placed(it.take(rows, axis=0)) for it in self._ring.observations)
        return dict(zip(self._policy.spec.observations, sensors, strict=True))

    def _sequences(self, starts: np.ndarray, steps: np.ndarray) -> tuple[Any, Any]:
        """Inputs now and `steps` later: one stretch of each episode, read at different places."""
        ring, settings, count = self._ring, self._settings, len(starts)
        before = ring.backward(starts, settings.burn_in)[::-1]
        after = ring.onward(starts, self._length - 1 + settings.n_step)
        sensed = self._inputs(np.concatenate([before[:-1], after]).ravel())
        memory = self._placed(ring.memory[before[0]])
        real = self._placed((before[:-1] != before[1:])[:, :, None])
        now, shorter = np.arange(len(steps)), len(steps) + count * settings.burn_in
        return (
            (*(it[:shorter] for it in sensed), memory, SequenceWindow(real, self._placed(now))),
            (*sensed, memory, SequenceWindow(real, self._placed(now + count * steps))),
        )

    def _bonuses(self, path: np.ndarray, factors: np.ndarray, pay: Pay) -> Tensor:
        """For every step of the way, and by today's models, so that none is stale."""
        rows, real = path[:-1].ravel(), (path[1:] != path[:-1]).ravel()
        rows = np.where(real, rows, np.resize(rows[real], len(rows)))  # which keeps shapes fixed
        outcomes, spec = self._ring.next[rows], self._policy.spec
        rollout = Rollout(
            inputs=self._inputs(rows),
            masks=None,
            choices=self._placed(self._ring.choices[rows, : spec.action_width]),
            rewards=self._placed(np.zeros(len(rows), np.float32)),
            terminal=self._placed(self._ring.terminal[outcomes]),
            next=self._placed(len(rows) + np.arange(len(rows))),
            last_inputs=self._inputs(outcomes),
        )
        for payer in pay:
            rollout = payer(rollout)
        return (rollout.rewards.view(factors.shape) * self._placed(factors)).sum(0)

    def _inputs(self, rows: np.ndarray) -> Inputs:
        return self._policy.inputs(self.observations(rows))

    def _masks(self, rows: np.ndarray) -> Tensor | None:
        return self._placed(self._ring.masks[rows]) if len(self._ring.masks) else None

    def _placed(self, column: np.ndarray) -> Tensor:
        return torch.from_numpy(column).to(self._policy.device)
