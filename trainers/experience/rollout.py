"""Rollouts: fresh experience that is learned from once and then dropped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..batches import Rollout
from ..contract import Step
from ..state_keys import state_keys
from .buffer import RewardTransform, learned_from
from .memory_limit import Footprint
from .ring import Ring
from .tape import NOWHERE, Tape

if TYPE_CHECKING:
    from ..policies.policy import Policy
    from ..settings import OnPolicy


class RolloutBuffer:
    """Gathers steps until the agents have made `settings.rollout` decisions each, on average."""

    REPORT_EVERY = 1  # updates
    STATE = state_keys("tape", "progress")

    def __init__(self, policy: Policy, settings: OnPolicy) -> None:
        self._policy, self._settings = policy, settings
        self.tape = Tape(policy.spec, policy.head.widths.choices, policy.settings.memory_width)
        self.progress = 0.0  # at the last update

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        limit = self._settings.reward_limit(self.progress)
        self.tape.append(step, learned_from(step, self._settings, limit), memory)

    def footprint(self) -> Footprint:
        """While it is learned from, the tape is copied into a batch, and that is shuffled."""
        policy = self._policy
        shape = policy.spec, policy.head.widths.choices, policy.settings.memory_width
        return Footprint(self._length(), 3 * Ring.row_bytes(*shape))

    def wanted(self) -> int:
        """How many more decisions make a rollout."""
        return self._length() - self.tape.decisions

    def ready(self) -> bool:
        return self.wanted() <= 0

    def is_filling(self) -> bool:
        """Whether it is in a wait for its first update that may outlast a budget."""
        return False

    def forget(self) -> None:
        self.tape.clear()

    def serve(
        self,
        update: Callable[[Any], dict[str, Any]],
        payers: Iterable[RewardTransform],
        progress: float,
        most: float,
    ) -> tuple[int, dict[str, Any]]:
        """Call `update` on what is ready, up to `most` times. Gives how often, and the figures."""
        metrics: dict[str, float] = {}
        self.progress = progress
        with self.batch() as rollout:
            for payer in payers:
                rollout = payer.reward(rollout, metrics)
            return 1, update(rollout) | metrics

    @contextmanager
    def batch(self) -> Iterator[Rollout]:
        """Lend the rollout, then forget it.

        A decision that still awaits its outcome stays for the next rollout, so none is lost.
        """
        tape, policy = self.tape, self._policy
        decided, last, follows = self._order()
        position = np.argsort(np.concatenate([decided, last]))
        outcomes = tape.next[decided]

        def placed(column: np.ndarray) -> Tensor:
            return torch.from_numpy(column).to(policy.device)

        def seen(rows: np.ndarray) -> dict[str, Tensor]:
            sensors = (placed(column[rows]) for column in tape.observations)
            return dict(zip(policy.spec.observations, sensors, strict=True))

        def remembered(rows: np.ndarray, follows: np.ndarray | None = None) -> list[Tensor]:
            columns = [tape.memory[rows], follows] if policy.settings.memory_width else []
            return [placed(column) for column in columns if column is not None]

        observations, masks = seen(decided), tape.masks[decided]
        # The normalizer moves after learning, so that learning sees what acting saw. A newborn
        # policy ignores its inputs, so the first time it can move before.
        if newborn := policy.is_newborn():
            policy.observe(observations)
        yield Rollout(
            inputs=policy.inputs(observations, *remembered(decided, follows)),
            masks=None if masks.all() else placed(masks),
            choices=placed(tape.choices[decided]),
            rewards=placed(tape.rewards[outcomes]),
            terminal=placed(tape.terminal[outcomes]),
            next=placed(position[outcomes]),
            last_inputs=policy.inputs(seen(last), *remembered(last)),
            sequence=policy.settings.sequence_length if policy.settings.rnn else 1,
        )
        if not newborn:
            policy.observe(observations)
        self.forget()

    def _length(self) -> int:
        settings, agents = self._settings, max(len(self.tape.latest), 1)
        return settings.buffer_size or settings.rollout * agents

    def _order(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The tape's decisions, its other rows, and with a memory which follow the one before."""
        linked = self.tape.next[: self.tape.size] != NOWHERE
        decided, last = np.flatnonzero(linked), np.flatnonzero(~linked)
        if not self._policy.settings.rnn:
            return decided, last, None
        chains = self.tape.chains()  # each agent's episode in a line, and the lines end to end
        decided = decided[np.argsort(chains[decided], kind="stable")]
        return decided, last, np.diff(chains[decided], prepend=-1)[:, None] == 0
